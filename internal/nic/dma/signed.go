package dma

import (
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/signature"
	"github.com/rxed/rxed/mlx5"
)

// Through a key with block signatures, the bytes on the wire differ from those in memory.
// Requests count the wire's, so the transport never learns of the difference.

var errMidBlock = &diag.Reason{
	Name: "write_within_block",
	Fix:  "start each message where a block starts, in memory and on the wire",
}

// readSigned fills into at once. It reads from the start of the block, and keeps no
// state, so a resend can start anywhere.
func (e *Engine) readSigned(a *Access, key *mkey.Key, into []byte) *diag.Failure {
	stream, offset := key.Signatures(), a.Addr-key.IOVA
	wire, memory := stream.Cover(signature.Range{Offset: offset, Len: uint64(len(into))})
	n := int(min(memory.Len, key.Len-memory.Offset))
	e.memory = slices.Grow(e.memory[:0], n)[:n]

	request := a.request(n)
	request.Addr = key.IOVA + memory.Offset
	if failure := e.queueReads(&e.urgent, a, key, &request, e.memory); failure != nil {
		return failure
	}
	if failure := e.fillUrgent(); failure != nil {
		return failure
	}
	var mismatch mlx5.SignatureError
	e.converted, mismatch = stream.ToWire(e.converted[:0], e.memory, memory.Offset)
	copy(into, e.converted[offset-wire.Offset:])
	report(a, key, mismatch)
	return nil
}

func (e *Engine) writeSigned(a *Access, key *mkey.Key, data []byte, endsMessage bool) *diag.Failure {
	placed, ok := key.Signatures().Receive(data, a.Addr-key.IOVA)
	if !ok {
		return errMidBlock.Because("key %#x has block signatures, and the write at %#x starts within a block "+
			"whose earlier bytes have not just been written", a.Key, a.Addr)
	}
	// A key may end before the signature of its last block.
	start := min(placed.Offset, key.Len)
	bytes := placed.Bytes[:min(uint64(len(placed.Bytes)), key.Len-start)]

	request := a.request(len(bytes))
	request.Addr = key.IOVA + start
	if failure := e.queueWrites(a, key, &request, bytes, endsMessage); failure != nil {
		return failure
	}
	report(a, key, placed.Mismatch)
	return nil
}

func report(a *Access, key *mkey.Key, mismatch mlx5.SignatureError) {
	if mismatch.Syndrome != 0 && a.By.OnBadSignature != nil && key.NoteBadSignature() {
		mismatch.Key = key.Value
		a.By.OnBadSignature(*a, mismatch)
	}
}

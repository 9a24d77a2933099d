package transport

import (
	"encoding/binary"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// An atomic reads a word of the responder's memory, changes it, and returns what it
// found. No other request of the card comes between the two, though a processor may.

// The sizes of the word. Only a masked atomic can have the short one.
const atomicSize, shortAtomicSize = 8, 4

var errUnaligned = &diag.Reason{Name: "atomic_unaligned"}

// atomicCache keeps the last results, so that an atomic never runs twice.
type atomicCache struct {
	results [MaxDepth]reply
	count   int
}

var atomicOperations = [...]roce.Operation{
	mlx5.OpCompareSwap: roce.CompareSwap, mlx5.OpMaskedCompareSwap: roce.MaskedCompareSwap,
	mlx5.OpFetchAdd: roce.FetchAdd, mlx5.OpMaskedFetchAdd: roce.MaskedFetchAdd,
}

func (r *Requester) atomicRequest(w *sendWQE) *roce.Packet {
	p := r.qp.newPacket(&r.path, atomicOperations[w.Opcode], r.nextPSN)
	p.AtomicETH = roce.AtomicETH{Addr: w.RemoteAddr, RKey: w.RKey, SwapAdd: w.SwapAdd, Compare: w.Compare}
	p.Masks = roce.MaskETH{Size: uint8(w.AtomicSize()), SwapAdd: w.SwapAddMask, Compare: w.CompareMask}
	return p
}

// appendOriginal appends the word that an atomic found, as a ConnectX delivers it on
// any host: eight bytes as they lay in memory, but four big-endian.
func appendOriginal(b []byte, original uint64, size int) []byte {
	if size == shortAtomicSize {
		return binary.BigEndian.AppendUint32(b, uint32(original))
	}
	return binary.NativeEndian.AppendUint64(b, original)
}

func (r *Responder) executeAtomic(p *roce.Packet, receiver *Receiver) outcome {
	if why := r.checkDepth(qp.RemoteAtomic); why != nil {
		return invalid(why)
	}
	e, h, size := r.qp.engine, &p.AtomicETH, uint64(atomicSize)
	if p.Opcode.Operation().IsMasked() {
		size = uint64(p.Masks.Size)
	}
	switch {
	case size != atomicSize && size != shortAtomicSize:
		return invalid(errSequence.Because("%v is for a word of %d bytes", p.Opcode.Operation(), size))
	case h.Addr%size != 0:
		return invalid(errUnaligned.Because("the address of an atomic, %#x, is not a multiple of %d", h.Addr, size))
	}
	access, word := *r.remoteAccess(dma.Atomic, receiver, h.RKey, h.Addr), e.word[:size]
	if failure := e.DMA.Read(&access, word); failure != nil {
		return denied(failure)
	}
	e.Writer.Commit() // the operand may be among the writes that wait
	if _, err := e.DMA.Fill(); err != nil {
		return denied(dma.FailureOf(err))
	}
	original := loadWord(word)
	if value, stores := applyAtomic(p, original); stores {
		storeWord(word, value)
		if failure := e.DMA.Write(&access, e.DMA.Keep(word), true); failure != nil {
			return denied(failure)
		}
	}

	r.qp.count(diag.RxAtomicRequests)
	result := reply{firstPSN: p.PSN, endPSN: p.PSN.Add(1), msn: r.msn + 1, isAtomic: true, original: original}
	if r.atomics == nil {
		r.atomics = new(atomicCache)
	}
	r.atomics.results[r.atomics.count%MaxDepth] = result
	r.atomics.count++
	r.queueReply(result)
	return outcome{}
}

// applyAtomic returns the value that a request puts in the place of original, if any.
func applyAtomic(p *roce.Packet, original uint64) (value uint64, stores bool) {
	h, masks := &p.AtomicETH, &p.Masks
	switch p.Opcode.Operation() {
	case roce.FetchAdd:
		return original + h.SwapAdd, true
	case roce.CompareSwap:
		return h.SwapAdd, original == h.Compare
	case roce.MaskedFetchAdd:
		// With the boundary bits left out of the sum, a carry ends in each of them.
		sum := original&^masks.SwapAdd + h.SwapAdd&^masks.SwapAdd
		return sum ^ (original^h.SwapAdd)&masks.SwapAdd, true
	default:
		return original&^masks.SwapAdd | h.SwapAdd&masks.SwapAdd, (original^h.Compare)&masks.Compare == 0
	}
}

func loadWord(word []byte) uint64 {
	if len(word) == shortAtomicSize {
		return uint64(binary.NativeEndian.Uint32(word))
	}
	return binary.NativeEndian.Uint64(word)
}

func storeWord(word []byte, value uint64) {
	if len(word) == shortAtomicSize {
		binary.NativeEndian.PutUint32(word, uint32(value))
	} else {
		binary.NativeEndian.PutUint64(word, value)
	}
}

// repeatAtomic answers a duplicate with what it found the first time.
func (r *Responder) repeatAtomic(p *roce.Packet) {
	cache := r.atomics
	if cache == nil {
		return
	}
	// Newest first: PSNs wrap, so an old result may bear the same one.
	for n := cache.count - 1; n >= max(cache.count-MaxDepth, 0); n-- {
		if result := cache.results[n%MaxDepth]; result.firstPSN == p.PSN {
			result.duplicate = true
			r.queueReply(result)
			return
		}
	}
}

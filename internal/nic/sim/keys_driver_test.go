package sim

import (
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/rxe"
)

const keyRights = mlx5.UMRLocalRead | mlx5.UMRLocalWrite | mlx5.UMRRemoteRead | mlx5.UMRRemoteWrite

// driver reaches past the Go API, which has no indirect keys, to the card behind one QP.
type driver struct {
	host   *host.Host
	card   *nic.Card
	qp     *nic.QP
	pd     *nic.PD
	blocks uint16
}

func driverOf(fabric *rxe.Fabric, q *rxe.QP) *driver {
	d := &driver{host: host.Of(fabric)}
	d.host.Lock()
	defer d.host.Unlock()
	for _, device := range d.host.Devices() {
		if device.Name == q.Device().Name() {
			d.card = device.Card
		}
	}
	d.qp = d.card.QP(q.Number())
	d.pd = must(d.card.FindPD(d.qp.Owner(), uint32(d.qp.PD)))
	return d
}

// define returns a key that UMRs can change. It is free if there are no entries.
func (d *driver) define(kind mkey.Kind, length uint64, entries []byte) uint32 {
	d.host.Lock()
	defer d.host.Unlock()
	return must(d.card.DefineMKey(d.qp.Owner(), d.pd, mkey.Definition{
		Kind: kind, Space: mem.Null{}, AllowsUMR: true, HasBSF: true, Room: 2 * mlx5.BlockSize, Entries: entries,
		KeyContext: mlx5.KeyContext{
			Free: entries == nil, Len: length, LogPageSize: 12, QPN: mlx5.AnyQP,
			Access: keyRights, RemoteInvalidate: true,
		},
	})).Key()
}

func (d *driver) createPSV() uint32 {
	d.host.Lock()
	defer d.host.Unlock()
	return must(d.card.CreatePSVs(d.qp.Owner(), d.pd, 1))[0].Number
}

// encode returns WQEs as they are to lie in the ring, after those that have been posted.
func (d *driver) encode(wqes ...mlx5.SendWQE) (b []byte) {
	for _, w := range wqes {
		w.Index, w.QPN = d.blocks+uint16(len(b)/mlx5.BlockSize), uint32(d.qp.Number)
		b = w.Append(b, mlx5.Connected)
		b = append(b, make([]byte, -len(b)&(mlx5.BlockSize-1))...)
	}
	return b
}

// post puts whole blocks in the send ring, and rings the doorbell.
func (d *driver) post(blocks []byte) {
	d.host.Lock()
	defer d.host.Unlock()
	ring := d.qp.SendQueue.Memory
	var spans []mem.Span
	for ; len(blocks) >= mlx5.BlockSize; blocks = blocks[mlx5.BlockSize:] {
		at := ring.Buffer + uint64(ring.Shape.Offset(uint32(d.blocks)))
		spans = append(spans, mem.Span{Addr: at, Data: blocks[:mlx5.BlockSize]})
		d.blocks++
	}
	var record mlx5.DoorbellRecord // the QP has no receives
	record.SetSendBlocks(d.blocks)
	must(ring.Space.Write(append(spans, mem.Span{Addr: ring.Record, Data: record[:]})))
	d.qp.ReadDoorbellRecord()
}

// configure returns a UMR that gives key a layout and, unless bsf is nil, block signatures.
func configure(key uint32, list *mlx5.KLMList, bsf *mlx5.BSF) mlx5.SendWQE {
	entries := list.Append(nil)
	w := mlx5.SendWQE{Ctrl: mlx5.Ctrl{Opcode: mlx5.OpUMR, Imm: key}, Change: mlx5.KeyChange{
		Flags: mlx5.UMRInline, Mask: mlx5.KeyFree | mlx5.KeyLen | mlx5.KeySignatures,
		Context: mlx5.KeyContext{Len: list.Len(), Signatures: bsf != nil},
		List:    mlx5.Data{Len: uint32(len(entries)), Inline: entries},
	}}
	if bsf != nil {
		w.Change.BSF = bsf.Append(nil)
	}
	return w
}

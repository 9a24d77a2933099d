package cq

import "github.com/rxed/rxed/mlx5"

// Ring is the driver's side of a CQ: the memory that the card writes, and how
// far it has been read. The caller keeps the card out while it calls a method.
type Ring struct {
	shape    mlx5.Ring
	buf      []byte
	record   mlx5.DoorbellRecord
	consumed uint32
}

// NewRing returns an empty ring that holds at least n completions. Like
// libmlx5, it keeps one entry spare.
func NewRing(n int) *Ring {
	r := &Ring{shape: mlx5.NewRing(n+1, mlx5.CQESize)}
	r.buf = make([]byte, 0, r.shape.Size())
	for range r.shape.Entries() {
		r.buf = (&mlx5.CQE{Opcode: mlx5.CQEInvalid}).Append(r.buf)
	}
	return r
}

// Shape returns the ring's geometry.
func (r *Ring) Shape() mlx5.Ring { return r.shape }

// Memory returns what the card must be given: the CQEs and the doorbell record.
func (r *Ring) Memory() (cqes, record []byte) { return r.buf, r.record[:] }

// Next takes the oldest CQE into e, and reports whether there was one.
func (r *Ring) Next(e *mlx5.CQE) bool {
	e.Decode(r.buf[r.shape.Offset(r.consumed):])
	if e.Opcode == mlx5.CQEInvalid || e.Owner != r.shape.Owner(r.consumed) {
		return false
	}
	r.consumed++
	r.record.SetConsumed(r.consumed)
	return true
}

// Arm asks for an event at the next CQE that has not been taken. events is how
// many the CQ has had. The card must then be told to read the record.
func (r *Ring) Arm(events uint32, solicitedOnly bool) {
	r.record.SetArm(mlx5.Arm{Sequence: uint8(events), SolicitedOnly: solicitedOnly, Consumed: r.consumed})
}

package transport

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// ErrUnpinned is the reason when registered memory has been unmapped.
var ErrUnpinned = &diag.Reason{
	Name: "memory_unmapped",
	Fix:  "deregister memory before freeing it: rxed follows addresses, where a card keeps the pages",
}

// pieces calls visit for each part of b, which is the bytes of a message from
// offset on, with the segment of list that holds it and its offset in there.
func pieces(list []mlx5.Data, offset int, b []byte, visit func(d *mlx5.Data, at int, part []byte) *diag.Failure) *diag.Failure {
	for i := 0; len(b) > 0; i++ {
		d := &list[i]
		if offset >= int(d.Len) {
			offset -= int(d.Len)
			continue
		}
		n := min(len(b), int(d.Len)-offset)
		if failure := visit(d, offset, b[:n]); failure != nil {
			return failure
		}
		offset, b = 0, b[n:]
	}
	return nil
}

func (q *QP) resolve(d *mlx5.Data, at, n int, needs qp.Access, pd mkey.PD) (mkey.Place, *diag.Failure) {
	r := mkey.Request{Key: d.LKey, Addr: d.Addr + uint64(at), Len: uint64(n), Needs: needs}
	return q.port.Keys.Resolve(r, mkey.User{PD: pd, QPN: q.Number})
}

// gather has the outbox fill payload from a send WQE's data.
func (q *QP) gather(list []mlx5.Data, offset int, payload []byte) *diag.Failure {
	return pieces(list, offset, payload, func(d *mlx5.Data, at int, part []byte) *diag.Failure {
		if d.Inline != nil {
			copy(part, d.Inline[at:])
			return nil
		}
		place, failure := q.resolve(d, at, len(part), 0, q.PD)
		if failure == nil {
			q.e.Out.reads.Add(place.Space, place.Addr, part)
		}
		return failure
	})
}

// scatter writes payload to the buffers of a receive or a READ, whose keys are pd's.
func (q *QP) scatter(list []mlx5.Data, pd mkey.PD, offset int, payload []byte, last bool) *diag.Failure {
	left := len(payload)
	return pieces(list, offset, payload, func(d *mlx5.Data, at int, part []byte) *diag.Failure {
		place, failure := q.resolve(d, at, len(part), qp.LocalWrite, pd)
		if left -= len(part); failure == nil {
			q.store(place, part, last && left == 0)
		}
		return failure
	})
}

// store writes data, which must last until the next commit. Programs poll the
// end of a message to learn that all of it is there, so its last word goes last.
func (q *QP) store(place mkey.Place, data []byte, last bool) {
	writes := &q.e.Writer.Writes
	if !last {
		writes.Add(place.Space, place.Addr, data)
		return
	}
	const word = 8
	head := max(len(data)-1-int((place.Addr+uint64(len(data))-1)%word), 0)
	if head > 0 {
		writes.Add(place.Space, place.Addr, data[:head])
	}
	writes.AddLast(place.Space, place.Addr+uint64(head), data[head:])
}

// fitsCQE reports whether a whole message may travel in a CQE of c. The driver
// then copies it to the addresses in list with no check, so those must be right.
func (q *QP) fitsCQE(c *ring.CQ, list []mlx5.Data, pd mkey.PD, message []byte) bool {
	if len(message) == 0 || len(message) > c.ScatterRoom() {
		return false
	}
	direct := true
	failure := pieces(list, 0, message, func(d *mlx5.Data, _ int, part []byte) *diag.Failure {
		place, failure := q.resolve(d, 0, len(part), qp.LocalWrite, pd)
		direct = direct && place == mkey.Place{Space: c.Space, Addr: d.Addr}
		return failure
	})
	return direct && failure == nil
}

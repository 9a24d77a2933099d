package transport

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

// buffers is the scatter/gather list of a WQE: the pieces of memory that, end to end,
// hold its message.
type buffers struct {
	list []mlx5.Data
	pd   mkey.PD // of their keys
	wqe  uint16
}

func sizeOf(list []mlx5.Data) (n int) {
	for i := range list {
		n += int(list[i].Len)
	}
	return n
}

// next returns the piece that holds a message's byte at offset, and how far into it that is.
func (b *buffers) next(offset int) (piece *mlx5.Data, within int) {
	for offset >= int(b.list[0].Len) {
		offset -= int(b.list[0].Len)
		b.list = b.list[1:]
	}
	return &b.list[0], offset
}

// localAccess returns an access that lasts until the next. It is filled in place, since a
// processor stalls when it copies a struct whose fields it has only just stored.
func (q *QP) localAccess(role dma.Role, b *buffers, piece *mlx5.Data, within int) *dma.Access {
	a := &q.engine.access
	a.By, a.Role, a.WQE, a.PD = &q.origin, role, b.wqe, b.pd
	a.Key, a.Addr = piece.LKey, piece.Addr+uint64(within)
	return a
}

// gather queues the reads that fill payload with a message's bytes from offset on.
func (q *QP) gather(from buffers, offset int, payload []byte) *diag.Failure {
	for len(payload) > 0 {
		piece, within := from.next(offset)
		n := min(len(payload), int(piece.Len)-within)
		if piece.Inline != nil {
			copy(payload[:n], piece.Inline[within:])
		} else {
			access := q.localAccess(dma.Gather, &from, piece, within)
			if failure := q.engine.DMA.Read(access, payload[:n]); failure != nil {
				return failure
			}
		}
		offset, payload = within+n, payload[n:]
	}
	return nil
}

// scatter queues the writes that place payload, a message's bytes from offset on.
func (q *QP) scatter(to buffers, offset int, payload []byte, endsMessage bool) *diag.Failure {
	for len(payload) > 0 {
		piece, within := to.next(offset)
		n := min(len(payload), int(piece.Len)-within)
		access := q.localAccess(dma.Scatter, &to, piece, within)
		if failure := q.engine.DMA.Write(access, payload[:n], endsMessage && n == len(payload)); failure != nil {
			return failure
		}
		offset, payload = within+n, payload[n:]
	}
	return nil
}

// fitsCQE reports whether a whole message of size bytes may travel in a CQE of c. The
// driver then copies it to the buffers with no check, so their addresses must be right.
func (q *QP) fitsCQE(c *ring.CQ, to buffers, size int, only32 bool) bool {
	if size == 0 || size > c.ScatterRoom() || only32 && size > mlx5.CQESize/2 {
		return false
	}
	for offset := 0; size > 0; {
		piece, _ := to.next(offset)
		n := min(size, int(piece.Len))
		access := q.localAccess(dma.Scatter, &to, piece, 0)
		if !q.engine.DMA.Delegate(access, n, c.Space) {
			return false
		}
		offset, size = n, size-n
	}
	return true
}

package ethernet

import (
	"slices"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

// An RQ is a receive queue. Each frame takes one WQE.
type RQ struct {
	queue
	// StripVLAN moves a frame's tag to its CQE.
	StripVLAN bool

	ring    *ring.RecvQueue
	buffers []mlx5.Data
}

// NewRQ returns a receive queue.
func (p *Port) NewRQ(context QueueContext) *RQ {
	return &RQ{queue: p.newQueue(context), ring: ring.NewRecvQueue(context.Memory, &p.engine.DMA, false)}
}

// SetState moves the queue. One that is destroyed is reset first.
func (q *RQ) SetState(to ifc.QueueState) {
	q.State = to
	switch to {
	case ifc.QueueReset:
		q.ring.Reset()
	case ifc.QueueError:
		q.flush()
	}
}

func (q *RQ) flush() {
	for range q.Shape.Entries() {
		index, wqe, _ := q.ring.Take()
		if wqe == nil {
			return
		}
		q.completeError(index, cq.Flushed)
	}
}

func (q *RQ) completeError(index uint16, status cq.Status) {
	q.complete(&mlx5.CQE{Opcode: mlx5.CQERecvError, Syndrome: status.Syndrome(), QPN: q.Number, Counter: index})
}

// receive stores a frame. Where a QP's CQE has its number, this one has the flow's tag.
func (q *RQ) receive(f *frame, flowTag, hash uint32) {
	if q.State != ifc.QueueReady {
		return
	}
	index, wqe, failure := q.ring.Take()
	if failure != nil {
		q.fail("Ethernet receive", cq.LocalQPOperationError, failure)
		return
	}
	if wqe == nil {
		q.port.Card.Counters[diag.OutOfBuffer]++
		return
	}
	e := mlx5.CQE{Opcode: mlx5.CQERecvSend, QPN: flowTag, Counter: index, Frame: f.describe()}
	data := q.port.engine.DMA.Keep(f.bytes)
	if f.tagged && q.StripVLAN {
		data = slices.Delete(data, etherTypeAt, etherTypeAt+vlanLen)
		e.Frame.Flags, e.Frame.VLAN = e.Frame.Flags|mlx5.FrameVLANStripped, f.tag()
	}
	if status, why := q.scatter(index, wqe, data); why != nil {
		q.completeError(index, status)
		q.fail("Ethernet receive", status, why)
		q.flush()
		return
	}
	e.Len, e.Frame.Hash = uint32(len(data)), hash
	q.complete(&e)
}

func (q *RQ) scatter(index uint16, wqe, data []byte) (cq.Status, *diag.Failure) {
	// Here the top bit of a length lets the card pad the frame's start, which it need not.
	const startPadding = 0x80
	for at := 0; at < len(wqe); at += mlx5.SegmentSize {
		wqe[at] &^= startPadding
	}
	q.buffers, _ = mlx5.DecodeRecv(q.buffers[:0], wqe) // only that bit can be wrong
	rest := data
	for i := 0; i < len(q.buffers) && len(rest) > 0; i++ {
		n := min(uint32(len(rest)), q.buffers[i].Len)
		failure := q.port.engine.DMA.Write(q.access(dma.Scatter, index, &q.buffers[i]), rest[:n], false)
		if failure != nil {
			return cq.LocalProtectionError, failure
		}
		rest = rest[n:]
	}
	if len(rest) > 0 {
		return cq.LocalLengthError, errBadWQE.Because(
			"the frame has %d bytes, but the WQE at index %d holds %d", len(data), index, len(data)-len(rest))
	}
	return cq.Success, nil
}

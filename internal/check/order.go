package check

import (
	"slices"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// A card starts a request without waiting for the READs before it, unless the request has
// a fence. And it fills buffers in whatever order their data arrives. A request that is
// fetched while a READ still waits for its data was posted before the program could know of that.

var (
	errNoFence = &diag.Reason{
		Name: "missing_fence", Fix: "set IBV_SEND_FENCE on the later request, or poll the READ's completion first",
	}
	errOverlap = &diag.Reason{
		Name: "buffers_overlap", Fix: "give each request bytes of its own; check the stride against the length",
	}
)

// How many earlier buffers each one is compared with.
const maxReads, maxRecvs = 64, 16

// A buffer is an SGE as a request gave it.
type buffer struct {
	span
	lkey uint32
}

func bufferOf(d *mlx5.Data) buffer { return buffer{spanOf(d.Addr, uint64(d.Len)), d.LKey} }

// A read is one buffer of a READ or an atomic that has not completed.
type read struct {
	request
	buffer
	serial int     // which of its QP's WQEs it is
	remote span    // the bytes that fill this buffer
	target mlx5.AV // on a DCI
	srq    uint32  // on XRC
}

// shares reports whether two of q's buffers have bytes in common. Under different keys,
// one address can mean different memory.
func (q *queuePair) shares(a, b buffer) bool {
	if !a.overlaps(b.span) || a.lkey == mkey.NullKey || b.lkey == mkey.NullKey {
		return false
	}
	if a.lkey == b.lkey {
		return true
	}
	at := a.common(b.span).start
	first, second := q.Locate(&mlx5.Data{LKey: a.lkey, Addr: at,
		Len: 1}), q.Locate(&mlx5.Data{LKey: b.lkey, Addr: at, Len: 1})
	return len(first) > 0 && len(second) > 0 && first[0].Space == second[0].Space && first[0].Addr == second[0].Addr
}

// partlyShares leaves out buffers that start together. Programs that do not care for the
// data, such as benchmarks, use one buffer for every request.
func (q *queuePair) partlyShares(a, b buffer) bool { return a.start != b.start && q.shares(a, b) }

func (c *Checker) checkOrder(q *queuePair, w *mlx5.SendWQE) {
	oldest := q.fetched - q.Progress().Sends
	for len(q.reads) > 0 && (q.reads[0].serial < oldest || len(q.reads) > maxReads || w.Flags.Fenced()) {
		q.reads = q.reads[1:]
	}
	if len(q.reads) == 0 && !w.Opcode.Fetches() {
		return
	}
	var size uint64
	for i := range w.Data {
		size += uint64(w.Data[i].Len)
	}
	remote := spanOf(w.RemoteAddr, size)
	for i := range q.reads {
		c.checkAgainstRead(q, w, remote, &q.reads[i])
	}
	if !w.Opcode.Fetches() {
		return
	}
	from := w.RemoteAddr
	for i := range w.Data {
		source := spanOf(from, uint64(w.Data[i].Len))
		q.reads = append(q.reads, read{requestOf(w), bufferOf(&w.Data[i]), q.fetched, source, w.AV, w.SRQ})
		from = source.end
	}
}

func (c *Checker) checkAgainstRead(q *queuePair, w *mlx5.SendWQE, remote span, r *read) {
	const noFence = "a request may overtake the READ whose bytes it uses"
	from := w.RemoteAddr
	for i := range w.Data {
		b := bufferOf(&w.Data[i])
		// UCX rounds a short part of a message up, and so reads some bytes twice to the same place.
		sameBytes := from-b.start == r.remote.start-r.start
		from += b.end - b.start
		switch {
		case w.Data[i].Inline != nil:
		case !w.Opcode.Fetches() && q.shares(b, r.buffer):
			c.report(q, noFence, errNoFence.Because("%v sends %v, which %v has yet to fill, and it has no fence",
				requestOf(w), b.common(r.span), r.request))
		case w.Opcode == mlx5.OpRead && r.opcode == mlx5.OpRead && !sameBytes && q.partlyShares(b, r.buffer):
			c.report(q, "two READs in flight partly overlap", errOverlap.Because(
				"%v fills %v, and %v fills %v", r.request, r.span, requestOf(w), b.span))
		}
	}
	// The responder takes a WRITE while it is still answering a READ, or answers that again.
	isWrite := w.Opcode == mlx5.OpWrite || w.Opcode == mlx5.OpWriteImm
	sameMemory := w.RKey == r.rkey && w.AV == r.target && w.SRQ == r.srq && remote.overlaps(r.remote)
	if isWrite && r.opcode == mlx5.OpRead && sameMemory {
		c.report(q, noFence, errNoFence.Because("%v changes %v of %s, which %v has yet to read, and it has no fence",
			requestOf(w), remote.common(r.remote), c.peerOf(q), r.request))
	}
}

// receiver is what is kept of a receive queue or an SRQ.
type receiver struct {
	queue *ring.RecvQueue
	cqs   int // how many it completes to
	taken int
	// recent is the buffers of the receives that were taken last.
	recent []recv
}

type recv struct {
	buffer
	index uint16
	// until is the last receive that had been posted when this one was taken.
	until int
}

func (c *Checker) receiverOf(queue *ring.RecvQueue) *receiver {
	if c.receivers[queue] == nil {
		c.receivers[queue] = &receiver{queue: queue}
	}
	return c.receivers[queue]
}

func (c *Checker) checkRecvOverlap(q *queuePair, index uint16, list []mlx5.Data) {
	r := q.receiver
	r.taken++
	r.recent = slices.DeleteFunc(r.recent, func(earlier recv) bool { return earlier.until < r.taken })
	earlier := r.recent
	// Programs that have no use for a datagram's GRH let it land anywhere.
	var unwanted uint64
	if q.Type == qp.UD {
		unwanted = cq.GRHSize
	}
	for i := range list {
		b := bufferOf(&list[i])
		skipped := min(unwanted, b.end-b.start)
		b.start, unwanted = b.start+skipped, unwanted-skipped
		if b.start == b.end {
			continue
		}
		for _, e := range earlier {
			if q.partlyShares(b, e.buffer) {
				c.report(q, "two posted receives partly overlap", errOverlap.Because(
					"the receive of WQE %d takes a message into %v, and that of WQE %d, which was posted "+
						"before the first completed, takes one from %s into %v",
					e.index, e.span, index, c.peerOf(q), b.span))
			}
		}
		r.recent = append(r.recent, recv{b, index, r.taken + r.queue.Waiting()})
	}
	r.recent = slices.Delete(r.recent, 0, max(len(r.recent)-maxRecvs, 0))
}

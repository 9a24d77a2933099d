package ethernet

import (
	"slices"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
)

// An SQ is a send queue. Each WQE is one frame, or one TCP segment to cut into frames.
type SQ struct {
	queue
	ring   *ring.SendQueue
	domain uint32
	again  *timer.Timer
	turn   int // the WQEs and frames of this turn

	scratch [mlx5.MaxSendWQE]byte
	fetched []fetchedWQE // those that wait for a turn
	wqe     mlx5.SendWQE
}

type fetchedWQE struct {
	index uint16
	raw   []byte
}

// NewSQ returns a send queue in a transport domain, whose own TIRs do not hear it.
func (p *Port) NewSQ(context QueueContext, domain uint32) *SQ {
	q := &SQ{queue: p.newQueue(context), ring: ring.NewSendQueue(context.Memory, &p.engine.DMA), domain: domain}
	q.again = p.engine.Timers.New(q.Doorbell)
	return q
}

// SetState moves the queue. One that is destroyed is reset first.
func (q *SQ) SetState(to ifc.QueueState) {
	q.State = to
	if to == ifc.QueueReset {
		q.again.Stop()
		q.ring.Reset()
		q.fetched = nil
	}
}

// Doorbell sends what has been posted, or flushes it after an error. It takes turns
// with the rest of the fabric's work.
func (q *SQ) Doorbell() {
	const longestTurn = 256
	if q.State == ifc.QueueReset {
		return
	}
	failure := q.ring.ReadRecord()
	for q.turn = 0; failure == nil && len(q.fetched)+q.ring.Waiting() > 0; {
		switch {
		case q.turn >= longestTurn:
			q.again.Reset(0)
			return
		case len(q.fetched) == 0:
			failure = q.ring.Fetch(q.scratch[:], func(index uint16, raw []byte) {
				q.fetched = append(q.fetched, fetchedWQE{index, slices.Clone(raw)})
			})
		default:
			q.take(q.fetched[0].index, q.fetched[0].raw)
			q.fetched = slices.Delete(q.fetched, 0, 1)
		}
	}
	if failure != nil && q.State == ifc.QueueReady {
		q.fail("Ethernet send", cq.LocalQPOperationError, failure)
	}
}

func (q *SQ) take(index uint16, raw []byte) {
	q.turn++
	w, status := &q.wqe, cq.Flushed
	malformed := w.Decode(raw, mlx5.Ethernet)
	if q.State == ifc.QueueReady {
		var why *diag.Failure
		if status, why = q.execute(index, malformed); why != nil {
			q.fail("Ethernet send", status, why)
		}
	}
	e := mlx5.CQE{Opcode: mlx5.CQERequest, WQEOpcode: w.Opcode, QPN: q.Number, Counter: index}
	if status != cq.Success {
		e.Opcode, e.Syndrome = mlx5.CQERequestError, status.Syndrome()
	}
	if status != cq.Success || w.Flags&mlx5.CtrlSignaled != 0 {
		q.complete(&e)
	}
}

func (q *SQ) execute(index uint16, malformed error) (cq.Status, *diag.Failure) {
	w, p := &q.wqe, q.port
	switch {
	case malformed != nil:
		return cq.LocalQPOperationError, errBadWQE.Because("in the WQE at index %d, %v", index, malformed)
	case w.Opcode == mlx5.OpNop: // a driver's way to interrupt itself
		return cq.Success, nil
	case w.Opcode != mlx5.OpSend && w.Opcode != mlx5.OpLSO:
		return cq.LocalQPOperationError, errBadWQE.Because(
			"the WQE at index %d has opcode %v, which an SQ cannot carry", index, w.Opcode)
	}
	size := uint64(len(w.Ethernet.Headers))
	for i := range w.Data {
		size += uint64(w.Data[i].Len)
	}
	if size < headerLen || size > MaxSend {
		return cq.LocalLengthError, errBadWQE.Because(
			"the WQE at index %d has %d bytes, and must have from %d to %d", index, size, headerLen, MaxSend)
	}
	if failure := q.gather(index, int(size)); failure != nil {
		return cq.LocalProtectionError, failure
	}
	if w.Opcode == mlx5.OpSend {
		q.send(p.message)
		return cq.Success, nil
	}
	whole := parse(p.message)
	p.scratch = slices.Grow(p.scratch[:0], p.MTU)
	if failure := whole.segment(int(w.Ethernet.MSS), p.scratch, q.send); failure != nil {
		return cq.LocalQPOperationError, failure
	}
	return cq.Success, nil
}

// gather copies the WQE's size bytes to the port's message.
func (q *SQ) gather(index uint16, size int) *diag.Failure {
	w, p := &q.wqe, q.port
	p.message = slices.Grow(p.message[:0], size)[:size]
	rest := p.message[copy(p.message, w.Ethernet.Headers):]
	for i := range w.Data {
		piece := &w.Data[i]
		if piece.Inline != nil {
			copy(rest, piece.Inline)
		} else if failure := p.engine.DMA.Read(q.access(dma.Gather, index, piece), rest[:piece.Len]); failure != nil {
			p.engine.DMA.DropReads(0)
			return failure
		}
		rest = rest[piece.Len:]
	}
	if _, err := p.engine.DMA.Fill(); err != nil {
		return dma.FailureOf(err)
	}
	return nil
}

func (q *SQ) send(b []byte) {
	q.turn++
	f := parse(append(b, make([]byte, max(minFrame-len(b), 0))...))
	f.fillChecksums(&q.wqe.Ethernet)
	q.port.send(&f, q.domain)
}

package transport

import (
	"errors"
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// requester is the sending half of a QP.
//
//	completed │ in flight │ sent before a rewind │ never sent
//	       unacked       next                 highest
type requester struct {
	head, tail *work
	cursor     *work // holds packet next; nil when all that was fetched has been sent
	queued     int

	unacked, next, highest roce.PSN

	// fetching holds the end of each READ and atomic request in flight, oldest first.
	fetching  [MaxDepth]roce.PSN
	nFetching int

	timer               *timer.Timer
	deadline, backoff   time.Duration
	retries, rnrRetries uint8
	sentRound           uint64
	recovering          bool // it has gone back, and nothing has been acknowledged since
	pausedByRNR         bool
	rnrSince            time.Duration
	rnrNaks             int
	warnedRNR           bool
	warnedPSN           bool
	sharesWindow        bool

	unsignalled int
	draining    bool
}

// maxInFlight bounds the packets that go-back-N may have to send again.
const maxInFlight = 1024

// sendRequests sends one burst, and reports whether there may be more.
func (q *QP) sendRequests() (more bool) {
	if q.Attr.State != qp.RTS && q.Attr.State != qp.SQD || q.pausedByRNR || q.SendQueue == nil {
		return false
	}
	out, from, window := &q.e.Out, q.next, q.window()
	var broken *diag.Failure
	for !more && q.next.Sub(q.unacked) < window {
		if q.cursor == nil && q.SendQueue.Waiting() > 0 {
			broken = q.fetch()
		}
		if q.cursor == nil || !q.advance(q.cursor, window) {
			break
		}
		more = out.burstFull()
	}
	if failed, err := out.gather(); errors.Is(err, mem.ErrGone) {
		broken = ring.ErrProcessGone.Because("%v", err)
	} else if err != nil {
		q.stopAt(failed.psn, err)
	}
	q.seal()
	if broken != nil {
		q.Fail(broken)
		return false
	}

	if q.next.Sub(q.highest) > 0 {
		q.highest = q.next
	}
	if !q.Type.Reliable() {
		q.unacked = q.next
	} else if q.next != from {
		if q.sentRound = q.e.round; !q.timer.Running() {
			q.startTimer()
		}
	}
	q.retire()
	return more
}

// window returns how many packets may be in flight. Those to other hosts must
// fit the buffer at the far end together, or go-back-N causes its own losses.
func (q *QP) window() int {
	if !q.limited() {
		return maxInFlight
	}
	return min(max(q.linkWindow()/max(q.e.outside, 1), 2), maxInFlight)
}

func (q *QP) limited() bool { return q.isOutside && q.e.Window > 0 && q.Type.Reliable() }

func (q *QP) linkWindow() int {
	const smallestCost = 1024
	return q.e.Window / max(q.mtu()+roce.MaxOverhead, smallestCost)
}

// advance does the next thing that w needs, and reports whether it could.
func (q *QP) advance(w *work, window int) bool {
	if w.fault != nil || !w.started && !q.start(w) {
		return false
	}
	switch {
	case w.packets == 0:
	case w.Opcode.Fetches():
		if q.nFetching >= int(max(q.Attr.InitiatorDepth, 1)) {
			return false
		}
		q.sendFetch(w)
	default:
		if w.fault = q.sendData(w, window); w.fault != nil {
			return false
		}
	}
	if q.next == w.end() {
		q.cursor = w.next
	}
	return true
}

// start gives w its PSNs, or executes it if it is local.
func (q *QP) start(w *work) bool {
	if q.Attr.State == qp.SQD || w.Flags.Fenced() && q.nFetching > 0 {
		return false
	}
	switch w.Opcode {
	case mlx5.OpNop:
	case mlx5.OpUMR:
		if failure := q.port.Keys.Change(w.Imm, &w.UMR, q.user()); failure != nil {
			w.fault = newFault(cq.WindowBindError, failure)
			return false
		}
	default:
		w.packets = q.packetsFor(w.size)
	}
	w.started, w.first = true, q.next
	return true
}

// series is the operation of each packet of a message, by its place in it.
type series struct{ first, middle, last, only roce.Operation }

func (s *series) at(first, last bool) roce.Operation {
	switch {
	case first && last:
		return s.only
	case first:
		return s.first
	case last:
		return s.last
	}
	return s.middle
}

var seriesOf = [...]series{
	mlx5.OpSend:           {roce.SendFirst, roce.SendMiddle, roce.SendLast, roce.SendOnly},
	mlx5.OpSendImm:        {roce.SendFirst, roce.SendMiddle, roce.SendLastImm, roce.SendOnlyImm},
	mlx5.OpSendInvalidate: {roce.SendFirst, roce.SendMiddle, roce.SendLastInvalidate, roce.SendOnlyInvalidate},
	mlx5.OpWrite:          {roce.WriteFirst, roce.WriteMiddle, roce.WriteLast, roce.WriteOnly},
	mlx5.OpWriteImm:       {roce.WriteFirst, roce.WriteMiddle, roce.WriteLastImm, roce.WriteOnlyImm},
	mlx5.OpRead:           {roce.ReadResponseFirst, roce.ReadResponseMiddle, roce.ReadResponseLast, roce.ReadResponseOnly},
}

// sendData sends the next packet of a SEND or a WRITE.
func (q *QP) sendData(w *work, window int) *fault {
	nth := q.next.Sub(w.first)
	offset, last := nth*q.mtu(), nth == w.packets-1
	p := q.newPacket(seriesOf[w.Opcode].at(nth == 0, last), q.next)
	p.Solicited = last && w.Flags&mlx5.CtrlSolicited != 0 && w.Opcode != mlx5.OpWrite
	// A long message asks for ACKs often enough to keep the window open.
	p.AckReq = q.Type.Reliable() && (last || (nth+1)%max(window/4, 1) == 0 || q.next.Sub(q.unacked) == window-1)
	p.RETH = roce.RETH{Addr: w.RemoteAddr, RKey: w.RKey, Len: uint32(w.size)}
	p.SRQ, p.Imm, p.InvalidateRKey = w.SRQ, w.Imm, w.Imm
	if q.Type == qp.UD {
		if f := q.address(p, &w.AV); f != nil {
			return f
		}
	}
	before := q.e.Out.Mark()
	if failure := q.gather(w.Data, offset, q.e.Out.draft(p, min(w.size-offset, q.mtu()))); failure != nil {
		q.e.Out.Rollback(before)
		return protectionFault(failure)
	}
	q.next = q.next.Add(1)
	return nil
}

// sendFetch sends the request of an atomic, or for the rest of a READ. Nothing
// paces a response, so over a link with a window a READ is asked for in parts.
func (q *QP) sendFetch(w *work) {
	from, to := q.next.Sub(w.first), w.packets
	var p *roce.Packet
	switch w.Opcode {
	case mlx5.OpRead:
		if q.limited() {
			part := max(q.linkWindow()/4, 1)
			to = min(to, (from/part+1)*part)
		}
		offset := from * q.mtu()
		p = q.newPacket(roce.ReadRequest, q.next)
		p.RETH = roce.RETH{Addr: w.RemoteAddr + uint64(offset), RKey: w.RKey, Len: uint32(min(to*q.mtu(), w.size) - offset)}
	case mlx5.OpCompareSwap:
		p = q.newPacket(roce.CompareSwap, q.next)
	default:
		p = q.newPacket(roce.FetchAdd, q.next)
	}
	p.AtomicETH = roce.AtomicETH{Addr: w.RemoteAddr, RKey: w.RKey, SwapAdd: w.SwapAdd, Compare: w.Compare}
	p.SRQ, p.AckReq = w.SRQ, true
	q.e.Out.draft(p, 0)
	q.next = w.first.Add(to)
	q.fetching[q.nFetching] = q.next
	q.nFetching++
}

// stopAt fails the work that holds packet psn, whose payload could not be read.
func (q *QP) stopAt(psn roce.PSN, err error) {
	w := q.head
	for psn.Sub(w.end()) >= 0 {
		w = w.next
	}
	w.fault = protectionFault(ErrUnpinned.Because("the registered memory of this request is %v", err))
	q.cursor, q.next = w, psn
}

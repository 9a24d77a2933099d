package transport

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// A Requester is the sending half of a QP. It gives each WQE a run of PSNs, one for
// each packet, and keeps the WQE until the responder has acknowledged them all.
//
//	acknowledged │ in flight │ sent before a rewind │ never sent
//	        unackedPSN    nextPSN              highestPSN
//
// It keeps no packets. To send one again it rewinds nextPSN, and builds the packet
// anew from the WQE and the program's memory.
type Requester struct {
	qp   *QP
	path Path
	dci  *initiator // nil unless it is a DCI

	// The WQEs that have been fetched and have not completed, oldest first.
	head, tail *sendWQE
	cursor     *sendWQE // holds nextPSN; nil when all that was fetched has been sent
	queued     int

	unackedPSN, nextPSN, highestPSN roce.PSN

	// readEnds holds the PSN after each READ and atomic in flight, oldest first.
	readEnds      [MaxDepth]roce.PSN
	readsInFlight int

	timer *timer.Timer
	retryState
	windowState
	pipelining

	unsignalled int  // how many WQEs in a row have asked for no CQE
	draining    bool // the QP is in SQD, and WQEs that had started have yet to end
}

// maxInFlight bounds the packets that a rewind may have to send again.
const maxInFlight = 1024

// start readies the requester as its QP reaches RTS.
func (r *Requester) start(first roce.PSN) {
	r.unackedPSN, r.nextPSN, r.highestPSN = first, first, first
	r.renewRetries()
}

// drain lets the WQEs that have started end, as the QP moves to SQD.
func (r *Requester) drain() {
	r.draining = true
	r.retire()
}

func (r *Requester) reset() {
	r.timer.Stop()
	r.leaveWindow()
	r.disconnect()
	if r.dci != nil {
		r.dci.streams = streams{}
	}
	for r.head != nil {
		r.dequeue()
	}
	*r = Requester{qp: r.qp, timer: r.timer, dci: r.dci}
	if r.qp.SendQueue != nil {
		r.qp.SendQueue.Reset()
	}
}

func (r *Requester) hasWork() bool { return r.cursor != nil || r.qp.SendQueue.Waiting() > 0 }

func (r *Requester) scheduleIfWaiting() {
	if r.hasWork() {
		r.qp.schedule()
	}
}

func (r *Requester) maySend() bool {
	state := r.qp.Attr.State
	return (state == qp.RTS || state == qp.SQD) && !r.pausedByRNR && r.qp.SendQueue != nil
}

// Transmit sends one burst of requests, and reports whether there may be more.
func (r *Requester) Transmit(out *Outbox) (more bool) {
	if !r.maySend() {
		return false
	}
	from, window := r.nextPSN, r.window(out)
	var broken *diag.Failure // of the whole QP, which no one WQE can be blamed for
	for !more && r.nextPSN.Sub(r.unackedPSN) < window {
		if r.cursor == nil && r.mayFetch() {
			broken = r.fetch()
		}
		if r.cursor == nil || !r.advance(out, r.cursor, window) {
			break
		}
		more = out.burstFull()
	}
	switch failed, why := out.fill(); {
	case why == nil:
	case why.Reason == dma.ErrProcessGone:
		broken = why
	default:
		r.stopAt(failed.psn, why)
	}
	r.qp.seal()
	if broken != nil {
		r.qp.Fail(broken)
		return false
	}
	r.endTurn(from, r.nextPSN.Sub(r.unackedPSN) >= window)
	r.noteSent(from)
	r.settleWindow()
	r.retire()
	return more
}

// noteSent starts the wait for the packets from a PSN on.
func (r *Requester) noteSent(from roce.PSN) {
	if r.nextPSN.Sub(r.highestPSN) > 0 {
		r.highestPSN = r.nextPSN
	}
	switch {
	case !r.qp.Type.Reliable():
		r.unackedPSN = r.nextPSN // no answer will come, so sent is done
	case r.nextPSN != from:
		r.sentRound = r.qp.engine.round
		if !r.timer.Running() {
			r.startTimer()
		}
	}
}

// advance does the next thing that w needs, and reports whether it could.
func (r *Requester) advance(out *Outbox, w *sendWQE, window int) bool {
	if w.err != nil || !w.started && !r.startWQE(out, w) {
		return false
	}
	switch {
	case w.packets == 0: // it was local, and startWQE has executed it
	case w.Opcode.Fetches():
		if r.readsInFlight >= int(max(r.qp.Attr.InitiatorDepth, 1)) {
			return false
		}
		r.sendReadOrAtomic(out, w, window)
	default:
		w.err = r.sendData(out, w, window)
		if w.err != nil {
			return false
		}
	}
	if r.nextPSN == w.endPSN() {
		r.cursor = w.next
	}
	return true
}

// startWQE gives w its PSNs, or executes it if it is local. A fenced WQE first
// waits for the READs and atomics before it.
func (r *Requester) startWQE(out *Outbox, w *sendWQE) bool {
	q := r.qp
	if q.Attr.State == qp.SQD || w.Flags.Fenced() && r.readsInFlight > 0 || r.stopsBefore(w) {
		return false
	}
	if r.dci != nil && (!r.enterStream(w) || !w.isLocal() && !r.connect(out, w)) {
		return false
	}
	if !w.isLocal() {
		w.packets = q.packetsFor(w.size)
	} else if !r.executeLocal(w) {
		return false
	}
	w.started, w.firstPSN = true, r.nextPSN
	return true
}

// sendData sends the next packet of a SEND or a WRITE.
func (r *Requester) sendData(out *Outbox, w *sendWQE, window int) *completionError {
	q := r.qp
	nth := r.nextPSN.Sub(w.firstPSN)
	offset, last := nth*q.mtu(), nth == w.packets-1
	p := q.newPacket(&r.path, seriesOf[w.Opcode].at(nth == 0, last), r.nextPSN)
	p.Solicited = last && w.Flags&mlx5.CtrlSolicited != 0 && w.Opcode != mlx5.OpWrite
	// A long message asks for ACKs often enough to keep the window open.
	fillsWindow := r.nextPSN.Sub(r.unackedPSN) == window-1
	p.AckReq = q.Type.Reliable() && (last || fillsWindow || (nth+1)%max(window/4, 1) == 0)
	// The opcode decides which of these headers the packet carries.
	p.RETH = roce.RETH{Addr: w.RemoteAddr, RKey: w.RKey, Len: uint32(w.size)}
	p.SRQ, p.Imm, p.InvalidateRKey = w.SRQ, w.Imm, w.Imm
	if q.Type == qp.UD {
		if err := r.addressDatagram(p, &w.AV); err != nil {
			return err
		}
	}
	before := out.Mark()
	payload := out.draft(p, min(w.size-offset, q.mtu()))
	if failure := q.gather(r.buffersOf(w), offset, payload); failure != nil {
		out.Rollback(before)
		return protectionError(failure)
	}
	r.nextPSN = r.nextPSN.Add(1)
	return nil
}

// sendReadOrAtomic sends the request of an atomic, or for the rest of a READ. That
// is one packet, but it takes a PSN for each packet of its response.
func (r *Requester) sendReadOrAtomic(out *Outbox, w *sendWQE, window int) {
	q := r.qp
	from, to := r.nextPSN.Sub(w.firstPSN), w.packets
	var p *roce.Packet
	if w.Opcode == mlx5.OpRead {
		to = r.readPart(w, window)
		start, end := from*q.mtu(), min(to*q.mtu(), w.size)
		p = q.newPacket(&r.path, roce.ReadRequest, r.nextPSN)
		p.RETH = roce.RETH{Addr: w.RemoteAddr + uint64(start), RKey: w.RKey, Len: uint32(end - start)}
	} else {
		p = r.atomicRequest(w)
	}
	p.SRQ, p.AckReq = w.SRQ, true
	out.draft(p, 0)
	r.nextPSN = w.firstPSN.Add(to)
	r.readEnds[r.readsInFlight] = r.nextPSN
	r.readsInFlight++
}

// stopAt fails the WQE that holds a packet whose payload could not be read. The
// outbox has dropped that packet and all after it.
func (r *Requester) stopAt(psn roce.PSN, why *diag.Failure) {
	w := r.head
	for psn.Sub(w.endPSN()) >= 0 {
		w = w.next
	}
	w.err = protectionError(why)
	r.cursor, r.nextPSN = w, psn
}

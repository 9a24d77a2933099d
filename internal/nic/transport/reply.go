package transport

import (
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// A reply is the response to a READ or an atomic, while it waits to be sent. A READ's
// data is fetched only as its packets are sent, so nothing is ever buffered.
type reply struct {
	// These stay as the request gave them.
	firstPSN, endPSN roce.PSN
	msn              uint32
	duplicate        bool
	source           dma.Access // of a READ
	size             int
	isAtomic         bool
	original         uint64 // what an atomic found

	nextPSN roce.PSN // of the packet to send
	drafted Mark     // the outbox after its latest packet
}

// checkDepth refuses a request that the QP has no right or no room to answer.
func (r *Responder) checkDepth(needs qp.Access) *diag.Failure {
	if why := r.checkRight(needs); why != nil {
		return r.qp.explain(&r.path, why)
	}
	serving := 0
	for i := range r.replies {
		if !r.replies[i].duplicate {
			serving++
		}
	}
	if q := r.qp; serving >= q.responderDepth() {
		return q.explain(&r.path, ErrDepth.Because(
			"%d READs and atomics were in flight, but the responder, QP %v, has max_dest_rd_atomic %d",
			serving+1, q.Number, q.responderDepth()))
	}
	return nil
}

func (q *QP) responderDepth() int {
	if q.Type == qp.DCT {
		return MaxDepth // it has no such attribute
	}
	return int(q.Attr.ResponderDepth)
}

func (r *Responder) executeRead(p *roce.Packet, receiver *Receiver) outcome {
	if why := r.checkDepth(qp.RemoteRead); why != nil {
		return invalid(why)
	}
	if p.RETH.Len > MaxMessage {
		return invalid(errTooLong.Because("a READ of %d bytes is more than max_msg_sz, %d", p.RETH.Len, MaxMessage))
	}
	read := r.readReply(p, receiver)
	if read.size > 0 { // an empty READ checks no key
		if failure := r.qp.engine.DMA.Check(&read.source, read.size); failure != nil {
			return denied(failure)
		}
	}
	r.qp.count(diag.RxReadRequests)
	read.msn++
	r.queueReply(read)
	return outcome{}
}

// repeatRead serves a duplicate READ afresh, since reading twice does no harm.
func (r *Responder) repeatRead(p *roce.Packet) {
	receiver, why := r.receiverOf(p)
	if why != nil || r.checkRight(qp.RemoteRead) != nil || p.RETH.Len > MaxMessage {
		return
	}
	if read := r.readReply(p, receiver); read.endPSN.Sub(r.expectedPSN) <= 0 {
		read.duplicate = true
		r.queueReply(read)
	}
}

func (r *Responder) readReply(p *roce.Packet, receiver *Receiver) reply {
	size := int(p.RETH.Len)
	return reply{
		firstPSN: p.PSN, endPSN: p.PSN.Add(r.qp.packetsFor(size)), msn: r.msn,
		source: *r.remoteAccess(dma.RemoteRead, receiver, p.RETH.RKey, p.RETH.Addr), size: size,
	}
}

// queueReply keeps replies in the order of their PSNs, and one for each request.
func (r *Responder) queueReply(next reply) {
	next.nextPSN = next.firstPSN
	i, queued := slices.BinarySearchFunc(r.replies, next.endPSN, func(other reply, end roce.PSN) int {
		return other.endPSN.Sub(end)
	})
	switch {
	case queued:
		next.duplicate = r.replies[i].duplicate
		r.replies[i] = next
	case !next.duplicate || len(r.replies) < 2*MaxDepth:
		r.replies = slices.Insert(r.replies, i, next)
	}
	if t := r.qp.target; t != nil && !r.listedForReply {
		r.listedForReply = true
		t.replying = append(t.replying, r)
	}
	r.qp.schedule()
}

// Transmit sends one burst of replies, and reports whether there are more.
func (r *Responder) Transmit(out *Outbox) (more bool) {
	if len(r.replies) == 0 {
		return false
	}
	done := 0
	var failure *diag.Failure // of the reply at done
	for done < len(r.replies) && !out.burstFull() && failure == nil {
		current := &r.replies[done]
		failure = r.sendReply(out, current)
		current.drafted = out.Mark()
		if current.nextPSN == current.endPSN {
			done++
		}
	}
	if failed, why := out.fill(); why != nil {
		done, failure = r.rewindReplies(failed), why
	}
	r.qp.seal()

	switch {
	case failure == nil:
	case r.replies[done].duplicate:
		// The requester may long have had its data, and the memory been freed since.
		done++
	case failure.Reason == dma.ErrProcessGone:
		done, r.ackPending = len(r.replies), false
		r.qp.Fail(failure)
	default:
		r.refuse(denied(failure), r.replies[done].nextPSN)
		done = len(r.replies)
	}
	r.replies = slices.Delete(r.replies, 0, done)
	r.sendAck(out)
	return len(r.replies) > 0
}

// rewindReplies follows the outbox back to just before a packet, and returns the
// index of that packet's reply.
func (r *Responder) rewindReplies(to draft) int {
	index := slices.IndexFunc(r.replies, func(other reply) bool { return other.drafted.drafts > to.before.drafts })
	r.replies[index].nextPSN = to.psn
	for i := index + 1; i < len(r.replies); i++ {
		r.replies[i].nextPSN = r.replies[i].firstPSN
	}
	return index
}

// sendReply sends the next packet of a reply.
func (r *Responder) sendReply(out *Outbox, current *reply) *diag.Failure {
	q, psn := r.qp, current.nextPSN
	op := roce.AtomicAck
	if !current.isAtomic {
		op = readResponses.at(psn == current.firstPSN, psn.Add(1) == current.endPSN)
	}
	p := q.newPacket(&r.path, op, psn)
	p.AETH, p.Original = roce.AETH{Syndrome: roce.AckNoCredits, MSN: current.msn}, current.original

	before, offset := out.Mark(), psn.Sub(current.firstPSN)*q.mtu()
	if payload := out.draft(p, min(current.size-offset, q.mtu())); len(payload) > 0 {
		source := current.source
		source.Addr += uint64(offset)
		if failure := q.engine.DMA.Read(&source, payload); failure != nil {
			out.Rollback(before)
			return failure
		}
	}
	current.nextPSN = psn.Add(1)
	return nil
}

package transport

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errDepth     = &diag.Reason{Name: "read_depth_exceeded", Fix: "keep each side's max_rd_atomic within the other's max_dest_rd_atomic"}
	errUnaligned = &diag.Reason{Name: "atomic_unaligned"}
)

// reply is what the responder owes for a READ or an atomic. A READ's data is
// fetched only as its packets are sent, so nothing is ever buffered.
type reply struct {
	psn, end  roce.PSN
	next      roce.PSN // of the packet to send; all else stays as the request had it
	drafted   Mark     // the outbox after its latest packet
	messages  uint32
	duplicate bool

	source   roce.RETH // of a READ
	by       mkey.User
	isAtomic bool
	original uint64
}

// atomicCache keeps the last results, so that an atomic never runs twice.
type atomicCache struct {
	results [MaxDepth]reply
	count   int
}

// checkDepth refuses a request that the QP has no room to answer.
func (q *QP) checkDepth(needs qp.Access) *refusal {
	if r := q.checkRight(needs); r != nil {
		return r
	}
	serving := 0
	for i := range q.replies {
		if !q.replies[i].duplicate {
			serving++
		}
	}
	if serving >= int(q.Attr.ResponderDepth) {
		return invalid(errDepth.Because("%d READs and atomics were in flight, but the responder, QP %v, has max_dest_rd_atomic %d%s",
			serving+1, q.Number, q.Attr.ResponderDepth, q.peerDepth()))
	}
	return nil
}

func (q *QP) takeRead(p *roce.Packet, receiver *Receiver) *refusal {
	if r := q.checkDepth(qp.RemoteRead); r != nil {
		return r
	}
	if p.RETH.Len > MaxMessage {
		return invalid(errTooLong.Because("a READ of %d bytes is more than max_msg_sz, %d", p.RETH.Len, MaxMessage))
	}
	r := q.readReply(p, receiver)
	if _, failure := q.locate(&r, 0, int(p.RETH.Len)); failure != nil {
		return denied(failure)
	}
	q.count(diag.RxReadRequests)
	r.messages++
	q.queueReply(r)
	return nil
}

func (q *QP) readReply(p *roce.Packet, receiver *Receiver) reply {
	return reply{psn: p.PSN, end: p.PSN.Add(q.packetsFor(int(p.RETH.Len))), messages: q.messages, source: p.RETH, by: q.remoteUser(receiver)}
}

// locate returns where n bytes of a READ lie. An empty READ checks no key.
func (q *QP) locate(r *reply, offset, n int) (mkey.Place, *diag.Failure) {
	if n == 0 {
		return mkey.Place{Space: mem.Null{}}, nil
	}
	return q.port.Keys.Resolve(mkey.Request{Key: r.source.RKey, Addr: r.source.Addr + uint64(offset), Len: uint64(n), Needs: qp.RemoteRead}, r.by)
}

func (q *QP) takeAtomic(p *roce.Packet, receiver *Receiver) *refusal {
	if r := q.checkDepth(qp.RemoteAtomic); r != nil {
		return r
	}
	h := &p.AtomicETH
	if h.Addr%atomicSize != 0 {
		return invalid(errUnaligned.Because("the address of an atomic, %#x, is not a multiple of %d", h.Addr, atomicSize))
	}
	place, failure := q.port.Keys.Resolve(mkey.Request{Key: h.RKey, Addr: h.Addr, Len: atomicSize, Needs: qp.RemoteAtomic}, q.remoteUser(receiver))
	if failure != nil {
		return denied(failure)
	}

	q.e.Writer.Commit() // the operand may be among the writes that wait
	word, reads := q.e.word[:], &q.e.Out.reads
	reads.Add(place.Space, place.Addr, word)
	if _, err := reads.Read(); err != nil {
		return denied(unreadable(err))
	}
	original := binary.NativeEndian.Uint64(word)
	if isAdd := p.Opcode.Operation() == roce.FetchAdd; isAdd || original == h.Compare {
		value := h.SwapAdd
		if isAdd {
			value += original
		}
		binary.NativeEndian.PutUint64(word, value)
		q.store(place, q.e.Writer.Writes.Keep(word), true)
	}

	q.count(diag.RxAtomicRequests)
	r := reply{psn: p.PSN, end: p.PSN.Add(1), messages: q.messages + 1, isAtomic: true, original: original}
	if q.atomics == nil {
		q.atomics = new(atomicCache)
	}
	q.atomics.results[q.atomics.count%MaxDepth] = r
	q.atomics.count++
	q.queueReply(r)
	return nil
}

func unreadable(err error) *diag.Failure {
	if errors.Is(err, mem.ErrGone) {
		return ring.ErrProcessGone.Because("%v", err)
	}
	return ErrUnpinned.Because("the registered memory of this request is %v", err)
}

// repeat answers a request that has been executed before.
func (q *QP) repeat(p *roce.Packet) {
	switch op := p.Opcode.Operation(); {
	case op.HasPayload():
		if !q.owesAck || q.ack.IsAck() {
			q.owe(roce.AckNoCredits, q.expected.Add(-1))
		}
	case op == roce.ReadRequest:
		receiver, refused := q.receiverOf(p)
		if refused != nil || q.checkRight(qp.RemoteRead) != nil || p.RETH.Len > MaxMessage {
			return
		}
		if r := q.readReply(p, receiver); r.end.Sub(q.expected) <= 0 {
			r.duplicate = true
			q.queueReply(r)
		}
	case q.atomics != nil:
		// Newest first: PSNs wrap, so an old result may bear the same one.
		for n := q.atomics.count - 1; n >= max(q.atomics.count-MaxDepth, 0); n-- {
			if r := q.atomics.results[n%MaxDepth]; r.psn == p.PSN {
				r.duplicate = true
				q.queueReply(r)
				return
			}
		}
	}
}

// queueReply keeps replies in the order of their PSNs, and one for each request.
func (q *QP) queueReply(r reply) {
	r.next = r.psn
	i, queued := slices.BinarySearchFunc(q.replies, r.end, func(o reply, end roce.PSN) int { return o.end.Sub(end) })
	switch {
	case queued:
		r.duplicate = q.replies[i].duplicate
		q.replies[i] = r
	case !r.duplicate || len(q.replies) < 2*MaxDepth:
		q.replies = slices.Insert(q.replies, i, r)
	}
	q.wake()
}

// sendReplies sends one burst, and reports whether there are more.
func (q *QP) sendReplies() (more bool) {
	if len(q.replies) == 0 {
		return false
	}
	out, done := &q.e.Out, 0
	var failure *diag.Failure
	for done < len(q.replies) && !out.burstFull() && failure == nil {
		r := &q.replies[done]
		failure = q.sendReply(r)
		r.drafted = out.Mark()
		if r.next == r.end {
			done++
		}
	}
	if failed, err := out.gather(); err != nil {
		failure = unreadable(err)
		done = slices.IndexFunc(q.replies, func(r reply) bool { return r.drafted.drafts > failed.before.drafts })
		q.replies[done].next = failed.psn
		for i := done + 1; i < len(q.replies); i++ {
			q.replies[i].next = q.replies[i].psn // their packets went with the rollback
		}
	}
	q.seal()

	switch {
	case failure == nil:
	case q.replies[done].duplicate:
		// The requester may long have had its data, and the memory been freed since.
		done++
	case failure.Reason == ring.ErrProcessGone:
		done, q.owesAck = len(q.replies), false
		q.Fail(failure)
	default:
		q.refuse(denied(failure), q.replies[done].next)
		done = len(q.replies)
	}
	q.replies = slices.Delete(q.replies, 0, done)
	q.sendAck()
	return len(q.replies) > 0
}

// sendReply sends the next packet of r.
func (q *QP) sendReply(r *reply) *diag.Failure {
	offset := r.next.Sub(r.psn) * q.mtu()
	op, n := roce.AtomicAck, min(int(r.source.Len)-offset, q.mtu())
	if !r.isAtomic {
		op = seriesOf[mlx5.OpRead].at(r.next == r.psn, r.next.Add(1) == r.end)
	}
	place, failure := q.locate(r, offset, n)
	if failure != nil {
		return failure
	}
	p := q.newPacket(op, r.next)
	p.AETH, p.Original = roce.AETH{Syndrome: roce.AckNoCredits, MSN: r.messages}, r.original
	if payload := q.e.Out.draft(p, n); n > 0 {
		q.e.Out.reads.Add(place.Space, place.Addr, payload)
	}
	r.next = r.next.Add(1)
	return nil
}

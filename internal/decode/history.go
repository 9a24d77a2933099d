package decode

import (
	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/roce"
)

const (
	// recentKeys is how many flows, and how many CM messages, are sure to be remembered.
	recentKeys = 1 << 16

	// A PSN further behind than this belongs to a new connection between the same QPs.
	maxRewind = 1 << 16
)

// history tells retransmissions from new packets, in bounded memory.
type history struct {
	flows    recent[flow, progress]
	messages recent[messageKey, struct{}]
}

// A flow is one sequence of PSNs: the requests to a QP, or the responses.
type flow struct {
	src, dst  roce.GID
	qp        roce.QPN
	responses bool
}

type progress struct {
	psn  roce.PSN  // the furthest yet
	read roce.RETH // if that packet was a READ request
}

type messageKey struct {
	src, dst roce.GID
	kind     cm.Kind
	tid      uint64
	id       uint32
}

// repeats records p, and reports whether it was sent before.
func (h *history) repeats(p *packet) bool {
	if p.message != nil {
		return h.repeatsMessage(p)
	}
	service, op := p.Opcode.Service(), p.Opcode.Operation()
	if service != roce.RC && service != roce.XRC && !p.isDC() || !p.Opcode.Valid() || op == roce.Ack {
		return false
	}
	key := flow{p.Src, p.Dst, p.DestQP, op.IsResponse()}
	if p.isDC() && !key.responses {
		key.qp = p.DC.Source // the PSNs are the initiator's, whichever responder it has
	}
	last, known := h.flows.get(key)
	ahead := p.PSN.Sub(last.psn)
	switch {
	case known && (ahead <= 0 && ahead > -maxRewind || op == roce.ReadRequest && last.resumedBy(p)):
		return true
	case !p.truncated && !p.icrcOK && (!known || ahead != 1):
		return false // the damage may be to the PSN
	}
	next := progress{psn: p.PSN}
	if op == roce.ReadRequest {
		next.read = p.RETH
	}
	h.flows.put(key, next)
	return false
}

// resumedBy reports whether p asks again for the tail of the last READ. Such a
// request has the PSN of the response that was lost, which no request had.
func (last *progress) resumedBy(p *packet) bool {
	done, packets := p.RETH.Addr-last.read.Addr, p.PSN.Sub(last.psn)
	if packets <= 0 || p.RETH.RKey != last.read.RKey || done >= uint64(last.read.Len) {
		return false
	}
	mtu := roce.MTUAtMost(int(done) / packets)
	return mtu.Valid() && done == uint64(packets)*uint64(mtu.Bytes())
}

func (h *history) repeatsMessage(p *packet) bool {
	m := p.message
	key := messageKey{p.Src, p.Dst, m.Kind, m.TID, m.LocalID}
	if _, known := h.messages.get(key); known {
		return true
	}
	h.messages.put(key, struct{}{})
	if m.Kind == cm.REQ || m.Kind == cm.REP { // its sender's QP starts afresh
		h.flows.remove(flow{p.Dst, p.Src, m.QPN, false})
		h.flows.remove(flow{p.Dst, p.Src, m.QPN, true})
	}
	return false
}

// recent is a map that keeps the last recentKeys keys put, and at most twice as many.
type recent[K comparable, V any] struct{ young, old map[K]V }

func (r *recent[K, V]) get(k K) (v V, ok bool) {
	v, ok = r.young[k]
	if !ok {
		v, ok = r.old[k]
	}
	return v, ok
}

func (r *recent[K, V]) put(k K, v V) {
	if r.young == nil || len(r.young) == recentKeys {
		r.young, r.old = map[K]V{}, r.young
	}
	r.young[k] = v
}

func (r *recent[K, V]) remove(k K) {
	delete(r.young, k)
	delete(r.old, k)
}

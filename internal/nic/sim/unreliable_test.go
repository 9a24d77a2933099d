package sim

import (
	"bytes"
	"net/netip"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

// unreliable is a UC or UD sender. Its model is that whatever arrives is one whole
// message, and that on a clean link all arrive, once each and in order.
type unreliable struct {
	*node
	qp   *rxe.QP
	to   qp.Destination
	grh  int
	most int

	sent      [][]byte // by immediate
	completed int
	arrived   []int // how many, at each receiver
}

// unreliableDepth bounds the messages of a flow, so that a receive is posted for each.
const unreliableDepth = 16

func (w *world) connectUnreliably(kind qp.Type, a, b *node) {
	u := &unreliable{node: a, qp: a.createQP(kind, unreliableDepth, 0), most: a.longest()}
	a.senders[u.qp.Number()] = func(c *cq.Completion) {
		u.expect(int(c.ID) == u.completed, "QP %v completed request %d out of turn", c.QPN, c.ID)
		u.completed++
	}
	w.flows = append(w.flows, u)

	peer := u.addReceiver(kind, b)
	w.bringUp(u.qp, peer)
	if kind == qp.UD {
		u.grh, u.most = cq.GRHSize, w.mtu.Bytes()
		u.to = qp.Destination{Address: a.device.AddressTo(b.device.GID()), QPN: peer.Number(), QKey: rxe.DefaultQKey}
	}
	if kind == qp.UD && w.oneIn(2) {
		other := u.addReceiver(kind, w.nodes[1])
		w.check(other.BringUp(other.Device().DefaultAttr(roce.GID{}, 0)))
		u.to.Address.GID = roce.GIDFromAddr(netip.AddrFrom4([4]byte{239, 0, 0, byte(len(w.flows))}))
		u.to.QPN = roce.MulticastQPN
		w.check(peer.Attach(u.to.Address.GID))
		w.check(other.Attach(u.to.Address.GID))
	}
	for _, n := range w.nodes {
		n.refill(true)
	}
}

func (u *unreliable) addReceiver(kind qp.Type, at *node) *rxe.QP {
	q, i := at.createQP(kind, 0, unreliableDepth), len(u.arrived)
	u.arrived = append(u.arrived, 0)
	at.receivers[q.Number()] = func(c *cq.Completion, b *buffer) {
		u.expect(c.SrcQP == u.qp.Number() && int(c.Imm) < len(u.sent),
			"QP %v received what was never sent: %+v", c.QPN, *c)
		u.expect(u.lossy || int(c.Imm) == u.arrived[i], "QP %v received message %d out of turn", c.QPN, c.Imm)
		// A UC message that was cut short may have left bytes beyond this one.
		got, clean := b.take(int(c.Len))
		u.expect(bytes.Equal(got[u.grh:], u.sent[c.Imm]) && (clean || u.lossy && kind == qp.UC),
			"QP %v received the wrong bytes", c.QPN)
		u.arrived[i]++
	}
	return q
}

func (u *unreliable) post(last bool) {
	if last || len(u.sent) == unreliableDepth {
		return
	}
	n, data := len(u.sent), u.bytes(u.length(u.most))
	u.sent = append(u.sent, data)
	sges := u.newBuffer(len(data), 1+u.IntN(maxSGEs)).fill(data).sges
	u.check(u.qp.PostSend(qp.SendWR{
		ID: uint64(n), Opcode: qp.SendImm, Imm: uint32(n), SGEs: sges, To: u.to, Signaled: true,
	}))
}

func (u *unreliable) finished() bool { return u.completed == len(u.sent) }

func (u *unreliable) verify() {
	for _, n := range u.arrived {
		u.expect(u.lossy || n == len(u.sent), "%d of the %d messages of QP %v arrived", n, len(u.sent), u.qp.Number())
	}
}

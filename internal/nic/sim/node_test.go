package sim

import (
	"slices"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

const (
	everyRight = qp.LocalWrite | qp.RemoteAccess
	maxSGEs    = 4
	maxInline  = 100
)

// node is a device, with one CQ for all its work.
type node struct {
	*world
	device *rxe.Device
	memory *memory
	pd     *rxe.PD
	cq     *rxe.CQ

	inboxes []*inbox
	shared  *inbox
	targets *targets
	// Who takes a completion: by its QP, and a receive's buffer by its ID.
	senders   map[roce.QPN]func(*cq.Completion)
	receivers map[roce.QPN]func(*cq.Completion, *buffer)
	posted    []posted
}

type posted struct {
	inbox  *inbox
	buffer *buffer
}

func newNode(w *world, d *rxe.Device, m *memory) *node {
	return &node{
		world: w, device: d, memory: m, pd: must(d.AllocPD()), cq: must(d.CreateCQ(1023)),
		senders: map[roce.QPN]func(*cq.Completion){}, receivers: map[roce.QPN]func(*cq.Completion, *buffer){},
	}
}

// register tells the world's memory that buf holds payloads, and is no ring.
func (n *node) register(buf []byte, access qp.Access) *rxe.MR {
	mr := must(n.pd.Register(buf, access))
	n.memory.mark(mr, payload)
	return mr
}

func (n *node) longest() int { return 5*n.mtu.Bytes() + 1 }

// createQP returns a QP with an inbox of its own, or the node's SRQ.
func (n *node) createQP(kind qp.Type, sends, recvs int) *rxe.QP {
	config := rxe.QPConfig{
		Type: kind, SendCQ: n.cq, Caps: qp.Caps{
			SendWRs: sends, RecvWRs: recvs, SendSGEs: maxSGEs, RecvSGEs: maxSGEs, Inline: maxInline,
		},
	}
	if kind == qp.RC && n.oneIn(3) {
		if n.shared == nil {
			n.shared = n.createSRQ(rxe.SRQConfig{})
		}
		config.SRQ = n.shared.queue.(*rxe.SRQ)
	}
	q := must(n.pd.CreateQP(config))
	if room := q.Caps().RecvWRs; room > 0 {
		n.inboxes = append(n.inboxes, &inbox{q, room})
	}
	return q
}

func (n *node) createSRQ(config rxe.SRQConfig) *inbox {
	config.WRs, config.SGEs = 1+n.IntN(7), maxSGEs
	n.inboxes = append(n.inboxes, &inbox{must(n.pd.CreateSRQ(config)), config.WRs})
	return n.inboxes[len(n.inboxes)-1]
}

// inbox is a receive queue of either kind.
type inbox struct {
	queue interface{ PostRecv(...qp.RecvWR) error }
	room  int
}

// refill posts some receives, or all that fit.
func (n *node) refill(all bool) {
	for _, in := range n.inboxes {
		for in.room > 0 && (all || !n.oneIn(4)) {
			b := n.newBuffer(n.longest(), 1+n.IntN(maxSGEs))
			n.check(in.queue.PostRecv(qp.RecvWR{ID: uint64(len(n.posted)), SGEs: b.sges}))
			n.posted = append(n.posted, posted{in, b})
			in.room--
		}
	}
}

func (n *node) poll() {
	var batch [8]cq.Completion
	for count := 1; count > 0; {
		count = must(n.cq.Poll(batch[:]))
		for i := range count {
			c := &batch[i]
			n.succeeded(c)
			if !c.Opcode.IsRecv() {
				n.senders[c.QPN](c)
				continue
			}
			p := &n.posted[c.ID]
			n.expect(p.buffer != nil, "receive %d completed twice", c.ID)
			n.receivers[c.QPN](c, p.buffer)
			n.check(p.buffer.mr.Close())
			p.inbox.room++
			p.buffer = nil
		}
	}
}

// buffer is a message's memory, in pieces that lie in reverse order with a guard
// byte before each. It is deregistered as soon as its request has completed.
type buffer struct {
	mr     *rxe.MR
	sges   []qp.SGE
	pieces [][]byte
}

func (n *node) newBuffer(size, pieces int) *buffer {
	b := &buffer{mr: n.register(make([]byte, size+pieces+1), qp.LocalWrite)}
	for end := size + pieces; pieces > 0; pieces-- {
		length := size
		if pieces > 1 {
			length = n.IntN(size + 1)
		}
		b.sges, b.pieces = append(b.sges, b.mr.SGE(end-length, length)), append(b.pieces, b.mr.Bytes()[end-length:end])
		end, size = end-length-1, size-length
	}
	return b
}

func (b *buffer) fill(data []byte) *buffer {
	for _, piece := range b.pieces {
		data = data[copy(piece, data):]
	}
	return b
}

// take returns the first n bytes, and whether all the others are untouched.
func (b *buffer) take(n int) (data []byte, clean bool) {
	data = slices.Concat(b.pieces...)[:n]
	b.fill(make([]byte, n))
	return data, !slices.ContainsFunc(b.mr.Bytes(), func(x byte) bool { return x != 0 })
}

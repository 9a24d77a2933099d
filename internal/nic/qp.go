package nic

import (
	"iter"
	"maps"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errQPType = &diag.Reason{Name: "qp_type_unsupported", Errno: syscall.EOPNOTSUPP, Routine: true}
	errBadQP  = &diag.Reason{Name: "bad_qp_init_attr", Errno: syscall.EINVAL}
)

// A card keeps its lowest QP numbers to itself.
const firstQPN = 0x100

// QPContext describes a QP. An XRC_RECV QP has only a Type, an XRCD and Events; any
// other needs a PD. A DCT needs an SRQ and a RecvCQ, and has no send side.
type QPContext struct {
	Type qp.Type
	Caps qp.Caps

	PD             *PD
	SendCQ, RecvCQ *CQ
	SRQ            *SRQ
	XRCD           *XRCD

	// Send and Recv are the rings, which share one doorbell record. Either may
	// have no entries.
	Send, Recv ring.Memory
	UserIndex  uint32
	// Doorbell is where the driver announces sends. One that has none calls
	// ReadDoorbellRecord after it has posted anything.
	Doorbell *Doorbell

	ScatterRecv, ScatterSend bool
	BlockOwnMulticast        bool

	// PrivilegedUMR makes it the QP on which a kernel changes any key.
	PrivilegedUMR bool

	// DCKey is a DCT's access key.
	DCKey uint64
	// Streams, if set, gives a DCI streams.
	Streams *Streams

	Events EventSink
}

// Streams says how many of a DCI's streams may be in flight, and how many must fail for
// the QP to. Both are logarithms.
type Streams struct{ LogConcurrent, LogFailed uint8 }

// A QP is a queue pair: one end of a connection, with a send queue and a receive queue.
type QP struct {
	Resource
	*transport.QP
	// SendCQN and RecvCQN are the numbers of its CQs, or 0.
	SendCQN, RecvCQN uint32

	card         *Card
	doorbell     *Doorbell
	doorbellSlot int // in its qps
	groups       []roce.GID
}

// CreateQP returns a new QP in the RESET state.
func (c *Card) CreateQP(o *Owner, context *QPContext) (*QP, error) {
	if err := context.check(); err != nil {
		return nil, err
	}
	needs := context.needs()
	if err := c.checkCreate(o, needs...); err != nil {
		return nil, err
	}
	q := &QP{card: c, SendCQN: context.SendCQ.number(), RecvCQN: context.RecvCQ.number()}
	number, err := c.qps.add(c.Name, q)
	if err != nil {
		return nil, err
	}
	config, events := c.transportConfig(context), context.Events
	config.Number, config.OnEvent = roce.QPN(number), func(e diag.Async) { raise(events, e, number) }
	q.QP = c.engine.NewQP(&c.Port, o.PID, config)
	q.release = q.destroy
	q.init(q, o, needs...)
	if context.Type == qp.XRCRecv {
		q.Need(context.XRCD)
	}
	if q.SendQueue != nil {
		q.doorbell = context.Doorbell
		q.doorbell.addQP(q)
	}
	return q, nil
}

func (context *QPContext) check() error {
	send, recv := context.Send.Shape, context.Recv.Shape
	switch t := context.Type; {
	case !t.Valid() && !t.IsDC():
		return errQPType.Because("rxed has no QPs of %v", t)
	case t == qp.XRCRecv && context.XRCD == nil:
		return errBadQP.Because("an %v QP needs an XRC domain", t)
	case t == qp.XRCRecv:
		return nil
	case context.PD == nil || context.SendCQ == nil && t != qp.DCT || context.RecvCQ == nil && receives(t):
		return errBadQP.Because("a %v QP needs a protection domain, a send_cq and a recv_cq", t)
	case t == qp.DCT && context.SRQ == nil:
		return errBadQP.Because("a DCT needs an SRQ")
	case context.Streams != nil && (t != qp.DCI || context.Streams.LogConcurrent > transport.LogMaxStreams ||
		context.Streams.LogFailed > transport.LogMaxFailedStreams):
		return errBadQP.Because("only a DCI has streams, with log_num_concurent up to %d and log_num_errored up to %d",
			transport.LogMaxStreams, transport.LogMaxFailedStreams)
	case context.SRQ != nil && context.SRQ.xrcd != nil:
		return errBadQP.Because("%s belongs to an XRC domain, so a %v QP cannot use it", context.SRQ.String(), t)
	case send.Entries() > MaxWRs || send.Entries() > 0 && send.Stride() != mlx5.BlockSize:
		return errTooLarge.Because("the send queue needs %d blocks of 64 bytes, and the limit is %d: "+
			"lower max_send_wr, max_send_sge or max_inline_data", send.Entries(), MaxWRs)
	case recv.Entries() > MaxWRs:
		return errTooLarge.Because(
			"the receive queue needs %d entries, and max_recv_wr can be %d at most", recv.Entries(), MaxWRs)
	case recv.Stride() > MaxRecvWQE:
		return errTooLarge.Because(
			"a receive needs %d bytes, and the limit is %d: lower max_recv_sge", recv.Stride(), MaxRecvWQE)
	}
	return nil
}

func (cq *CQ) number() uint32 {
	if cq == nil {
		return 0
	}
	return cq.Number
}

func receives(t qp.Type) bool { return t != qp.XRCSend && t != qp.DCI }

// needs returns the objects of its own owner that the QP depends on.
func (context *QPContext) needs() []Object {
	if context.Type == qp.XRCRecv {
		return nil
	}
	needs := []Object{context.PD}
	if context.Type != qp.DCT {
		needs = append(needs, context.SendCQ)
	}
	if receives(context.Type) {
		needs = append(needs, context.RecvCQ)
	}
	if context.SRQ != nil {
		needs = append(needs, context.SRQ)
	}
	return needs
}

func (c *Card) transportConfig(context *QPContext) transport.Config {
	t := transport.Config{
		Type: context.Type, UserIndex: context.UserIndex, Caps: context.Caps, Polled: context.Doorbell != nil,
		ScatterRecv: context.ScatterRecv, ScatterSend: context.ScatterSend,
		BlockOwnMulticast: context.BlockOwnMulticast, PrivilegedUMR: context.PrivilegedUMR,
	}
	if context.Type == qp.XRCRecv {
		t.SRQs = context.XRCD.receiver
		return t
	}
	t.PD, t.DCKey = context.PD.Number, context.DCKey
	if context.Streams != nil {
		t.MaxFailedStreams = 1 << context.Streams.LogFailed
	}
	if context.Type != qp.DCT {
		t.SendCQ = context.SendCQ.CQ
	}
	if t.SendCQ != nil && context.Send.Shape.Entries() > 0 {
		t.SendQueue = ring.NewSendQueue(context.Send, &c.engine.DMA)
	}
	switch {
	case !receives(context.Type):
		return t
	case context.SRQ != nil:
		t.Receiver = new(context.SRQ.Receiver) // a copy, since each QP has its own CQ
	default:
		t.Receiver = &transport.Receiver{Queue: ring.NewRecvQueue(context.Recv, &c.engine.DMA, false), PD: t.PD}
	}
	t.Receiver.CQ, t.Receiver.UserIndex = context.RecvCQ.CQ, context.UserIndex
	return t
}

// FindQP returns o's QP of a number.
func (c *Card) FindQP(o *Owner, n roce.QPN) (*QP, error) { return c.qps.find(o, uint32(n)) }

// QP returns the QP of a number, whoever owns it, or nil.
func (c *Card) QP(n roce.QPN) *QP { return c.qps.objects[uint32(n)] }

// EachQP yields the card's QPs in no order. They may come and go meanwhile.
func (c *Card) EachQP() iter.Seq[*QP] { return maps.Values(c.qps.objects) }

// QPs returns all the card's QPs by number.
func (c *Card) QPs() []*QP { return c.qps.sorted() }

// SetOwner hands over an XRC_RECV QP, which may outlast the owner that made it.
func (q *QP) SetOwner(o *Owner) {
	q.owner = o
	q.SetPID(o.PID)
}

// demandOn returns how many of q's requests can be waiting to complete to cq.
func (q *QP) demandOn(cq *CQ) (n int) {
	if q.SendCQ == cq.CQ {
		n += q.Caps.SendWRs
	}
	if q.Receiver != nil && q.Receiver.CQ == cq.CQ {
		n += q.Receiver.Queue.Shape.Entries()
	}
	return n
}

func (q *QP) String() string { return "QP " + q.Number.String() }

func (q *QP) destroy() {
	c := q.card
	for len(q.groups) > 0 {
		q.leave(q.groups[0])
	}
	q.doorbell.removeQP(q)
	q.OnFirstPacket = nil
	q.Close()
	c.qps.remove(uint32(q.Number))
	c.destroyedQPs.add(q.Number, destroyedQP{c.engine.Timers.Now(), q.owner.PID, q.owner.Closing})
}

package nic

import (
	"cmp"
	"maps"
	"slices"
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
const firstQPN roce.QPN = 0x100

// QPConfig describes a QP to create. An XRC_RECV QP has only a Type, an XRCD and
// OnEvent; any other needs a PD and a SendCQ.
type QPConfig struct {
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
	// Register is where the driver announces sends. One that has none calls Ring
	// after it has posted anything.
	Register *Register

	ScatterRecv, ScatterSend bool
	BlockOwnMulticast        bool

	OnEvent func(diag.Async)
}

// pair is a queue pair. It has one handle, unless it is of type XRC_RECV.
type pair struct {
	*transport.QP
	device   *Device
	handles  []*QP
	register *Register
	domain   *domain
	groups   []roce.GID
}

// QP is a context's handle on a queue pair.
type QP struct {
	object
	*pair
	onEvent func(diag.Async)
}

// CreateQP returns a new QP in the RESET state.
func (c *Context) CreateQP(config QPConfig) (*QP, error) {
	needs, err := config.check()
	if err != nil {
		return nil, err
	}
	if err = c.admit(kindQP, needs...); err != nil {
		return nil, err
	}
	pins, err := c.checkRings(&config.Send, &config.Recv)
	if err != nil {
		return nil, err
	}

	d := c.Device
	p := &pair{device: d}
	t := config.transport()
	t.Number, t.PID, t.OnEvent = d.nextQPN(), c.PID, p.raise
	p.QP = d.fabric.NewQP(&d.Port, t)
	d.qps[p.Number] = p
	if config.Type == qp.XRCRecv {
		p.domain = config.XRCD.domain
		p.domain.qps = append(p.domain.qps, p)
	}
	if r := config.Register; r != nil && p.SendQueue != nil {
		p.register, r.qps = r, append(r.qps, p)
		d.fabric.rewatch(r, true)
	}
	q := c.newHandle(p, config.OnEvent, needs...)
	q.repin(pins...)
	return q, nil
}

// check returns the objects that the QP will depend on.
func (config *QPConfig) check() ([]Object, error) {
	send, recv := config.Send.Shape, config.Recv.Shape
	switch t := config.Type; {
	case !t.Valid():
		return nil, errQPType.Because("rxed has no QPs of %v", t)
	case t == qp.XRCRecv && config.XRCD == nil:
		return nil, errBadQP.Because("an %v QP needs an XRC domain", t)
	case t == qp.XRCRecv:
		return []Object{config.XRCD}, nil
	case config.PD == nil || config.SendCQ == nil || config.RecvCQ == nil && t != qp.XRCSend:
		return nil, errBadQP.Because("a %v QP needs a protection domain, a send_cq and a recv_cq", t)
	case config.SRQ != nil && config.SRQ.domain != nil:
		return nil, errBadQP.Because("%s belongs to an XRC domain, so a %v QP cannot use it", config.SRQ.String(), t)
	case send.Entries() > MaxWRs || send.Entries() > 0 && send.Stride() != mlx5.BlockSize:
		return nil, errTooLarge.Because("the send queue needs %d blocks of 64 bytes, and the limit is %d: lower max_send_wr, max_send_sge or max_inline_data", send.Entries(), MaxWRs)
	case recv.Entries() > MaxWRs:
		return nil, errTooLarge.Because("the receive queue needs %d entries, and max_recv_wr can be %d at most", recv.Entries(), MaxWRs)
	case recv.Stride() > MaxRecvWQE:
		return nil, errTooLarge.Because("a receive needs %d bytes, and the limit is %d: lower max_recv_sge", recv.Stride(), MaxRecvWQE)
	}
	needs := []Object{config.PD, config.SendCQ}
	if config.Type != qp.XRCSend {
		needs = append(needs, config.RecvCQ)
	}
	if config.SRQ != nil {
		needs = append(needs, config.SRQ)
	}
	return needs, nil
}

func (config *QPConfig) transport() transport.Config {
	t := transport.Config{
		Type: config.Type, UserIndex: config.UserIndex, Caps: config.Caps, Polled: config.Register != nil,
		ScatterRecv: config.ScatterRecv, ScatterSend: config.ScatterSend, BlockOwnMulticast: config.BlockOwnMulticast,
	}
	if config.Type == qp.XRCRecv {
		t.SRQs = config.XRCD.domain.receiver
		return t
	}
	t.PD, t.SendCQ = config.PD.Number, config.SendCQ.CQ
	if config.Send.Shape.Entries() > 0 {
		t.SendQueue = ring.NewSendQueue(config.Send)
	}
	switch {
	case config.Type == qp.XRCSend:
		return t
	case config.SRQ != nil:
		t.Receiver = new(config.SRQ.Receiver)
	default:
		t.Receiver = &transport.Receiver{Queue: ring.NewRecvQueue(config.Recv, false), PD: t.PD}
	}
	t.Receiver.CQ, t.Receiver.UserIndex = config.RecvCQ.CQ, config.UserIndex
	return t
}

// nextQPN counts up, so that a late packet does not meet a new QP.
func (d *Device) nextQPN() roce.QPN {
	for {
		if d.lastQPN++; d.lastQPN == roce.MulticastQPN {
			d.lastQPN = firstQPN
		}
		if d.qps[d.lastQPN] == nil {
			return d.lastQPN
		}
	}
}

func (c *Context) newHandle(p *pair, onEvent func(diag.Async), needs ...Object) *QP {
	q := &QP{pair: p, onEvent: onEvent}
	p.handles = append(p.handles, q)
	c.adopt(q, kindQP, needs...)
	return q
}

func (p *pair) raise(event diag.Async) {
	for _, q := range p.handles {
		q.onEvent(event)
	}
}

// QP returns the device's QP of a number, or nil.
func (d *Device) QP(n roce.QPN) *QP {
	if p := d.qps[n]; p != nil {
		return p.handles[0]
	}
	return nil
}

// QPs returns the device's QPs by number.
func (d *Device) QPs() []*QP {
	qps := make([]*QP, 0, len(d.qps))
	for p := range maps.Values(d.qps) {
		qps = append(qps, p.handles[0])
	}
	slices.SortFunc(qps, func(a, b *QP) int { return cmp.Compare(a.Number, b.Number) })
	return qps
}

// CQs returns the CQs that q completes to.
func (q *QP) CQs() (cqs []*CQ) {
	for _, o := range q.needs {
		if cq, ok := q.ctx.objects[o.serial].(*CQ); ok {
			cqs = append(cqs, cq)
		}
	}
	return cqs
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

// catchUp starts the sends that were posted before a verb, as a card would have.
func (p *pair) catchUp() {
	if p.Ring(); p.Listening() && (p.SendQueue.Waiting() > 0 || p.Progress().Sends > 0) {
		p.device.fabric.Settle()
	}
}

func (q *QP) String() string { return "QP " + q.Number.String() }

func (q *QP) checkIdle() error {
	if len(q.groups) > 0 {
		return errInUse.Because("%s is still attached to the multicast group %v", q.String(), q.groups[0])
	}
	return nil
}

func (q *QP) release() {
	p, d := q.pair, q.device
	if !q.ctx.closed {
		p.catchUp()
	}
	if p.handles = without(p.handles, q); len(p.handles) > 0 {
		p.PID = p.handles[0].ctx.PID
		return
	}
	for len(p.groups) > 0 {
		p.leave(p.groups[0])
	}
	if p.domain != nil {
		p.domain.qps = without(p.domain.qps, p)
	}
	if r := p.register; r != nil {
		r.qps = without(r.qps, p)
		d.fabric.rewatch(r, false)
	}
	p.OnFirstPacket = nil
	p.Reset()
	delete(d.qps, p.Number)
	d.graves.add(p.Number, grave{d.fabric.Timers.Now(), q.ctx.PID, q.ctx.closed})
}

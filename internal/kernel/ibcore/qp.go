package ibcore

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/sliceutil"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// QPConfig describes a QP to create. It is a nic.QPContext in the kernel's objects.
type QPConfig struct {
	Type qp.Type
	Caps qp.Caps

	PD             *PD
	SendCQ, RecvCQ *CQ
	SRQ            *SRQ
	XRCD           *XRCD

	Send, Recv ring.Memory
	UserIndex  uint32
	Doorbell   *nic.Doorbell

	ScatterRecv, ScatterSend bool
	BlockOwnMulticast        bool

	DCKey   uint64
	Streams *nic.Streams

	OnEvent func(diag.Async)
}

// QP is a context's handle on a queue pair. Only one of type XRC_RECV can have several.
type QP struct {
	object
	*nic.QP
	onEvent func(diag.Async)
	shared  *sharedQP // nil unless it is of that type
}

// sharedQP is a receiving QP of an XRC domain. It lasts until all its handles are
// destroyed, and its events go to each.
type sharedQP struct {
	domain  *domain
	handles []*QP
}

// Raise implements nic.EventSink.
func (s *sharedQP) Raise(e nic.Event) {
	for _, q := range s.handles {
		q.onEvent(e.Type)
	}
}

// CreateQP returns a new QP in the RESET state.
func (c *Context) CreateQP(config QPConfig) (*QP, error) {
	if config.Type == qp.XRCRecv && config.XRCD != nil {
		return config.XRCD.createQP(&config)
	}
	pins, err := c.checkRings(&config.Send, &config.Recv)
	if err != nil {
		return nil, err
	}
	onCard, err := c.Device.CreateQP(&c.owner, config.context())
	if err != nil {
		return nil, err
	}
	q := &QP{QP: onCard}
	c.adopt(q, kindQP, onCard, pins...)
	return q, nil
}

func (config *QPConfig) context() *nic.QPContext {
	context := &nic.QPContext{
		Type: config.Type, Caps: config.Caps, Events: sinkFor(config.OnEvent),
		DCKey: config.DCKey, Streams: config.Streams,
		Send: config.Send, Recv: config.Recv, UserIndex: config.UserIndex, Doorbell: config.Doorbell,
		ScatterRecv: config.ScatterRecv, ScatterSend: config.ScatterSend, BlockOwnMulticast: config.BlockOwnMulticast,
	}
	if config.PD != nil {
		context.PD = config.PD.PD
	}
	if config.SendCQ != nil {
		context.SendCQ = config.SendCQ.CQ
	}
	if config.RecvCQ != nil {
		context.RecvCQ = config.RecvCQ.CQ
	}
	if config.SRQ != nil {
		context.SRQ = config.SRQ.SRQ
	}
	return context
}

// catchUp starts the sends that were posted before a verb, as a card would have by now.
func (q *QP) catchUp() {
	q.ReadDoorbellRecord()
	if q.AcceptsDoorbells() && (q.SendQueue.Waiting() > 0 || q.Progress().Sends > 0) {
		q.ctx.Device.core.RunPending()
	}
}

// Detach takes the QP out of a multicast group, once it has what was sent there before.
func (q *QP) Detach(gid roce.GID) error {
	q.ctx.Device.core.RunPending()
	return q.QP.Detach(gid)
}

func (q *QP) prepareToDestroy() error {
	if groups := q.Groups(); len(groups) > 0 {
		return nic.ErrInUse.Because("%s is still attached to the multicast group %v", q.String(), groups[0])
	}
	q.catchUp()
	return nil
}

func (q *QP) release() {
	s := q.shared
	if s == nil {
		return
	}
	s.handles = sliceutil.Without(s.handles, q)
	if len(s.handles) > 0 {
		q.SetOwner(&s.handles[0].ctx.owner)
		return
	}
	delete(s.domain.qps, q.Number)
	_ = q.ctx.Device.Destroy(q.Owner(), q.QP) // nothing needs a QP
}

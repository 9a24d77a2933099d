package nic

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

var errBadCQ = &diag.Reason{Name: "bad_cq_size", Errno: syscall.EINVAL}

// CQConfig describes a CQ to create.
type CQConfig struct {
	ring.Memory
	IgnoreOverrun bool
	// OnCompletion, if set, is called for each completion event. Register is
	// where the driver announces that it has armed the CQ; one that has none
	// calls Rearm.
	OnCompletion func()
	Register     *Register
	OnEvent      func(diag.Async)
}

// CQ is a completion queue.
type CQ struct {
	object
	*ring.CQ
	Number uint32

	register *Register
	onEvent  func(diag.Async)
}

// CreateCQ returns a new CQ.
func (c *Context) CreateCQ(config CQConfig) (*CQ, error) {
	if err := c.admit(kindCQ); err != nil {
		return nil, err
	}
	pins, err := c.checkCQ(&config.Memory)
	if err != nil {
		return nil, err
	}
	f := c.Device.fabric
	queue, err := ring.NewCQ(config.Memory, &f.Writer, &f.Timers, config.OnCompletion)
	if err != nil {
		return nil, ErrNotPinnable.Because("the doorbell record at %#x is %v", config.Record, err)
	}
	cq := &CQ{CQ: queue, Number: c.Device.number(kindCQ), onEvent: config.OnEvent}
	cq.IgnoreOverrun, cq.OnFailure = config.IgnoreOverrun, func() { f.Later(cq.spreadFailure) }
	c.adopt(cq, kindCQ)
	cq.repin(pins...)
	if r := config.Register; r != nil && config.OnCompletion != nil {
		cq.register, r.cqs = r, append(r.cqs, cq)
		f.rewatch(r, true)
	}
	return cq, nil
}

func (c *Context) checkCQ(m *ring.Memory) ([]pin, error) {
	switch entries, stride := m.Shape.Entries(), m.Shape.Stride(); {
	case entries == 0 || entries > MaxCQEs+1:
		return nil, errBadCQ.Because("a ring of %d entries; cqe must be from 1 to max_cqe, %d", entries, MaxCQEs)
	case stride != mlx5.CQESize && stride != 2*mlx5.CQESize:
		return nil, errBadCQ.Because("cqe_size is %d, and must be 64 or 128", stride)
	}
	return c.checkRings(m)
}

// Rearm acts on an arming that the driver has written to the doorbell record.
func (cq *CQ) Rearm() { cq.ctx.Device.fabric.answerArming([]*CQ{cq}) }

// Resize moves the CQ to a buffer in the same space. The driver carries over the
// completions that it has not polled.
func (cq *CQ) Resize(buffer uint64, shape mlx5.Ring) error {
	pins, err := cq.ctx.checkCQ(&ring.Memory{Space: cq.Space, Buffer: buffer, Record: cq.Record, Shape: shape})
	if err != nil {
		return err
	}
	if failure := cq.ReadRecord(); failure != nil {
		return failure
	}
	switch waiting := cq.Unpolled(); {
	case cq.Failure != nil:
		return errBadCQ.Because("%s has failed: %v", cq.String(), cq.Failure)
	case waiting >= min(shape.Entries(), cq.Shape.Entries()):
		return errBadCQ.Because("%s holds %d completions, too many to move to a ring of %d; poll it first", cq.String(), waiting, shape.Entries())
	}
	cq.CQ.Resize(buffer, shape)
	cq.repin(pins...)
	return nil
}

// spreadFailure reports that the CQ has broken, and breaks the QPs that use it.
func (cq *CQ) spreadFailure() {
	if cq.Destroyed() {
		return
	}
	var qps []*QP
	outstanding := 0
	for _, o := range cq.ctx.Objects() {
		if q, ok := o.(*QP); ok && slices.Contains(q.needs, &cq.object) {
			qps, outstanding = append(qps, q), outstanding+q.demandOn(cq)
		}
	}
	why := cq.Failure
	if why.Reason == ring.ErrOverrun {
		why = ring.ErrOverrun.Because("%v; the queues of the %d QPs that use it hold %d requests", why, len(qps), outstanding)
	}
	d := cq.ctx.Device
	d.fabric.Publish(diag.Event{Kind: diag.AsyncError, Device: d.Name, PID: cq.ctx.PID, What: cq.String(), Outcome: diag.CQError.String(), Failure: why})
	cq.onEvent(diag.CQError)
	for _, q := range qps {
		q.FailWith(why, true)
	}
}

func (cq *CQ) String() string { return fmt.Sprintf("CQ %#x", cq.Number) }

func (cq *CQ) release() {
	cq.Close()
	if r := cq.register; r != nil {
		r.cqs = without(r.cqs, cq)
		cq.ctx.Device.fabric.rewatch(r, false)
	}
}

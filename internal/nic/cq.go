package nic

import (
	"fmt"
	"iter"
	"maps"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

var (
	// ErrNotPinnable is the reason when memory that the card is to use is not there.
	ErrNotPinnable = &diag.Reason{Name: "memory_not_pinnable", Errno: syscall.EFAULT}
	errBadCQ       = &diag.Reason{Name: "bad_cq_size", Errno: syscall.EINVAL}
)

// CQContext describes a CQ.
type CQContext struct {
	ring.Memory
	IgnoreOverrun, Collapsed bool
	// Completions, if set, gets one event for each time that the driver arms the CQ.
	// Doorbell is where the driver announces that; one that has none calls Rearm.
	Completions EventSink
	Doorbell    *Doorbell
	// Events is told if the CQ breaks.
	Events EventSink
}

// A CQ is a completion queue.
type CQ struct {
	Resource
	*ring.CQ
	Number uint32

	card     *Card
	doorbell *Doorbell
	events   EventSink
	armingState
}

// CreateCQ returns a new CQ.
func (c *Card) CreateCQ(o *Owner, context CQContext) (*CQ, error) {
	if err := c.checkCreate(o); err != nil {
		return nil, err
	}
	if err := checkCQShape(context.Shape); err != nil {
		return nil, err
	}
	cq := &CQ{card: c, events: context.Events}
	var notify func()
	if sink := context.Completions; sink != nil {
		notify = func() { sink.Raise(Event{diag.Completion, cq.Number}) }
		cq.doorbell = context.Doorbell
	}
	var err error
	e, origin := c.engine, &dma.Origin{Device: c.Name, PID: o.PID}
	if cq.CQ, err = ring.NewCQ(context.Memory, origin, e.Writer, &e.Timers, notify); err != nil {
		return nil, ErrNotPinnable.Because("the doorbell record at %#x is %v", context.Record, err)
	}
	if cq.Number, err = c.cqs.add(c.Name, cq); err != nil {
		return nil, err
	}
	cq.IgnoreOverrun, cq.OnFailure = context.IgnoreOverrun, func() { e.AfterCommit(cq.spreadFailure) }
	cq.Collapsed, cq.release = context.Collapsed, cq.destroy
	cq.init(cq, o)
	cq.doorbell.addCQ(cq)
	return cq, nil
}

// FindCQ returns o's CQ of a number.
func (c *Card) FindCQ(o *Owner, number uint32) (*CQ, error) { return c.cqs.find(o, number) }

// EachCQ yields the card's CQs in no order. They may come and go meanwhile.
func (c *Card) EachCQ() iter.Seq[*CQ] { return maps.Values(c.cqs.objects) }

// CQs returns all the card's CQs by number.
func (c *Card) CQs() []*CQ { return c.cqs.sorted() }

func checkCQShape(shape mlx5.Ring) error {
	switch entries, stride := shape.Entries(), shape.Stride(); {
	case entries == 0 || entries > MaxCQEs+1:
		return errBadCQ.Because("a ring of %d entries; cqe must be from 1 to max_cqe, %d", entries, MaxCQEs)
	case stride != mlx5.CQESize && stride != 2*mlx5.CQESize:
		return errBadCQ.Because("cqe_size is %d, and must be 64 or 128", stride)
	}
	return nil
}

// Rearm acts on an arming that the driver has written to the doorbell record.
func (cq *CQ) Rearm() { cq.card.answerArming([]*CQ{cq}) }

// Resize moves the CQ to a buffer in the same space. The driver carries over the
// completions that it has not polled.
func (cq *CQ) Resize(buffer uint64, shape mlx5.Ring) error {
	if err := checkCQShape(shape); err != nil {
		return err
	}
	if failure := cq.ReadRecord(); failure != nil {
		return failure
	}
	switch waiting := cq.Unpolled(); {
	case cq.Failure != nil:
		return errBadCQ.Because("%s has failed: %v", cq.String(), cq.Failure)
	case waiting >= min(shape.Entries(), cq.Shape.Entries()):
		return errBadCQ.Because("%s holds %d completions, too many to move to a ring of %d; poll it first",
			cq.String(), waiting, shape.Entries())
	}
	cq.CQ.Resize(buffer, shape)
	return nil
}

// spreadFailure reports that the CQ has broken, and breaks the QPs that use it.
func (cq *CQ) spreadFailure() {
	if cq.destroyed {
		return
	}
	var qps []*QP
	outstanding := 0
	for e := cq.users.Front(); e != nil; e = e.Next() {
		if q, ok := e.Value.(*Resource).self.(*QP); ok {
			qps = append(qps, q)
			outstanding += q.demandOn(cq)
		}
	}
	why := cq.Failure
	if why.Reason == ring.ErrOverrun {
		why = ring.ErrOverrun.Because(
			"%v; the queues of the %d QPs that use it hold %d requests", why, len(qps), outstanding)
	}
	cq.card.engine.Publish(diag.Event{
		Kind: diag.AsyncError, Device: cq.card.Name, PID: cq.owner.PID,
		What: cq.String(), Outcome: diag.CQError.String(), Failure: why,
	})
	raise(cq.events, diag.CQError, cq.Number)
	for _, q := range qps {
		q.FailWith(why, true)
	}
}

func (cq *CQ) String() string { return fmt.Sprintf("CQ %#x", cq.Number) }

func (cq *CQ) destroy() {
	cq.Close()
	cq.doorbell.removeCQ(cq)
	cq.card.cqs.remove(cq.Number)
}

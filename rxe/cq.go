package rxe

import (
	"context"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

// CQ is a completion queue.
type CQ struct {
	device *Device
	card   *ibcore.CQ
	ring   *cq.Ring
	events uint32
	// early holds completions that were taken off the ring before their QP changed.
	early   []cq.Completion
	changed signal
}

// A completer is a queue that CQEs name by their user index.
type completer interface {
	// complete frees the request that e ends, and adds what only the driver knows to c.
	complete(e *mlx5.CQE, c *cq.Completion)
}

// CreateCQ returns a CQ that holds at least size completions. One more than it
// holds is an overrun, which breaks the CQ and its QPs.
func (d *Device) CreateCQ(size int) (*CQ, error) {
	c := &CQ{device: d}
	return made(c, d.do("ibv_create_cq", 0, func() (err error) {
		if err = checkLimit("the size", size, 1, nic.MaxCQEs); err != nil {
			return err
		}
		c.ring = cq.NewRing(size)
		cqes, record := c.ring.Memory()
		m := ring.Memory{Space: d.space, Buffer: d.heap.Map(cqes), Record: d.heap.Map(record), Shape: c.ring.Shape()}
		c.card, err = d.ctx.CreateCQ(ibcore.CQConfig{
			Memory: m, OnCompletion: c.handleCompletion, OnEvent: c.handleEvent,
		})
		if err != nil {
			d.heap.Unmap(m.Buffer)
			d.heap.Unmap(m.Record)
			return err
		}
		d.cqs[c] = struct{}{}
		return nil
	}))
}

func checkLimit(name string, n, least, most int) error {
	if n < least || n > most {
		return errBadCaps.Because("%s is %d, and must be from %d to %d", name, n, least, most)
	}
	return nil
}

func (c *CQ) handleCompletion() {
	c.events++
	c.changed.fire()
}

func (c *CQ) handleEvent(event diag.Async) {
	c.device.events.put(Event{Type: EventType(event), CQ: c, Err: public(c.card.Failure)})
	c.changed.fire()
}

// Size returns how many completions the CQ holds.
func (c *CQ) Size() int { return c.ring.Shape().Entries() - 1 }

// Poll fills into with the completions that are there, and returns how many. A
// request that failed has its Status and Err in its completion. Poll's own error
// is for a CQ that is empty and will stay so.
//
// Polling never moves a virtual clock; Wait does.
func (c *CQ) Poll(into []cq.Completion) (n int, err error) {
	c.device.lock()
	defer c.device.unlock()
	return c.poll(into)
}

// Wait returns the next completion, waiting for it if need be. The error is the
// context's, or as for Poll, or that of the completion if its request failed.
func (c *CQ) Wait(ctx context.Context) (cq.Completion, error) {
	var one [1]cq.Completion
	var broken error
	err := c.device.fabric.await(ctx, &c.changed, func() bool {
		var n int
		if n, broken = c.poll(one[:]); n > 0 || broken != nil {
			return true
		}
		c.ring.Arm(c.events, false)
		c.card.Rearm()
		return false
	})
	switch {
	case err != nil:
		return one[0], err
	case broken != nil:
		return one[0], broken
	}
	return one[0], one[0].Err
}

func (c *CQ) poll(into []cq.Completion) (n int, err error) {
	if n = c.take(into); n == 0 {
		c.device.fabric.host.RunPending() // sooner than the card's own thread would wake
		n = c.take(into)
	}
	switch {
	case n > 0 || len(into) == 0:
		return n, nil
	case c.card.Destroyed():
		return 0, public(errClosed.Because("%s has been closed", c.card.String()))
	case c.card.Failure != nil:
		return 0, public(c.card.Failure)
	}
	return 0, public(c.device.ctx.Failure())
}

func (c *CQ) take(into []cq.Completion) int {
	n := copy(into, c.early)
	c.early = c.early[n:]
	for n < len(into) && c.next(&into[n]) {
		n++
	}
	return n
}

func (c *CQ) next(into *cq.Completion) bool {
	e := &c.device.cqe
	if !c.ring.Next(e) {
		return false
	}
	*into = cq.FromCQE(e)
	c.device.queues[e.UserIndex].complete(e, into)
	if into.Status != cq.Success {
		into.Err = c.device.explain(into)
	}
	return true
}

// explain returns why a request failed.
func (d *Device) explain(c *cq.Completion) error {
	q := d.card.QP(c.QPN)
	switch {
	case q == nil || q.Cause == nil:
		return public(errFlushed.Because("%v failed with %v, and QP %v is gone or has been reset",
			c.Opcode, c.Status, c.QPN))
	case c.Status == cq.Flushed:
		return public(errFlushed.Because("%v was flushed, as QP %v is in %v: %v",
			c.Opcode, c.QPN, q.Attr.State, q.Cause))
	}
	return public(q.Cause.Reason.Because("%v failed with %v: %v", c.Opcode, c.Status, q.Cause))
}

// drain reads the ring while its CQEs still make sense: before a queue that they
// name is reset or destroyed.
func (c *CQ) drain() {
	c.device.fabric.host.Commit()
	for completion := (cq.Completion{}); c.next(&completion); {
		c.early = append(c.early, completion)
	}
}

// Close destroys the CQ. It fails with EBUSY while a QP or an SRQ uses it.
func (c *CQ) Close() error {
	d := c.device
	return d.do("ibv_destroy_cq", 0, func() error {
		err := d.destroyLocked(c.card, c.card.Buffer, c.card.Record)
		if err == nil {
			delete(d.cqs, c)
			c.changed.fire()
		}
		return err
	})
}

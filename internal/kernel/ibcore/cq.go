package ibcore

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

// CQConfig describes a CQ to create.
type CQConfig struct {
	ring.Memory
	IgnoreOverrun bool
	// OnCompletion, if set, is called for each completion event. Doorbell is
	// where the driver announces that it has armed the CQ; one that has none
	// calls Rearm.
	OnCompletion func()
	Channel      Channel
	Doorbell     *nic.Doorbell
	OnEvent      func(diag.Async)
}

// CQ is a completion queue.
type CQ struct {
	object
	*nic.CQ
	// Channel is where a program reads its events, or nil.
	Channel Channel
}

// CreateCQ returns a new CQ.
func (c *Context) CreateCQ(config CQConfig) (*CQ, error) {
	pins, err := c.checkRings(&config.Memory)
	if err != nil {
		return nil, err
	}
	context := nic.CQContext{
		Memory: config.Memory, IgnoreOverrun: config.IgnoreOverrun,
		Doorbell: config.Doorbell, Events: sinkFor(config.OnEvent),
	}
	if notify := config.OnCompletion; notify != nil {
		context.Completions = nic.EventFunc(func(nic.Event) { notify() })
	}
	onCard, err := c.Device.CreateCQ(&c.owner, context)
	if err != nil {
		return nil, err
	}
	cq := &CQ{CQ: onCard, Channel: config.Channel}
	c.adopt(cq, kindCQ, onCard, pins...)
	return cq, nil
}

// Resize moves the CQ to a buffer in the same space.
func (cq *CQ) Resize(buffer uint64, shape mlx5.Ring) error {
	pins, err := cq.ctx.checkRings(&ring.Memory{Space: cq.Space, Buffer: buffer, Record: cq.Record, Shape: shape})
	if err != nil {
		return err
	}
	if err := cq.CQ.Resize(buffer, shape); err != nil {
		return err
	}
	cq.repin(pins...)
	return nil
}

package ibcore

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
)

// SRQConfig describes an SRQ to create.
type SRQConfig struct {
	ring.Memory
	OnEvent func(diag.Async)

	// An SRQ in an XRC domain completes its own receives.
	XRCD      *XRCD
	CQ        *CQ
	UserIndex uint32
}

// SRQ is a shared receive queue.
type SRQ struct {
	object
	*nic.SRQ
}

// CreateSRQ returns a new SRQ.
func (pd *PD) CreateSRQ(config SRQConfig) (*SRQ, error) {
	c := pd.ctx
	context := nic.SRQContext{Memory: config.Memory, PD: pd.PD, Events: sinkFor(config.OnEvent)}
	if x := config.XRCD; x != nil {
		if err := c.checkOwn(x); err != nil {
			return nil, err
		}
		context.XRCD, context.CQ, context.UserIndex = x.domain.XRCD, config.CQ.CQ, config.UserIndex
	}
	pins, err := c.checkRings(&config.Memory)
	if err != nil {
		return nil, err
	}
	onCard, err := c.Device.CreateSRQ(&c.owner, context)
	if err != nil {
		return nil, err
	}
	if config.XRCD != nil {
		onCard.Need(config.XRCD.resource)
	}
	s := &SRQ{SRQ: onCard}
	c.adopt(s, kindSRQ, onCard, pins...)
	return s, nil
}

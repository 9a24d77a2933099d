package nic

import (
	"fmt"

	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/qp"
)

// PD is a protection domain.
type PD struct {
	object
	Number mkey.PD
}

// AllocPD returns a new protection domain.
func (c *Context) AllocPD() (*PD, error) {
	if err := c.admit(kindPD); err != nil {
		return nil, err
	}
	pd := &PD{Number: mkey.PD(c.Device.number(kindPD))}
	c.adopt(pd, kindPD)
	return pd, nil
}

func (pd *PD) String() string { return fmt.Sprintf("protection domain %d", pd.Number) }

func (*PD) release() {}

// AH is an address handle. The card never reads it: each WQE carries a copy.
type AH struct {
	object
	Address qp.Address
}

// CreateAH returns a handle for an address that Device.Resolve has passed.
func (pd *PD) CreateAH(a qp.Address) (*AH, error) {
	if err := pd.ctx.admit(kindAH, pd); err != nil {
		return nil, err
	}
	ah := &AH{Address: a}
	pd.ctx.adopt(ah, kindAH, pd)
	return ah, nil
}

func (ah *AH) String() string { return fmt.Sprintf("the address handle for %v", ah.Address.GID) }

func (*AH) release() {}

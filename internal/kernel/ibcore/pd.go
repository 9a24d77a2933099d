package ibcore

import (
	"fmt"

	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
)

// PD is a protection domain.
type PD struct {
	object
	*nic.PD
}

// AllocPD returns a new protection domain.
func (c *Context) AllocPD() (*PD, error) {
	onCard, err := c.Device.CreatePD(&c.owner)
	if err != nil {
		return nil, err
	}
	pd := &PD{PD: onCard}
	c.adopt(pd, kindPD, onCard)
	return pd, nil
}

// AH is an address handle: the way to a datagram's receiver. The card never sees
// it, since each WQE carries a copy.
type AH struct {
	object
	Address qp.Address
}

// CreateAH returns a handle for an address that Device.Resolve has passed.
func (pd *PD) CreateAH(a qp.Address) (*AH, error) {
	c, d := pd.ctx, pd.ctx.Device
	if err := c.checkCreate(pd); err != nil {
		return nil, err
	}
	if d.addressHandles == nic.MaxAHs {
		return nil, nic.ErrTooMany.Because("%s has %d address handles, its limit", d.Name, nic.MaxAHs)
	}
	if err := d.core.tolerate(d.whyUnreachable(&a)); err != nil {
		return nil, err
	}
	d.addressHandles++
	ah := &AH{Address: a}
	c.adopt(ah, kindAH, c.owner.Track(ah, pd.PD))
	return ah, nil
}

func (ah *AH) String() string { return fmt.Sprintf("the address handle for %v", ah.Address.GID) }

func (ah *AH) release() { ah.ctx.Device.addressHandles-- }

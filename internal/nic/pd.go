package nic

import (
	"fmt"

	"github.com/rxed/rxed/internal/nic/mkey"
)

// A PD is a protection domain. It is only a number, which QPs and memory keys bear:
// a QP can use just the keys that bear its own.
type PD struct {
	Resource
	Number mkey.PD
}

// CreatePD returns a new protection domain.
func (c *Card) CreatePD(o *Owner) (*PD, error) {
	if err := c.checkCreate(o); err != nil {
		return nil, err
	}
	pd := new(PD)
	number, err := c.pds.add(c.Name, pd)
	if err != nil {
		return nil, err
	}
	pd.Number, pd.release = mkey.PD(number), func() { c.pds.remove(number) }
	pd.init(pd, o)
	return pd, nil
}

// FindPD returns o's protection domain of a number.
func (c *Card) FindPD(o *Owner, number uint32) (*PD, error) { return c.pds.find(o, number) }

func (pd *PD) String() string { return fmt.Sprintf("protection domain %d", pd.Number) }

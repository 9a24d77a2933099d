package nic

import (
	"fmt"
	"maps"
	"slices"
)

// MaxPSVs is how many PSVs one owner can have.
const MaxPSVs = 1 << 18

// A PSV is a protection signature value. A key with block signatures has one for each
// of its two domains, in which the card keeps the seed of the sums, and the tags.
type PSV struct {
	Resource
	Number uint32
}

// CreatePSVs returns n new PSVs, which the keys and QPs of pd can use.
func (c *Card) CreatePSVs(o *Owner, pd *PD, n int) ([]*PSV, error) {
	if err := c.checkCreate(o, pd); err != nil {
		return nil, err
	}
	if have := len(o.keys.psvs); have+n > MaxPSVs {
		return nil, ErrTooMany.Because(
			"this context has %d PSVs, and %d more would pass the limit of %d", have, n, MaxPSVs)
	}
	numbers, err := c.Keys.AddPSVs(pd.Number, n)
	if err != nil {
		return nil, err
	}
	o.keys.prepare()
	var made []*PSV
	for _, number := range numbers {
		psv := &PSV{Number: number}
		psv.release = func() {
			c.Keys.RemovePSV(number)
			delete(o.keys.psvs, number)
		}
		psv.init(psv, o, pd)
		o.keys.psvs[number], made = psv, append(made, psv)
	}
	return made, nil
}

// FindPSV returns o's PSV of a number.
func (c *Card) FindPSV(o *Owner, number uint32) (*PSV, error) {
	psv := o.keys.psvs[number]
	if psv == nil {
		return nil, ErrNoObject.Because("this context has no PSV %#x", number)
	}
	return psv, nil
}

// PSVs returns all the owner's PSVs, in no order.
func (o *Owner) PSVs() []*PSV { return slices.Collect(maps.Values(o.keys.psvs)) }

func (p *PSV) String() string { return fmt.Sprintf("PSV %#x", p.Number) }

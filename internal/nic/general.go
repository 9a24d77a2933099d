package nic

import (
	"fmt"
)

// QP numbers from firstReservedQPN up go to no QP. A program may reserve them, in blocks,
// where a protocol such as the connection manager's wants a number that is unique on the
// card but no QP is needed.
const (
	LogReservedQPNs  = 4 // in a block
	firstReservedQPN = 0xf00000
	// MaxGeneralObjects leaves out the last block, which holds the number for multicast.
	MaxGeneralObjects = (lastNumber+1-firstReservedQPN)>>LogReservedQPNs - 1
)

// A GeneralObject is one of the kinds that are nothing to rxed but a number. That is the
// first of a block of reserved QP numbers.
type GeneralObject struct {
	Resource
	Number uint32
	Kind   string
}

// CreateGeneralObject returns a new object; kind names it in explanations.
func (c *Card) CreateGeneralObject(o *Owner, kind string) (*GeneralObject, error) {
	if err := c.checkCreate(o); err != nil {
		return nil, err
	}
	g := &GeneralObject{Kind: kind}
	slot, err := c.generalObjects.add(c.Name, g)
	if err != nil {
		return nil, err
	}
	g.Number, g.release = firstReservedQPN+(slot-1)<<LogReservedQPNs, func() { c.generalObjects.remove(slot) }
	g.init(g, o)
	return g, nil
}

// FindGeneralObject returns o's general object of a number.
func (c *Card) FindGeneralObject(o *Owner, number uint32) (*GeneralObject, error) {
	g, err := c.generalObjects.find(o, (number-firstReservedQPN)>>LogReservedQPNs+1)
	if err != nil || g.Number != number {
		return nil, ErrNoObject.Because("this context has no general object %#x", number)
	}
	return g, nil
}

func (g *GeneralObject) String() string { return fmt.Sprintf("%s %#x", g.Kind, g.Number) }

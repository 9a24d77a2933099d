package nic

import (
	"fmt"

	"github.com/rxed/rxed/internal/nic/transport"
)

// An XRCD is a domain of the extended reliable connection (XRC) service. A receiving QP
// in it has no queue. Each message names one of the domain's SRQs, which may be any
// process's, so one connection serves all the processes of a host.
//
// The QPs and SRQs of any owner may join a domain. Its driver decides who learns of it.
type XRCD struct {
	Resource
	Number uint32
	srqs   map[uint32]*SRQ
}

// CreateXRCD returns a new XRC domain.
func (c *Card) CreateXRCD(o *Owner) (*XRCD, error) {
	if err := c.checkCreate(o); err != nil {
		return nil, err
	}
	x := &XRCD{srqs: map[uint32]*SRQ{}}
	number, err := c.xrcds.add(c.Name, x)
	if err != nil {
		return nil, err
	}
	x.Number, x.release = number, func() { c.xrcds.remove(number) }
	x.init(x, o)
	return x, nil
}

// FindXRCD returns o's XRC domain of a number.
func (c *Card) FindXRCD(o *Owner, number uint32) (*XRCD, error) { return c.xrcds.find(o, number) }

func (x *XRCD) String() string { return fmt.Sprintf("XRC domain %d", x.Number) }

func (x *XRCD) receiver(srq uint32) *transport.Receiver {
	if s := x.srqs[srq]; s != nil {
		return &s.Receiver
	}
	return nil
}

func (x *XRCD) removeSRQ(s *SRQ) {
	delete(x.srqs, s.Number)
	// A QP of another process may be in the middle of a message for it.
	for e := x.users.Front(); e != nil; e = e.Next() {
		if q, ok := e.Value.(*Resource).self.(*QP); ok {
			q.Forget(&s.Receiver)
		}
	}
}

package cma

import "github.com/rxed/rxed/roce"

type options struct {
	tos           uint8
	reuseAddr     bool
	v6Only        bool
	ackTimeout    roce.Timeout
	hasAckTimeout bool
}

const setOption = "rdma_set_option"

// SetTOS sets the traffic class of the route that is resolved next.
func (id *ID) SetTOS(tos uint8) error {
	return id.do(setOption, func() error {
		id.options.tos = tos
		return nil
	})
}

// SetReuseAddr lets the ID share its port with others that say the same, until
// one of them listens.
func (id *ID) SetReuseAddr(on bool) error {
	return id.do(setOption, func() error {
		if id.state == listening || !on && id.state != idle {
			return id.outOfOrder("is not bound")
		}
		id.options.reuseAddr = on
		return nil
	})
}

// SetV6Only keeps an ID at the IPv6 wildcard from covering IPv4 as well.
func (id *ID) SetV6Only(on bool) error {
	return id.do(setOption, func() error {
		if id.state > bound {
			return id.outOfOrder("neither listens nor has resolved an address")
		}
		id.options.v6Only = on
		return nil
	})
}

// SetAckTimeout sets the timeout of the ID's QP. Before the route is resolved,
// it sets that of the peer's too.
func (id *ID) SetAckTimeout(t roce.Timeout) error {
	return id.do(setOption, func() error {
		if !id.qpType.Reliable() {
			return errBadArgument.Because("a %v QP has no ACK timeout", id.qpType)
		}
		id.options.ackTimeout, id.options.hasAckTimeout = min(t, roce.MaxTimeout), true
		return nil
	})
}

package cma

import (
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
)

// QPAttr returns the attributes that move the ID's QP to INIT, RTR or RTS.
func (id *ID) QPAttr(to qp.State) (attr qp.Attr, mask qp.Mask, err error) {
	err = id.do("rdma_init_qp_attr", func() error {
		if id.port == nil {
			return id.outOfOrder("has a device")
		}
		attr = qp.Attr{State: to, Port: nic.PortNumber, PKeyIndex: id.port.pkeyIndex(id.path.PKey)}
		switch {
		case id.Datagram():
			attr.QKey, to = QKey, qp.Init
		case id.conn == nil:
			to = qp.Init // like Linux, say what is known whatever was asked
		case to < qp.Init || to > qp.RTS:
			return errBadArgument.Because("qp_state is %v, and must be INIT, RTR or RTS", to)
		default:
			if err := id.addTerms(&attr); err != nil {
				return err
			}
		}
		mask, _, _ = id.qpType.Transition(to-1, to)
		mask |= qp.AttrState
		return nil
	})
	return attr, mask, err
}

// addTerms fills in what the two ends have agreed.
func (id *ID) addTerms(attr *qp.Attr) error {
	t, complete := id.conn.Terms()
	attr.Access = qp.RemoteWrite
	if t.ResponderResources > 0 {
		attr.Access = qp.RemoteAccess
	}
	if attr.State == qp.Init {
		return nil
	}
	if !complete {
		return id.conn.WrongState()
	}
	address, why := id.port.address(t.Path)
	if why != nil {
		return why
	}
	attr.Address, attr.PathMTU, attr.DestQP = address, t.Path.MTU, t.PeerQPN
	attr.RecvPSN, attr.ResponderDepth = t.RecvPSN, t.ResponderResources
	attr.SendPSN, attr.InitiatorDepth = t.SendPSN, t.InitiatorDepth
	attr.RetryCount, attr.RNRRetry, attr.Timeout = t.RetryCount, t.RNRRetryCount, t.Path.AckTimeout
	if id.options.hasAckTimeout {
		attr.Timeout = id.options.ackTimeout
	}
	return nil
}

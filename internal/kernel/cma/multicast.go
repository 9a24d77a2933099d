package cma

import (
	"net/netip"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/roce"
)

// Join returns the MulticastJoin event for a group. RoCE has no subnet
// administrator to ask: membership comes with attaching a QP, and goes with it.
func (id *ID) Join(group netip.Addr) (e Event, err error) {
	err = id.do("rdma_join_multicast", func() error {
		id.attachLate()
		switch {
		case id.port == nil:
			return id.outOfOrder("has a device, from rdma_bind_addr or rdma_resolve_addr")
		case !id.Datagram():
			return errBadArgument.Because(
				"only a UD QP can join a group, and the ID is for %v; create it with RDMA_PS_UDP", id.qpType)
		case !group.IsMulticast():
			return errBadArgument.Because("%v is not a multicast address", group)
		}
		path := cm.Path{
			Src: id.path.Src, Dst: roce.GIDFromAddr(group), HopLimit: ibcore.DefaultHopLimit,
			TrafficClass: id.options.tos,
		}
		address, why := id.port.address(path)
		if why != nil {
			return why
		}
		e = Event{Type: MulticastJoin, Params: cm.Params{QPN: roce.MulticastQPN, QKey: QKey}, Address: address}
		return nil
	})
	return e, err
}

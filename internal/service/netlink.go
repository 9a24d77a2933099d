package service

import (
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/netlink"
	"github.com/rxed/rxed/roce"
)

// Netlink implements task.Kernel.
func (s *Service) Netlink(port uint32, request []byte) ([][]byte, error) {
	return netlink.Answer(s, port, request), nil
}

// Resources implements netlink.Host.
func (s *Service) Resources(device int) netlink.Resources {
	s.host.Lock()
	defer s.host.Unlock()
	d := s.host.Devices()[device]
	all := netlink.Resources{CMIDs: s.host.CM.Resources(d)}
	users := map[uint32][]roce.QPN{} // of each SRQ
	// Several contexts may have a handle on one QP.
	for _, q := range d.QPs() {
		progress := q.Progress()
		all.QPs = append(all.QPs, netlink.QP{
			Object: netlink.Object{Number: uint32(q.Number), PID: q.PID()},
			Type:   q.Type, State: q.Attr.State, PD: uint32(q.PD), Peer: q.Attr.DestQP,
			SendPSN: progress.SendPSN, RecvPSN: progress.RecvPSN,
		})
		if r := q.Receiver; r != nil && r.Shared {
			users[r.Number] = append(users[r.Number], q.Number)
		}
	}
	for _, c := range d.Contexts() {
		addResources(&all, c, users)
	}
	return all
}

func addResources(all *netlink.Resources, c *ibcore.Context, srqUsers map[uint32][]roce.QPN) {
	numbered := func(n uint32) netlink.Object { return netlink.Object{Number: n, PID: c.PID} }
	all.Contexts = append(all.Contexts, netlink.Context{Object: numbered(c.Number)})
	for _, o := range c.Objects() {
		switch o := o.(type) {
		case *ibcore.PD:
			all.PDs = append(all.PDs, netlink.PD{
				Object: numbered(uint32(o.Number)), Context: c.Number, Users: o.Users(),
			})
		case *ibcore.CQ:
			all.CQs = append(all.CQs, netlink.CQ{
				Object: numbered(o.Number), Context: c.Number, Entries: o.Shape.Entries() - 1, Users: o.Users(),
			})
		case *ibcore.SRQ:
			// Only an SRQ of an XRC domain has a CQ of its own.
			all.SRQs = append(all.SRQs, netlink.SRQ{
				Object: numbered(o.Number), PD: uint32(o.PD), XRC: o.CQ != nil, QPs: srqUsers[o.Number],
			})
		case *ibcore.MR:
			const tagBits = 8 // a key is an index and a tag
			all.MRs = append(all.MRs, netlink.MR{
				Object: numbered(o.Key() >> tagBits),
				PD:     uint32(o.PD.Number), Key: o.Key(), IOVA: o.Region.IOVA, Length: o.Region.Len,
			})
		}
	}
}

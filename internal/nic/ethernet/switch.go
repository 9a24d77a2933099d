package ethernet

import (
	"net/netip"

	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
)

// A Switch joins the ports of one fabric, and the segment outside. RoCE packets do not
// pass it: the fabric carries those, by their GIDs.
type Switch struct {
	// Uplink, if set, sends a frame to the segment outside. It does not keep the frame.
	Uplink func(frame []byte)
	// Neighbour, if set, returns the MAC address of a card that has an IP address, but no
	// Port and so nobody to answer for it.
	Neighbour func(netip.Addr) (MAC, bool)

	ports []*Port
}

// Plug returns a new port for a card whose QPs run on e.
func (s *Switch) Plug(card *nic.Card, e *transport.Engine) *Port {
	p := &Port{Card: card, engine: e, net: s}
	s.ports = append(s.ports, p)
	return p
}

// Receive takes a frame from the segment outside.
func (s *Switch) Receive(b []byte) {
	if len(b) >= headerLen {
		f := parse(b)
		s.forward(&f, nil)
	}
}

// forward passes on a frame from a port, or from outside if that is nil. The switch
// knows each card's own address. It learns no other, so that no guest can take another's
// frames away; the rest go everywhere, and each port's steering drops what it does not want.
func (s *Switch) forward(f *frame, from *Port) {
	for _, p := range s.ports {
		if f.to() == MAC(p.Card.MAC) {
			if p != from {
				p.receive(f)
			}
			return
		}
	}
	if from != nil && s.Neighbour != nil {
		if answer := s.answerSolicitation(f); answer != nil {
			reply := parse(answer)
			from.receive(&reply)
			return
		}
	}
	for _, p := range s.ports {
		if p != from {
			p.receive(f)
		}
	}
	if from != nil && s.Uplink != nil {
		s.Uplink(f.bytes)
	}
}

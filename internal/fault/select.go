package fault

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/roce"
)

// A selector is a rule's words, resolved. Where a field is zero, all match.
type selector struct {
	device, peer *nic.Card
	peerGID      roce.GID // of a peer that is given by its address
	call         string
	packetOpcode packetTest
	opcodes      []cq.Opcode
}

func newSelector(f *ibcore.Core, r Rule) (s selector, err error) {
	if s.device, err = findDevice(f, r.Device); err != nil {
		return s, err
	}
	if addr, notAddr := netip.ParseAddr(r.Peer); notAddr == nil {
		s.peerGID = roce.GIDFromAddr(addr)
		s.peer = f.CardAt(s.peerGID)
	} else if s.peer, err = findDevice(f, r.Peer); err != nil {
		return s, err
	}
	if r.From.IsValid() {
		owner := f.CardAt(roce.GIDFromAddr(r.From))
		if owner == nil || s.device != nil && owner != s.device {
			return s, unknown("address", r.From.String(), addressesOf(f, s.device))
		}
		s.device = owner
	}
	if r.To.IsValid() && f.Owns(r.To) {
		return s, fmt.Errorf("%s has the address %v already", f.CardAt(roce.GIDFromAddr(r.To)).Name, r.To)
	}
	if r.Kind == GIDChange && s.device == nil && r.QP == 0 {
		s.device = f.Cards()[0] // two cannot take one new address
	}
	verb, _ := verbs.lookup(r.Verb)
	ofPacket, _ := packetOpcodes.lookup(r.Opcode)
	ofRequest, _ := requestOpcodes.lookup(r.Opcode)
	s.call, s.packetOpcode, s.opcodes = verb.value, ofPacket.value, ofRequest.value
	return s, nil
}

func findDevice(f *ibcore.Core, name string) (*nic.Card, error) {
	if name == "" {
		return nil, nil
	}
	var devices vocabulary[*nic.Card]
	for _, d := range f.Cards() {
		devices = append(devices, entry[*nic.Card]{d.Name, d})
	}
	found, err := devices.find("device", name)
	return found.value, err
}

func addressesOf(f *ibcore.Core, only *nic.Card) (all []string) {
	for _, d := range f.Cards() {
		for _, gid := range d.UniqueGIDs() {
			if only == nil || d == only {
				all = append(all, gid.String())
			}
		}
	}
	return all
}

func (r *activeRule) selectsDevice(d *nic.Card) bool {
	return d != nil && (r.device == nil || r.device == d)
}

func (r *activeRule) selectsQP(n roce.QPN) bool { return r.QP == 0 || r.QP == n }

func (r *activeRule) selectsCall(c ibcore.Call) bool {
	return c.Verb == r.call && (r.device == nil || r.device.Name == c.Device) && r.selectsQP(c.QPN)
}

// selectsRequest leaves out receives unless the rule asks for them, and requests
// that could not end with its status on a card.
func (r *activeRule) selectsRequest(d *nic.Card, q *transport.QP, op cq.Opcode) bool {
	return r.selectsDevice(d) && r.selectsQP(q.Number) &&
		(r.opcodes == nil && !op.IsRecv() || slices.Contains(r.opcodes, op)) &&
		(!fromResponder(r.Status) || q.Type.Reliable())
}

// A crossing is a packet and the devices at its ends, which are nil outside the fabric.
type crossing struct {
	*roce.Packet
	from, to *nic.Card
}

func (r *activeRule) selectsPacket(c crossing) bool {
	isMAD := c.DestQP == roce.GSIQPN
	switch {
	case r.packetOpcode != nil && (isMAD || c.Opcode == roce.CNP || !r.packetOpcode(c.Packet)):
		return false
	case r.CM != 0 && (!isMAD || kindOf(c.Payload) != r.CM):
		return false
	case r.QP == 0:
		return r.device == nil || r.device == c.from || r.device == c.to
	}
	return r.selectsDevice(c.to) && c.DestQP == r.QP || r.selectsDevice(c.from) && c.sentBy(r.QP)
}

func kindOf(mad []byte) cm.Kind {
	var m cm.Message
	if m.Decode(mad) != nil {
		return 0
	}
	return m.Kind
}

// sentBy reports whether QP n sent the packet. Only a datagram names its sender.
func (c crossing) sentBy(n roce.QPN) bool {
	if c.Opcode.Service() == roce.UD {
		return c.DETH.SrcQP == n
	}
	q := c.from.QP(n)
	return q != nil && q.Attr.DestQP == c.DestQP && q.Attr.Address.GID == c.Dst
}

// separates reports whether a partition lies between two ends, each with its
// device if it has one here.
func (r *activeRule) separates(a, b *nic.Card, gidOfA, gidOfB roce.GID) bool {
	isPeer := func(d *nic.Card, gid roce.GID) bool {
		return r.Peer == "" || d != nil && d == r.peer || r.peer == nil && gid == r.peerGID
	}
	return a != b && (r.selectsDevice(a) && isPeer(b, gidOfB) || r.selectsDevice(b) && isPeer(a, gidOfA))
}

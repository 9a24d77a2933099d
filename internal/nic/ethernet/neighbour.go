package ethernet

import (
	"bytes"
	"net/netip"
	"slices"
)

// A guest's kernel sends no RoCE packet until it has its peer's MAC address. The cards of
// rxed's own programs have no kernel that would tell it, so the switch answers for them.

// answerSolicitation returns the reply to a frame that asks for such a card, or nil.
func (s *Switch) answerSolicitation(f *frame) []byte {
	switch {
	case f.tagged:
	case f.etherType == typeARP:
		return s.answerARP(f)
	case f.ip != nil && !f.is4() && f.protocol == protocolICMPv6:
		return s.answerND(f)
	}
	return nil
}

func replyTo(f *frame, from MAC, payload ...[]byte) []byte {
	to := f.from()
	b := slices.Concat(to[:], from[:], be.AppendUint16(nil, f.etherType), slices.Concat(payload...))
	return append(b, make([]byte, max(minFrame-len(b), 0))...)
}

// answerARP follows RFC 826.
func (s *Switch) answerARP(f *frame) []byte {
	const (
		format         = "\x00\x01\x08\x00\x06\x04" // Ethernet and IPv4, and the sizes of their addresses
		request, reply = format + "\x00\x01", format + "\x00\x02"
		party          = len(MAC{}) + 4 // the sender, and then the target
	)
	parties, ok := bytes.CutPrefix(f.bytes[headerLen:], []byte(request))
	if !ok || len(parties) < 2*party {
		return nil
	}
	sender, target := parties[:party], parties[party+len(MAC{}):2*party]
	mac, ok := s.Neighbour(netip.AddrFrom4([4]byte(target)))
	if !ok {
		return nil
	}
	return replyTo(f, mac, []byte(reply), mac[:], target, sender)
}

// answerND follows RFC 4861, 4.3 and 4.4.
func (s *Switch) answerND(f *frame) []byte {
	const (
		solicitation       = 135
		targetAt, checksum = 8, 2
		advertisement      = "\x88\x00\x00\x00\x60\x00\x00\x00" // solicited, and overriding
		linkAddressOption  = "\x02\x01"
		header             = "\x60\x00\x00\x00\x00\x20\x3a\xff" // 32 bytes of ICMPv6, with a hop limit of 255
	)
	message := f.ip[f.payloadAt:]
	if len(message) < targetAt+16 || message[0] != solicitation || f.source().IsUnspecified() {
		return nil
	}
	target := message[targetAt:][:16]
	mac, ok := s.Neighbour(netip.AddrFrom16([16]byte(target)))
	if !ok {
		return nil
	}
	reply := parse(replyTo(f, mac,
		[]byte(header), target, f.source().AsSlice(), []byte(advertisement), target, []byte(linkAddressOption), mac[:]))
	answer := reply.ip[ipv6Len:]
	be.PutUint16(answer[checksum:], ^reply.payloadSum(answer))
	return reply.bytes
}

package tap

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

const (
	sendPackets  = 256 // in one system call
	sendSegments = 64  // in one message: the limit of the first kernels with GSO
	maxDatagram  = math.MaxUint16 - ipv6Len - udpLen
)

// A udpSender turns packets into the messages of one sendmmsg. Consecutive packets
// with one route and one size share a message, which the kernel segments. The
// payloads are not copied: each packet is two vectors, its own bytes and its
// corrected ICRC.
type udpSender struct {
	shifts *shiftTable

	socket    *udpSocket
	messages  int
	msgs      [sendPackets]mmsghdr
	envelopes [sendPackets]envelope
	starts    [sendPackets]int // each message's first packet
	vectors   [sendPackets][2]unix.Iovec
	icrcs     [sendPackets][roce.ICRCLen]byte
}

// A gsoMessage is packets that go to the kernel as one, which it cuts into datagrams:
// generic segmentation offload (GSO).
type gsoMessage struct {
	route    roce.Route
	size     int // of each datagram but the last, which may be shorter
	segments int
	bytes    int
}

func newUDPSender() *udpSender {
	s := &udpSender{shifts: shifts()}
	for i := range s.msgs {
		s.envelopes[i].attach(&s.msgs[i])
		s.vectors[i][1].Base = &s.icrcs[i][0]
		s.vectors[i][1].SetLen(roce.ICRCLen)
	}
	return s
}

// send makes one system call, and returns how many of pkts are sent or lost.
func (s *udpSender) send(l *udpLink, pkts [][]byte) (n int, congested bool) {
	n = s.gather(l, pkts[:min(len(pkts), sendPackets)])
	if n == 0 {
		return 1, false
	}
	sent, errno := s.socket.mmsg(unix.SYS_SENDMMSG, s.msgs[:s.messages])
	switch {
	case errno == unix.EAGAIN:
		return 0, true
	case errno == unix.EIO && s.socket.gso: // the interface cannot segment
		s.socket.gso = false
		return 0, false
	case errno != 0: // no route, too big or filtered: the first message is lost
		sent = 1
	}
	if sent < s.messages {
		n = s.starts[sent]
	}
	return n, false
}

// gather builds messages for the longest prefix of pkts that one socket can
// send, and returns its length.
func (s *udpSender) gather(l *udpLink, pkts [][]byte) int {
	s.socket, s.messages = nil, 0
	var t gsoMessage
	var r roce.Route
	n := 0
	for ; n < len(pkts); n++ {
		datagram, err := r.Decode(pkts[n])
		if err != nil || len(datagram) <= roce.ICRCLen || r.Len()+len(datagram) > maxPacket {
			break
		}
		if n == 0 {
			s.socket = l.socketAt(&r.Src)
		}
		if s.socket == nil || s.socket.gid != r.Src {
			break
		}
		if !s.socket.gso || !t.canAppend(&r, len(datagram)) {
			s.finish(&t)
			t = gsoMessage{route: r, size: len(datagram)}
			s.starts[s.messages] = n
		}
		le.PutUint32(s.icrcs[n][:], s.shifts.wireICRC(pkts[n][:r.Len()+len(datagram)], &r, uint16(t.segments)))
		s.vectors[n][0].Base = &datagram[0]
		s.vectors[n][0].SetLen(len(datagram) - roce.ICRCLen)
		t.segments++
		t.bytes += len(datagram)
	}
	s.finish(&t)
	return n
}

func (t *gsoMessage) canAppend(r *roce.Route, size int) bool {
	return size <= t.size && t.bytes == t.segments*t.size &&
		t.segments < sendSegments && t.bytes+size <= maxDatagram &&
		r.Dst == t.route.Dst && !r.Dst.IsMulticast() &&
		r.TrafficClass == t.route.TrafficClass && r.HopLimit == t.route.HopLimit && r.FlowLabel == t.route.FlowLabel
}

// finish writes the header and the control data of a message.
func (s *udpSender) finish(t *gsoMessage) {
	if t.segments == 0 {
		return
	}
	m, e, r := &s.msgs[s.messages], &s.envelopes[s.messages], &t.route
	m.Iov = &s.vectors[s.starts[s.messages]][0]
	m.SetIovlen(2 * t.segments)
	s.messages++

	controls := 0
	control := func(level, name int32, size int) []byte {
		c := &e.control[controls]
		controls++
		c.Level, c.Type = level, name
		c.SetLen(unix.CmsgLen(size))
		return c.data[:size]
	}
	native := binary.NativeEndian
	hops := uint32(max(r.HopLimit, 1)) // a socket refuses 0
	if r.Dst.Is4() {
		*e.name4() = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: [4]byte(r.Dst[12:])}
		m.Namelen = unix.SizeofSockaddrInet4
		native.PutUint32(control(unix.IPPROTO_IP, unix.IP_TOS, 4), uint32(r.TrafficClass))
		native.PutUint32(control(unix.IPPROTO_IP, unix.IP_TTL, 4), hops)
	} else {
		e.name = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: r.Dst, Scope_id: uint32(s.socket.ifindex)}
		m.Namelen = unix.SizeofSockaddrInet6
		native.PutUint32(control(unix.IPPROTO_IPV6, unix.IPV6_TCLASS, 4), uint32(r.TrafficClass))
		native.PutUint32(control(unix.IPPROTO_IPV6, unix.IPV6_HOPLIMIT, 4), hops)
		be.PutUint32(control(unix.IPPROTO_IPV6, ipv6FlowInfo, 4), r.FlowLabel)
	}
	be.PutUint16(e.port(), roce.Port)
	if t.segments > 1 {
		native.PutUint16(control(unix.IPPROTO_UDP, unix.UDP_SEGMENT, 2), uint16(t.size))
	}
	m.SetControllen(controls * sizeofControlMessage)
}

package tap

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

const (
	recvMessages = 32  // in one Recv
	recvSegments = 128 // the most datagrams that Linux joins into one message
	headroom     = ipv6Len + udpLen
)

// A udpReceiver turns the messages of recvmmsg back into IP packets.
type udpReceiver struct {
	shifts *shiftTable

	used      int // messages lent out since reset
	msgs      [recvMessages]mmsghdr
	envelopes [recvMessages]envelope
	vectors   [recvMessages]unix.Iovec
	buffers   *[recvMessages]recvBuffer
}

// A recvBuffer takes a message at headroom, and has space to put headers in
// front of each of its datagrams.
type recvBuffer [recvSegments*headroom + math.MaxUint16 + 1]byte

func newUDPReceiver() *udpReceiver {
	r := &udpReceiver{shifts: shifts(), used: recvMessages, buffers: new([recvMessages]recvBuffer)}
	for i := range r.msgs {
		r.vectors[i].Base = &r.buffers[i][headroom]
		r.vectors[i].SetLen(math.MaxUint16)
		r.msgs[i].Iov = &r.vectors[i]
		r.msgs[i].SetIovlen(1)
		r.envelopes[i].attach(&r.msgs[i])
	}
	return r
}

// reset takes back the buffers, and restores the sizes that the kernel overwrote.
func (r *udpReceiver) reset() {
	for i := range r.used {
		r.msgs[i].Namelen = unix.SizeofSockaddrInet6
		r.msgs[i].SetControllen(len(r.envelopes[i].control) * sizeofControlMessage)
	}
	r.used = 0
}

// receive appends the packets of up to limit messages from s.
func (r *udpReceiver) receive(l *udpLink, s *udpSocket, pkts [][]byte, limit int) [][]byte {
	n, errno := s.mmsg(unix.SYS_RECVMMSG, r.msgs[r.used:r.used+limit])
	if errno != 0 {
		return pkts
	}
	for i := r.used; i < r.used+n; i++ {
		route, size := r.envelopes[i].parse(&r.msgs[i], s.gid)
		// Multicast loops back for the sake of this host's other links.
		if s.gid.IsMulticast() && l.socketAt(&route.Src) != nil {
			continue
		}
		start := len(pkts)
		pkts = r.buffers[i].split(pkts, &route, int(r.msgs[i].received), size)
		if s.gid.Is4() {
			r.restoreIDs(pkts[start:], &route)
		}
	}
	r.used += n
	return pkts
}

// parse returns the route of a message for dst, and the size of its datagrams.
func (e *envelope) parse(m *mmsghdr, dst roce.GID) (r roce.Route, size int) {
	r = roce.Route{Src: e.name.Addr, Dst: dst, SrcPort: be.Uint16(e.port())}
	if dst.Is4() {
		r.Src = dst
		copy(r.Src[12:], e.name4().Addr[:])
	}
	size = int(m.received)
	for i := range int(m.Controllen) / sizeofControlMessage {
		c := &e.control[i]
		value := binary.NativeEndian.Uint32(c.data[:])
		switch [2]int32{c.Level, c.Type} {
		case [2]int32{unix.IPPROTO_IP, unix.IP_TOS}:
			r.TrafficClass = c.data[0]
		case [2]int32{unix.IPPROTO_IP, unix.IP_TTL}, [2]int32{unix.IPPROTO_IPV6, unix.IPV6_HOPLIMIT}:
			r.HopLimit = uint8(value)
		case [2]int32{unix.IPPROTO_IPV6, ipv6FlowInfo}:
			info := be.Uint32(c.data[:])
			r.TrafficClass, r.FlowLabel = uint8(info>>20), info&roce.MaxFlowLabel
		case [2]int32{unix.IPPROTO_UDP, unix.UDP_GRO}:
			size = int(value)
		}
	}
	return r, size
}

// split moves the datagrams of a message apart, gives each its headers, and
// appends them to pkts. The first does not move.
func (b *recvBuffer) split(pkts [][]byte, r *roce.Route, total, size int) [][]byte {
	count := 1
	if size < total {
		count = min((total+size-1)/size, recvSegments)
	}
	first := len(pkts)
	for range count {
		pkts = append(pkts, nil)
	}
	headers := r.Len()
	for i := count - 1; i >= 0; i-- {
		from, n := headroom+i*size, min(size, total-i*size)
		to := from + i*headers
		if i > 0 {
			copy(b[to:to+n], b[from:])
		}
		pkts[first+i] = r.Append(b[to-headers:to-headers:to+n], n)[:headers+n]
	}
	return pkts
}

// restoreIDs gives the IPv4 packets of one message the IDs that fit their
// ICRCs. One that no ID fits is left to fail the receiver's check.
func (r *udpReceiver) restoreIDs(pkts [][]byte, route *roce.Route) {
	set := func(pkt []byte, id uint16) {
		route.ID = id
		if id != 0 {
			route.Append(pkt[:0], len(pkt)-route.Len())
		}
	}
	// A segmented send has consecutive IDs, which saves reading the payloads
	// between its ends.
	if last := len(pkts) - 1; last > 1 {
		from, ok := r.shifts.findID(pkts[0])
		if to, ok2 := r.shifts.findID(pkts[last]); ok && ok2 && to-from == uint16(last) {
			for i, pkt := range pkts {
				set(pkt, from+uint16(i))
			}
			return
		}
	}
	for _, pkt := range pkts {
		id, _ := r.shifts.findID(pkt)
		set(pkt, id)
	}
}

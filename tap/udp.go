package tap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

// windowAt keeps a burst within the 1,000-packet queues that Linux puts in
// front of a socket or behind a TAP interface.
func windowAt(mtu int) int {
	const packets = 960
	return packets * max(roce.MTUAtMost(mtu-roce.MaxOverhead), roce.MTU1024).Bytes()
}

// ListenUDP returns a link that sends and receives on UDP port 4791 of the
// given addresses, which must be this host's. It needs no privilege. Packets
// from any other source address are lost.
//
// The kernel writes the IP and UDP headers, and the link corrects each ICRC to
// suit. It cannot see the ID of an IPv4 packet that arrives, and takes the one
// that fits the ICRC, which leaves a 16-bit check.
func ListenUDP(addrs ...netip.Addr) (Link, error) {
	if len(addrs) == 0 {
		return nil, fmt.Errorf("a UDP link needs an address: %w", syscall.EINVAL)
	}
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create epoll instance: %w", err)
	}
	l := &udpLink{
		info:    Info{MTU: maxPacket, Window: windowAt(maxPacket), FD: poller},
		groups:  groups{},
		sockets: map[int32]*udpSocket{},
		out:     newUDPSender(),
		in:      newUDPReceiver(),
	}
	for _, addr := range addrs {
		if err := l.listen(addr.Unmap()); err != nil {
			err = fmt.Errorf("listen on UDP %v: %w", netip.AddrPortFrom(addr, roce.Port), err)
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

type udpLink struct {
	info    Info
	own     []*udpSocket         // one for each address; never changes
	sockets map[int32]*udpSocket // those and the groups', by descriptor; nil after Close
	groups  groups
	out     *udpSender
	in      *udpReceiver
}

func (l *udpLink) listen(addr netip.Addr) error {
	if err := checkUnicast(addr); err != nil {
		return err
	}
	ifi, err := interfaceOf(addr)
	if err != nil {
		return err
	}
	s, err := l.open(addr, ifi.Index)
	if err != nil {
		return err
	}
	l.own = append(l.own, s)

	// The peer's buffer is taken to be like ours. Linux charges a datagram up
	// to 2.25 times its size, and may be slow to free a quarter of the buffer.
	buffer, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	l.info.Window = min(l.info.Window, windowAt(ifi.MTU), buffer/4)
	l.info.MTU = min(l.info.MTU, ifi.MTU)
	return err
}

func (l *udpLink) open(addr netip.Addr, ifindex int) (*udpSocket, error) {
	s, err := openUDPSocket(addr, ifindex)
	if err != nil {
		return nil, err
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(s.fd)}
	if err := unix.EpollCtl(l.info.FD, unix.EPOLL_CTL_ADD, s.fd, &event); err != nil {
		return nil, errors.Join(err, unix.Close(s.fd))
	}
	l.sockets[event.Fd] = s
	return s, nil
}

// socketAt returns the socket of one of the link's own addresses, or nil.
func (l *udpLink) socketAt(gid *roce.GID) *udpSocket {
	for _, s := range l.own {
		if s.gid == *gid {
			return s
		}
	}
	return nil
}

// socketFor returns the first socket of dst's family, or nil.
func (l *udpLink) socketFor(dst netip.Addr) *udpSocket {
	if i := slices.IndexFunc(l.own, func(s *udpSocket) bool { return s.gid.Is4() == dst.Is4() }); i >= 0 {
		return l.own[i]
	}
	return nil
}

func (l *udpLink) Send(pkts [][]byte) int {
	if l.sockets == nil {
		return len(pkts)
	}
	sent := 0
	for sent < len(pkts) {
		n, congested := l.out.send(l, pkts[sent:])
		sent += n
		if congested {
			break
		}
	}
	return sent
}

func (l *udpLink) Recv(pkts [][]byte) [][]byte {
	l.in.reset()
	switch len(l.sockets) {
	case 0:
		return pkts
	case 1:
		return l.in.receive(l, l.own[0], pkts, recvMessages)
	}
	// Each ready socket gets a share, and epoll takes them in turn.
	var events [recvMessages]unix.EpollEvent
	n, _ := unix.EpollWait(l.info.FD, events[:], 0)
	for _, e := range events[:max(n, 0)] {
		pkts = l.in.receive(l, l.sockets[e.Fd], pkts, recvMessages/n)
	}
	return pkts
}

// Resolve asks only for a route. Neighbours are the kernel's business.
func (l *udpLink) Resolve(_ context.Context, dst netip.Addr) error {
	s := l.socketFor(dst)
	if s == nil {
		return errOtherVersion(dst, l.own[0].gid)
	}
	if dst.IsMulticast() {
		return nil
	}
	return s.route(dst)
}

func (l *udpLink) Join(group netip.Addr) error {
	if l.sockets == nil {
		return net.ErrClosed
	}
	return l.groups.join(group, func() error {
		own := l.socketFor(group)
		if own == nil {
			return nil // nothing can arrive, but the group may have local members
		}
		_, err := l.open(group, own.ifindex)
		return err
	})
}

func (l *udpLink) Leave(group netip.Addr) {
	if !l.groups.leave(group) {
		return
	}
	for fd, s := range l.sockets {
		if s.gid == roce.GIDFromAddr(group) {
			// A child between fork and exec may hold the socket, and so keep it in the set.
			_ = unix.EpollCtl(l.info.FD, unix.EPOLL_CTL_DEL, s.fd, nil)
			_ = unix.Close(s.fd)
			delete(l.sockets, fd)
		}
	}
}

func (l *udpLink) Info() Info { return l.info }

func (l *udpLink) Close() error {
	if l.sockets == nil {
		return nil
	}
	err := unix.Close(l.info.FD)
	for _, s := range l.sockets {
		err = errors.Join(err, unix.Close(s.fd))
	}
	l.sockets = nil
	return err
}

package tap

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

const (
	socketBuffer = 4 << 20 // asked for; net.core.rmem_max and wmem_max cap it
	ipv6FlowInfo = 11      // IPV6_FLOWINFO of <linux/in6.h>
)

// A udpSocket is bound to port 4791 of one address or group. It stays
// unconnected and never fragments, because only then is Linux's IPv4 ID known:
// 0 for a datagram, and 0, 1, 2... for the segments of one.
type udpSocket struct {
	fd      int
	gid     roce.GID
	ifindex int
	gso     bool // the kernel cuts one send into equal datagrams
}

type option struct{ level, name, value int }

var (
	options4 = []option{
		{unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO},
		{unix.IPPROTO_IP, unix.IP_RECVTOS, 1},
		{unix.IPPROTO_IP, unix.IP_RECVTTL, 1},
		{unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0},
	}
	options6 = []option{
		{unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO},
		{unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT, 1},
		{unix.IPPROTO_IPV6, ipv6FlowInfo, 1}, // brings the traffic class too
		{unix.IPPROTO_IPV6, unix.IPV6_AUTOFLOWLABEL, 0},
		{unix.IPPROTO_UDP, unix.UDP_NO_CHECK6_RX, 1}, // RoCEv2 peers send no checksum
	}
)

func openUDPSocket(addr netip.Addr, ifindex int) (*udpSocket, error) {
	fd, err := newSocket(addr)
	if err != nil {
		return nil, err
	}
	s := &udpSocket{fd: fd, gid: roce.GIDFromAddr(addr), ifindex: ifindex}
	if err := s.setUp(addr); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return s, nil
}

func newSocket(addr netip.Addr) (int, error) {
	family := unix.AF_INET6
	if addr.Is4() {
		family = unix.AF_INET
	}
	return unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

func (s *udpSocket) setUp(addr netip.Addr) error {
	options := []option{
		{unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer},
		{unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer},
	}
	if addr.Is4() {
		options = append(options, options4...)
	} else {
		options = append(options, options6...)
	}
	if addr.IsMulticast() {
		options = append(options, option{unix.SOL_SOCKET, unix.SO_REUSEADDR, 1})
	}
	for _, o := range options {
		if err := s.set(o); err != nil {
			return fmt.Errorf("set socket option %d at level %d: %w", o.name, o.level, err)
		}
	}
	// The offloads are optional.
	s.gso = s.set(option{unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0}) == nil
	_ = s.set(option{unix.IPPROTO_UDP, unix.UDP_GRO, 1})

	if err := unix.Bind(s.fd, s.sockaddr(addr, roce.Port)); err != nil {
		return err
	}
	return s.setUpMulticast(addr)
}

// setUpMulticast makes a group's socket join it, and any other socket send
// multicast on its own interface.
func (s *udpSocket) setUpMulticast(addr netip.Addr) error {
	switch {
	case addr.Is4() && addr.IsMulticast():
		return unix.SetsockoptIPMreqn(s.fd, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP,
			&unix.IPMreqn{Multiaddr: addr.As4(), Ifindex: int32(s.ifindex)})
	case addr.IsMulticast():
		return unix.SetsockoptIPv6Mreq(s.fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP,
			&unix.IPv6Mreq{Multiaddr: addr.As16(), Interface: uint32(s.ifindex)})
	case addr.Is4():
		netdev := &unix.IPMreqn{Ifindex: int32(s.ifindex)}
		return unix.SetsockoptIPMreqn(s.fd, unix.IPPROTO_IP, unix.IP_MULTICAST_IF, netdev)
	}
	return s.set(option{unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_IF, s.ifindex})
}

func (s *udpSocket) set(o option) error { return unix.SetsockoptInt(s.fd, o.level, o.name, o.value) }

func (s *udpSocket) sockaddr(addr netip.Addr, port int) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: port}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: port, ZoneId: uint32(s.ifindex)}
}

// route checks that the kernel has a route from s to dst. It sends nothing.
func (s *udpSocket) route(dst netip.Addr) error {
	fd, err := newSocket(dst)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if err = unix.Bind(fd, s.sockaddr(s.gid.Addr(), 0)); err == nil {
		err = unix.Connect(fd, s.sockaddr(dst, roce.Port))
	}
	if errors.Is(err, syscall.EINVAL) { // a loopback source and a distant destination
		err = syscall.ENETUNREACH
	}
	if err != nil {
		return fmt.Errorf("no route from %v to %v: %w", s.gid, dst, err)
	}
	return nil
}

// interfaceOf finds the interface that has addr.
func interfaceOf(addr netip.Addr) (*net.Interface, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	ip := net.IP(addr.AsSlice())
	for _, ifi := range interfaces {
		if zone := addr.Zone(); zone != "" && zone != ifi.Name && zone != strconv.Itoa(ifi.Index) {
			continue
		}
		addrs, err := ifi.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addrs {
			// A loopback interface has every address of its IPv4 networks.
			wholeNet := addr.Is4() && ifi.Flags&net.FlagLoopback != 0
			if n, ok := a.(*net.IPNet); ok && (n.IP.Equal(ip) || wholeNet && n.Contains(ip)) {
				return &ifi, nil
			}
		}
	}
	return nil, fmt.Errorf("no interface of this host has that address: %w", syscall.EADDRNOTAVAIL)
}

// mmsghdr is struct mmsghdr of <sys/socket.h>.
type mmsghdr struct {
	unix.Msghdr
	received uint32
}

// An envelope is what a message header points to, apart from the data.
type envelope struct {
	control [4]controlMessage
	name    unix.RawSockaddrInet6 // or a RawSockaddrInet4
}

// A controlMessage is a struct cmsghdr with its data, which for every option
// in use fits in one unit of alignment.
type controlMessage struct {
	unix.Cmsghdr
	data [unix.SizeofPtr]byte
}

const sizeofControlMessage = int(unsafe.Sizeof(controlMessage{}))

func (e *envelope) attach(m *mmsghdr) {
	m.Name = (*byte)(unsafe.Pointer(&e.name))
	m.Control = (*byte)(unsafe.Pointer(&e.control))
}

func (e *envelope) name4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(&e.name))
}

// port is in network order, and at one place in both families.
func (e *envelope) port() []byte { return (*[2]byte)(unsafe.Pointer(&e.name.Port))[:] }

// mmsg calls sendmmsg or recvmmsg. The socket never blocks, so Go's scheduler
// need not be told.
func (s *udpSocket) mmsg(call uintptr, msgs []mmsghdr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(s.fd), uintptr(unsafe.Pointer(&msgs[0])), uintptr(len(msgs)), 0, 0, 0)
	return int(n), errno
}

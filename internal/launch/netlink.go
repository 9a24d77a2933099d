package launch

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// A program that asks for an RDMA netlink socket gets one of NETLINK_USERSOCK, the
// family whose messages go between processes. Its options, poll and receiving
// then need no trap. We take the requests that it addresses to the kernel, and send
// the replies from a socket of our own.
//
// Nothing is kept of such a socket: its port ID is its inode's number, and its
// sticky bit tells it from the program's other files.
const netlinkMark = unix.S_IFSOCK | unix.S_ISVTX

// maxNetlinkRequest is far above any that makes sense.
const maxNetlinkRequest = 16 << 10

// A netlinkSender is our own socket.
type netlinkSender struct {
	open sync.Once
	fd   int
	port uint32
	err  error

	// behind holds the port IDs of sockets that have yet to read a long reply.
	behind sync.Map
}

func newUserSocket(flags int) (int, error) {
	return unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|flags, unix.NETLINK_USERSOCK)
}

// ready opens the socket on first use.
func (n *netlinkSender) ready() error {
	n.open.Do(func() { n.err = n.start() })
	return n.err
}

func (n *netlinkSender) start() (err error) {
	if n.fd, err = newUserSocket(0); err != nil {
		return err
	}
	if err := unix.Bind(n.fd, &unix.SockaddrNetlink{}); err != nil {
		return err
	}
	name, err := unix.Getsockname(n.fd)
	if err != nil {
		return err
	}
	n.port = name.(*unix.SockaddrNetlink).Pid
	// A connected socket takes messages only from its peer, so this one takes none.
	return n.connect(n.fd)
}

// connect makes an address for each call, since package unix writes to it.
func (n *netlinkSender) connect(fd int) error {
	return unix.Connect(fd, &unix.SockaddrNetlink{Pid: n.port})
}

// newSocket returns a socket for a program, to which only we can send.
func (n *netlinkSender) newSocket(flags int) (int, error) {
	if err := n.ready(); err != nil {
		return 0, err
	}
	for {
		fd, err := newUserSocket(flags)
		if err != nil {
			return 0, err
		}
		if err = n.prepare(fd); err == nil {
			return fd, nil
		}
		unix.Close(fd)
		if !errors.Is(err, unix.EADDRINUSE) {
			return 0, err
		}
	}
}

func (n *netlinkSender) prepare(fd int) error {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Pid: uint32(st.Ino)}); err != nil {
		return err
	}
	return errors.Join(n.connect(fd), unix.Fchmod(fd, st.Mode|netlinkMark))
}

// deliver sends at once as much as the socket takes, as Linux does, and the rest as the program reads.
func (n *netlinkSender) deliver(port uint32, datagrams [][]byte) {
	rest, err := n.send(port, datagrams, unix.MSG_DONTWAIT)
	if errors.Is(err, unix.EAGAIN) {
		n.behind.Store(port, true)
		go func() {
			// Once the program has the last datagram, it may ask again.
			_, _ = n.send(port, rest[:len(rest)-1], 0) // these fail if it has closed the socket
			n.behind.Delete(port)
			_, _ = n.send(port, rest[len(rest)-1:], 0)
		}()
	}
}

func (n *netlinkSender) send(port uint32, datagrams [][]byte, flags int) (rest [][]byte, err error) {
	if err := n.ready(); err != nil {
		return datagrams, err
	}
	for len(datagrams) > 0 {
		err := unix.Sendto(n.fd, datagrams[0], flags, &unix.SockaddrNetlink{Pid: port})
		if err == nil {
			datagrams = datagrams[1:]
		} else if !errors.Is(err, unix.EINTR) {
			return datagrams, err
		}
	}
	return nil, nil
}

// netlinkSocket serves the call with which libibverbs starts its search for devices.
// If it fails, the library looks in sysfs.
func (s *supervisor) netlinkSocket(c *call) reply {
	s.checkProgram(c)
	flags := c.intArg(1) & (unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK)
	if kind := c.intArg(1) &^ flags; kind != unix.SOCK_RAW && kind != unix.SOCK_DGRAM {
		return fail(unix.ESOCKTNOSUPPORT)
	}
	if !s.guard(c) {
		return restart
	}
	fd, err := s.netlink.newSocket(flags)
	if err != nil {
		return fail(err)
	}
	defer unix.Close(fd)
	return s.installReserved(c, s.reserved.Netlink, fd, flags)
}

// netlinkPort returns the port ID of the call's first argument, if that is one of our sockets.
func (c *call) netlinkPort() (port uint32, ok bool) {
	st, err := c.statDescriptor()
	return uint32(st.Ino), err == nil && st.Mode&(unix.S_IFMT|unix.S_ISVTX) == netlinkMark
}

// netlinkBind has nothing to do. The libraries ask for the port ID afterwards.
func (s *supervisor) netlinkBind(c *call) reply {
	if _, ok := c.netlinkPort(); !ok {
		return proceed
	}
	return succeed(0)
}

// netlinkSend serves a call that sends the ranges which buffers finds in its arguments.
func netlinkSend(buffers func(*call) ([]buffer, error)) func(*supervisor, *call) reply {
	return func(s *supervisor, c *call) reply {
		port, ok := c.netlinkPort()
		if !ok {
			return proceed
		}
		if !s.guard(c) {
			return restart
		}
		ranges, err := buffers(c)
		if err != nil {
			return fail(err)
		}
		request, err := c.gather(ranges, maxNetlinkRequest)
		if err != nil {
			return fail(err)
		}
		if _, behind := s.netlink.behind.Load(port); behind {
			return fail(unix.ENOBUFS)
		}
		replies, err := s.kernel.Netlink(port, request)
		if err != nil {
			return fail(unix.ECONNREFUSED) // the daemon has gone, or is too old
		}
		s.netlink.deliver(port, replies)
		return succeed(len(request))
	}
}

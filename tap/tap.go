package tap

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	resolveTimeout = 3 * time.Second

	// One Recv reads this many frames, or fewer if they fill recvBytes.
	recvFrames = 64
	recvBytes  = 256 << 10
	maxFrame   = ethernetLen + math.MaxUint16
)

// OpenTAP returns a link that is a host of its own, with the given addresses,
// on the Ethernet segment behind a TAP interface. It attaches to the interface,
// which takes no privilege if the user owns it, or else creates it for as long
// as the link is open.
//
// The host has a MAC address that follows from its first IP address. It speaks
// ARP, IPv6 neighbour discovery, IGMP and MLD, and answers pings, all from
// within Recv: keep calling that whenever Info().FD is readable.
func OpenTAP(name string, addrs ...netip.Prefix) (Link, error) {
	if len(addrs) == 0 {
		return nil, fmt.Errorf("a TAP link needs an address: %w", syscall.EINVAL)
	}
	for _, p := range addrs {
		if err := checkUnicast(p.Addr()); err != nil {
			return nil, err
		}
		if p.Addr().Is4In6() {
			return nil, fmt.Errorf("%v must be written as IPv4: %w", p, syscall.EINVAL)
		}
	}
	fd, ifi, err := openInterface(name)
	if err != nil {
		return nil, fmt.Errorf("TAP interface %q: %w", name, err)
	}
	l := &tapLink{
		name:   ifi.Name,
		info:   Info{MTU: ifi.MTU, Window: windowAt(ifi.MTU), FD: fd},
		frames: make([]byte, recvBytes+maxFrame),
		closed: make(chan struct{}),
	}
	l.host = newHost(addrs, l.write)
	l.host.announce()
	return l, nil
}

type tapLink struct {
	name   string
	info   Info
	frames []byte
	closed chan struct{}
	others *stations // nil unless it is a bridge too

	mu   sync.Mutex // keeps Resolve out of the other methods' way
	host *host      // nil after Close
}

func (l *tapLink) write(frame []byte) bool {
	_, err := unix.Write(l.info.FD, frame)
	return !errors.Is(err, syscall.EAGAIN)
}

func (l *tapLink) Send(pkts [][]byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for i, p := range pkts {
		if l.host != nil && len(p) <= l.info.MTU && !l.host.send(now, p) {
			return i
		}
	}
	return len(pkts)
}

func (l *tapLink) Recv(pkts [][]byte) [][]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, used := time.Now(), 0
	for i := 0; l.host != nil && i < recvFrames && used <= recvBytes; i++ {
		n, err := unix.Read(l.info.FD, l.frames[used:])
		if errors.Is(err, syscall.EBADFD) {
			l.detach()
		}
		if err != nil {
			break
		}
		if p := l.receive(now, l.frames[used:used+n]); p != nil {
			pkts = append(pkts, p)
			used += n
		}
	}
	return pkts
}

// detach deals with the deletion of the interface, after which its descriptor
// would poll as ready for ever. An idle one takes its place.
func (l *tapLink) detach() {
	if idle, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
		_ = unix.Dup3(idle, l.info.FD, unix.O_CLOEXEC)
		_ = unix.Close(idle)
		l.host.write = func([]byte) bool { return true }
	}
}

func (l *tapLink) Resolve(ctx context.Context, dst netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	retry := time.NewTicker(solicitInterval)
	defer retry.Stop()
	for {
		answered, err := l.solicit(dst.WithZone(""))
		if answered == nil {
			return err
		}
		select {
		case <-answered:
			return nil
		case <-retry.C:
		case <-l.closed:
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return fmt.Errorf("resolve %v: %w", dst, syscall.ECANCELED)
			}
			return fmt.Errorf("no neighbour on %s answers for %v%s: %w", l.name, dst, l.hint(dst), syscall.ETIMEDOUT)
		}
	}
}

func (l *tapLink) solicit(dst netip.Addr) (answered <-chan struct{}, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.host == nil {
		return nil, fmt.Errorf("the link on %s is closed: %w", l.name, syscall.ENETDOWN)
	}
	return l.host.resolve(time.Now(), dst)
}

// hint gives the likely cause of a neighbour's silence, if one is known.
func (l *tapLink) hint(dst netip.Addr) string {
	if ifi, err := net.InterfaceByName(l.name); err != nil || ifi.Flags&net.FlagUp == 0 {
		return " (the interface is down)"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.host != nil && !slices.ContainsFunc(l.host.addrs, func(p netip.Prefix) bool { return p.Contains(dst) }) {
		return fmt.Sprintf(" (it is outside %v, and the link has no gateway)", l.host.addrs[0].Masked())
	}
	return ""
}

func (l *tapLink) Join(group netip.Addr) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.host == nil {
		return net.ErrClosed
	}
	return l.host.join(group)
}

func (l *tapLink) Leave(group netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.host != nil {
		l.host.leave(group)
	}
}

func (l *tapLink) Info() Info { return l.info }

func (l *tapLink) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.host == nil {
		return nil
	}
	l.host = nil
	close(l.closed)
	return unix.Close(l.info.FD)
}

package tap

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

const insideEnv = "RXED_TEST_IN_NETNS"

// isolated runs the calling test again in a network namespace of its own. It
// returns true in there, and false outside once that run has passed.
func isolated(t *testing.T) bool {
	if os.Getenv(insideEnv) != "" {
		ip(t, "link set lo up")
		return true
	}
	t.Parallel()
	unshare := func(command ...string) *exec.Cmd {
		flags := []string{"--net"}
		if os.Geteuid() != 0 {
			flags = append(flags, "--map-root-user")
		}
		return exec.CommandContext(t.Context(), "unshare", append(flags, command...)...)
	}
	// Under qemu-user it is the second half that fails.
	probe := unshare("sh", "-c", `ip tuntap add probe mode tap && "$0" -test.run='^$'`, os.Args[0])
	if out, err := probe.CombinedOutput(); err != nil {
		t.Skipf("cannot run with a TAP interface in a network namespace: %v: %s", err, out)
	}
	cmd := unshare(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), insideEnv+"=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return false
}

func ip(t *testing.T, commands ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// pumped is a link whose Recv a goroutine keeps calling, as a fabric would.
type pumped struct {
	Link
	arrived chan []byte
	ready   int // an eventfd
}

func openPumped(t *testing.T, name string, addrs ...string) *pumped {
	t.Helper()
	var prefixes []netip.Prefix
	for _, a := range addrs {
		prefixes = append(prefixes, netip.MustParsePrefix(a))
	}
	l, err := OpenTAP(name, prefixes...)
	require.NoError(t, err)
	ready, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	require.NoError(t, err)
	p := &pumped{l, make(chan []byte, 4096), ready}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for t.Context().Err() == nil {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(l.Info().FD), Events: unix.POLLIN}}, 20)
			for _, pkt := range l.Recv(nil) {
				p.arrived <- bytes.Clone(pkt)
				_, _ = unix.Write(ready, []byte{0, 0, 0, 1, 0, 0, 0, 0})
			}
		}
	}()
	t.Cleanup(func() { <-done; assert.NoError(t, l.Close()); assert.NoError(t, unix.Close(ready)) })
	return p
}

func (p *pumped) Info() Info { return Info{FD: p.ready} }

func (p *pumped) Recv(pkts [][]byte) [][]byte {
	_, _ = unix.Read(p.ready, make([]byte, 8))
	for len(p.arrived) > 0 {
		pkts = append(pkts, <-p.arrived)
	}
	return pkts
}

var here6, there6, group6 = addr("2001:db8::1"), addr("2001:db8::2"), addr("ff0e::4791")

// besideLinux puts a TAP link, "there", on a segment with this kernel, "here".
func besideLinux(t *testing.T) *pumped {
	l := openPumped(t, "tap0", "192.0.2.2/24", "2001:db8::2/64", "fe80::2/64")
	ip(t, "addr add 192.0.2.1/24 dev tap0", "addr add 2001:db8::1/64 dev tap0 nodad")
	waitUntil(t, func() bool { return strings.Contains(ip(t, "maddr show dev tap0"), "ff02::1:ff00:1") })
	return l
}

func waitUntil(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 20*time.Second, 10*time.Millisecond)
}

// The TAP link sees the headers that Linux really writes for the UDP link, so
// this judges the corrected ICRCs with all 32 bits.
func TestUDPAndTAPLinksAgreeThroughLinux(t *testing.T) {
	if !isolated(t) {
		return
	}
	tap := besideLinux(t)
	udp := listen(t, here, here6)
	assert.Equal(t, 1500, udp.Info().MTU)
	for _, pair := range [][2]netip.Addr{{here, there}, {here6, there6}} {
		require.NoError(t, tap.Resolve(t.Context(), pair[0]))
		exchange(t, tap, udp, pair[1], pair[0])
		exchange(t, udp, tap, pair[0], pair[1])
	}

	sent := packet(there, here, 1, 64)
	sent.ID = 0x718c
	tap.Send([][]byte{sent.Append(nil)})
	assert.Equal(t, sent.Append(nil), await(t, udp, 1)[0], "the ID is recovered")
}

func TestTAPHoldsPacketsForAnUnknownNeighbour(t *testing.T) {
	if !isolated(t) {
		return
	}
	tap, udp := besideLinux(t), listen(t, here, here6)
	pkts := append(burst(there, here, 3, 8), burst(there6, here6, 3, 8)...)
	require.Equal(t, 6, tap.Send(pkts))
	assert.ElementsMatch(t, pkts, await(t, udp, 6))
}

func TestTAPAnswersPings(t *testing.T) {
	if !isolated(t) {
		return
	}
	besideLinux(t)
	for _, c := range []struct {
		network        string
		from, to       netip.Addr
		request, reply icmp.Type
	}{
		{"ip4:icmp", here, there, ipv4.ICMPTypeEcho, ipv4.ICMPTypeEchoReply},
		{"ip6:ipv6-icmp", here6, there6, ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply},
	} {
		conn, err := icmp.ListenPacket(c.network, c.from.String())
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
		echo := &icmp.Echo{ID: 7, Seq: 9, Data: []byte("an odd length")}
		b, err := (&icmp.Message{Type: c.request, Body: echo}).Marshal(nil)
		require.NoError(t, err)
		_, err = conn.WriteTo(b, &net.IPAddr{IP: c.to.AsSlice()})
		require.NoError(t, err)
		for answered := false; !answered; {
			b := make([]byte, 1500)
			n, _, err := conn.ReadFrom(b)
			require.NoError(t, err)
			m, err := icmp.ParseMessage(c.reply.Protocol(), b[:n])
			require.NoError(t, err)
			answered = m.Type == c.reply
			if answered {
				assert.Equal(t, echo, m.Body)
			}
		}
		require.NoError(t, conn.Close())
	}
}

func TestTAPResolveFailures(t *testing.T) {
	if !isolated(t) {
		return
	}
	l := openPumped(t, "tap0", "192.0.2.2/24")
	soon := func(a netip.Addr) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		return l.Resolve(ctx, a)
	}
	assert.ErrorIs(t, l.Resolve(t.Context(), here), syscall.ETIMEDOUT)
	assert.ErrorIs(t, soon(here6), syscall.ENETUNREACH)
	assert.ErrorContains(t, soon(addr("198.51.100.1")), "outside 192.0.2.0/24")

	ip(t, "link del tap0")
	assert.ErrorContains(t, soon(here), "down")
	waitUntil(t, func() bool {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(l.Link.Info().FD), Events: unix.POLLIN}}, 0)
		return n == 0 && err == nil
	})
}

func TestTAPAttachesToAnExistingInterface(t *testing.T) {
	if !isolated(t) {
		return
	}
	ip(t, "tuntap add tap0 mode tap", "link set tap0 mtu 4200 up")
	prefix := netip.MustParsePrefix("192.0.2.2/24")
	l, err := OpenTAP("tap0", prefix)
	require.NoError(t, err)
	assert.Equal(t, 4200, l.Info().MTU)
	for name, want := range map[string]string{
		"tap0": "another program", "lo": "not a single-queue TAP", "": "1 to 15 bytes",
	} {
		_, err = OpenTAP(name, prefix)
		assert.ErrorContains(t, err, want)
	}
	require.NoError(t, l.Close())
	assert.ErrorIs(t, l.Resolve(t.Context(), here), syscall.ENETDOWN)
	assert.Contains(t, ip(t, "link show"), "tap0")
}

// expectOnly checks how many multicast packets l has received, by sending
// it a marker from behind.
func expectOnly(t *testing.T, l, from Link, marker []byte, want int) {
	t.Helper()
	from.Send([][]byte{marker})
	multicast := 0
	for _, p := range await(t, l, want+1) {
		assert.True(t, roce.Verify(p))
		if destination(p).IsMulticast() {
			multicast++
		}
	}
	assert.Equal(t, want, multicast)
}

func TestMulticastReachesEachMemberOnce(t *testing.T) {
	if !isolated(t) {
		return
	}
	tap := besideLinux(t)
	ip(t, "addr add 192.0.2.3/24 dev tap0", "addr add 2001:db8::3/64 dev tap0 nodad")
	udp, sibling := listen(t, here, here6), listen(t, addr("192.0.2.3"), addr("2001:db8::3"))
	for _, c := range [][4]netip.Addr{
		{group, here, there, addr("192.0.2.3")},
		{group6, here6, there6, addr("2001:db8::3")},
	} {
		group, udpAddr, tapAddr, siblingAddr := c[0], c[1], c[2], c[3]
		for _, l := range []Link{udp, sibling, tap, tap} {
			require.NoError(t, l.Join(group))
		}
		tap.Leave(group)
		udp.Send(burst(udpAddr, group, 2, 8))
		expectOnly(t, tap, udp, burst(udpAddr, tapAddr, 1, 8)[0], 2)
		expectOnly(t, sibling, udp, burst(udpAddr, siblingAddr, 1, 8)[0], 2)

		sibling.Leave(group)
		tap.Send(burst(tapAddr, group, 1, 8))
		expectOnly(t, udp, tap, burst(tapAddr, udpAddr, 1, 8)[0], 1)
		expectOnly(t, sibling, tap, burst(tapAddr, siblingAddr, 1, 8)[0], 0)

		tap.Leave(group)
		udp.Send(burst(udpAddr, group, 1, 8))
		expectOnly(t, tap, udp, burst(udpAddr, tapAddr, 1, 8)[0], 0)
	}
}

func TestUDPMulticastOnLoopback(t *testing.T) {
	if !isolated(t) {
		return
	}
	src, dst := loopbackAddr(), loopbackAddr()
	a, b := listen(t, src), listen(t, dst)
	require.NoError(t, a.Join(group))
	require.NoError(t, b.Join(group))
	require.NoError(t, b.Join(group6))
	a.Send(burst(src, group, 3, 8))
	expectOnly(t, b, a, burst(src, dst, 1, 8)[0], 3)
	expectOnly(t, a, b, burst(dst, src, 1, 8)[0], 0)
	assert.ErrorIs(t, a.Resolve(t.Context(), there), syscall.ENETUNREACH)
}

func TestTAPReportsGroupsToASnoopingBridge(t *testing.T) {
	if !isolated(t) {
		return
	}
	l := openPumped(t, "tap0", "192.0.2.2/24", "fe80::2/64")
	addBridge := exec.CommandContext(t.Context(), "ip", "link", "add", "br0", "type", "bridge", "mcast_snooping", "1")
	if addBridge.Run() != nil {
		t.Skip("this kernel has no snooping bridge")
	}
	ip(t, "link set tap0 master br0", "link set br0 up")
	bridge := func(object string) string {
		out, _ := exec.CommandContext(t.Context(), "bridge", object).Output()
		return string(out)
	}
	waitUntil(t, func() bool { return strings.Contains(bridge("link"), "forwarding") })
	for _, g := range []netip.Addr{group, group6} {
		require.NoError(t, l.Join(g))
		waitUntil(t, func() bool { return strings.Contains(bridge("mdb"), fmt.Sprint("port tap0 grp ", g)) })
	}
}

func TestUDPWindowFitsThePeersBuffer(t *testing.T) {
	if !isolated(t) {
		return
	}
	ip(t, "addr add 2001:db8::1/128 dev lo", "addr add 2001:db8::2/128 dev lo")
	waitUntil(t, func() bool { return !strings.Contains(ip(t, "addr show"), "tentative") })
	for _, pair := range [][2]netip.Addr{{loopbackAddr(), loopbackAddr()}, {here6, there6}} {
		a, b := listen(t, pair[0]), listen(t, pair[1])
		// The smallest buffer that could have given this window.
		require.NoError(t, b.own[0].set(option{unix.SOL_SOCKET, unix.SO_RCVBUF, a.Info().Window * 2}))
		for _, gso := range []bool{true, false} {
			a.own[0].gso = gso
			for _, size := range []int{0, 256, 512, 700, 1024, 2048, 4096} {
				pkts := burst(pair[0], pair[1], a.Info().Window/max(size+64, 1024), size)
				require.Equal(t, len(pkts), a.Send(pkts))
				await(t, b, len(pkts))
			}
		}
	}
}

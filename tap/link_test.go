package tap

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

var addr = netip.MustParseAddr

// packet returns a SEND whose payload follows from its PSN.
func packet(src, dst netip.Addr, psn, size int) *roce.Packet {
	p := &roce.Packet{Route: roce.Route{
		Src: roce.GIDFromAddr(src), Dst: roce.GIDFromAddr(dst), HopLimit: 64, SrcPort: 0xc123,
	}}
	p.BTH = roce.BTH{Opcode: roce.RC.Opcode(roce.SendOnly), PKey: roce.DefaultPKey, DestQP: 17, PSN: roce.PSN(psn)}
	p.Payload = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(psn), byte(psn >> 8)}).Read(p.Payload)
	return p
}

func burst(src, dst netip.Addr, count, size int) (pkts [][]byte) {
	for i := range count {
		pkts = append(pkts, packet(src, dst, i, size).Append(nil))
	}
	return pkts
}

// await returns copies of the next n packets, waiting on the link's FD.
func await(t testing.TB, l Link, n int) (pkts [][]byte) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for {
		for _, p := range l.Recv(nil) {
			pkts = append(pkts, bytes.Clone(p))
		}
		if len(pkts) >= n {
			require.Len(t, pkts, n)
			return pkts
		}
		require.True(t, time.Now().Before(deadline), "%d of %d packets arrived", len(pkts), n)
		readable := []unix.PollFd{{Fd: int32(l.Info().FD), Events: unix.POLLIN}}
		_, _ = unix.Poll(readable, int(time.Until(deadline).Milliseconds())+1)
	}
}

// fakeLink takes room packets, and delivers what the test puts in arrived.
type fakeLink struct {
	loopback
	room          int
	sent, arrived [][]byte
}

func (f *fakeLink) Send(pkts [][]byte) int {
	n := min(len(pkts), f.room)
	f.room -= n
	f.sent = append(f.sent, pkts[:n]...)
	return n
}

func (f *fakeLink) Recv(pkts [][]byte) [][]byte {
	pkts, f.arrived = append(pkts, f.arrived...), nil
	return pkts
}

func (*fakeLink) Resolve(context.Context, netip.Addr) error { return syscall.ETIMEDOUT }

var here, there, group = addr("192.0.2.1"), addr("192.0.2.2"), addr("233.252.0.1")

func isHere(a netip.Addr) bool { return a == here }

func TestLoopbackReturnsEachPacketOnce(t *testing.T) {
	l := Loopback()
	first := burst(here, there, 3, 100)
	require.Equal(t, 3, l.Send(first))
	got := l.Recv(nil)
	l.Send(burst(there, here, 50, 200))
	assert.Equal(t, burst(here, there, 3, 100), got)
	assert.Equal(t, burst(there, here, 50, 200), l.Recv(nil))
	assert.Empty(t, l.Recv(nil))

	require.NoError(t, l.Close())
	assert.Equal(t, 3, l.Send(first))
	assert.Empty(t, l.Recv(nil))
}

func TestLoopbackPushesBackInsteadOfLosing(t *testing.T) {
	l, pkts := Loopback(), burst(here, here, 5000, 0)
	n := l.Send(pkts)
	require.Less(t, n, len(pkts))
	assert.Equal(t, pkts[:n], l.Recv(nil))
	assert.Equal(t, len(pkts)-n, l.Send(pkts[n:]))
}

func TestSwitchDoesNotAllocate(t *testing.T) {
	l, got := Switch(isHere, Loopback()), [][]byte(nil)
	pkts := append(burst(here, here, 8, 1024), burst(here, there, 8, 1024)...)
	round := func() { l.Send(pkts); got = l.Recv(got[:0]) }
	round()
	assert.Zero(t, testing.AllocsPerRun(10, round))
	assert.Equal(t, pkts, got)
}

func TestSwitchSendsMulticastOnceEachWayThroughCongestion(t *testing.T) {
	local, remote, multicast := burst(here, here, 1, 8)[0], burst(here, there, 1, 8)[0], burst(here, group, 1, 8)[0]
	pkts := [][]byte{local, multicast, multicast, remote, remote, local, multicast}
	outside := new(fakeLink)
	l := Switch(isHere, outside)
	for rest := pkts; len(rest) > 0; outside.room++ {
		rest = rest[l.Send(rest):]
	}
	assert.Equal(t, [][]byte{multicast, multicast, remote, remote, multicast}, outside.sent)
	assert.Equal(t, [][]byte{local, multicast, multicast, local, multicast}, l.Recv(nil))

	outside.sent, outside.room = nil, 1
	l.Send(burst(here, here, loopbackPackets, 0))
	assert.Zero(t, l.Send([][]byte{multicast}))
	assert.Empty(t, outside.sent)
}

func TestSwitchResolvesOnlyDistantAddressesOutside(t *testing.T) {
	l := Switch(isHere, new(fakeLink))
	assert.NoError(t, l.Resolve(t.Context(), here))
	assert.NoError(t, l.Resolve(t.Context(), group))
	assert.ErrorIs(t, l.Resolve(t.Context(), there), syscall.ETIMEDOUT)
}

func TestCaptureRecordsEachPacketOnceWithoutClose(t *testing.T) {
	var file bytes.Buffer
	now := time.Unix(1_700_000_000, 123_456_789)
	c := NewCapture(&file, func() time.Time { return now })
	outside := &fakeLink{room: 2, arrived: burst(there, here, 1, 3)}
	l := c.Out(Switch(isHere, c.In(outside)))

	pkts := append(append(burst(here, here, 1, 1), burst(here, group, 1, 2)...), burst(here, there, 2, 4096)...)
	require.Equal(t, 3, l.Send(pkts))
	require.Len(t, l.Recv(nil), 3)

	r, err := pcapgo.NewReader(&file)
	require.NoError(t, err)
	assert.Equal(t, layers.LinkTypeRaw, r.LinkType())
	for _, want := range append(pkts[:3], burst(there, here, 1, 3)...) {
		got, info, err := r.ReadPacketData()
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.True(t, now.Equal(info.Timestamp))
	}
	_, _, err = r.ReadPacketData()
	assert.ErrorIs(t, err, io.EOF)
	assert.NoError(t, c.Close())
}

func TestCaptureReportsAWriteErrorAtClose(t *testing.T) {
	r, w := io.Pipe()
	full := errors.New("disk full")
	require.NoError(t, r.CloseWithError(full))
	c := NewCapture(w, time.Now)
	l := c.Out(Loopback())
	l.Send(burst(here, here, 2, 8))
	assert.Len(t, l.Recv(nil), 2)
	assert.ErrorIs(t, c.Close(), full)
}

func BenchmarkLoopback(b *testing.B) { benchmarkLink(b, Loopback(), nil, here, here) }

// benchmarkLink moves 64 KiB at a time from one link to another, or to itself.
func benchmarkLink(b *testing.B, from, to Link, src, dst netip.Addr) {
	if to == nil {
		to = from
	}
	pkts, got := burst(src, dst, 16, 4096), [][]byte(nil)
	b.SetBytes(16 * 4096)
	b.ReportAllocs()
	for b.Loop() {
		n := from.Send(pkts)
		got = to.Recv(got[:0])
		if len(got) < n {
			await(b, to, n-len(got))
		}
	}
}

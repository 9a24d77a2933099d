package tap

import (
	"bytes"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
)

func listen(t testing.TB, addrs ...netip.Addr) *udpLink {
	t.Helper()
	l, err := ListenUDP(addrs...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l.(*udpLink)
}

// loopbackAddr returns an address that no other test on this host is using.
func loopbackAddr() netip.Addr {
	return netip.AddrFrom4([4]byte{127, byte(128 + rand.IntN(127)), byte(rand.Uint32()), byte(1 + rand.IntN(254))})
}

// mixedTraffic has runs of equal packets, and changes of every field between them.
func mixedTraffic(src, dst netip.Addr) (want []*roce.Packet, pkts [][]byte) {
	rng := rand.New(rand.NewPCG(1, 2))
	for len(want) < 300 {
		size := []int{0, 1, 256, 1024, rng.IntN(1024)}[rng.IntN(5)]
		class, hops, label := uint8(rng.IntN(3)*0x69), uint8(1+rng.IntN(2)*200), uint32(rng.IntN(2)*0xabcde)
		for range []int{1, 2, 5, 70}[rng.IntN(4)] {
			p := packet(src, dst, len(want), size)
			p.TrafficClass, p.HopLimit, p.SrcPort = class, hops, uint16(rng.Uint32())
			if dst.Is6() {
				p.FlowLabel = label
			} else if rng.IntN(4) == 0 {
				p.ID = uint16(rng.Uint32())
			}
			want, pkts = append(want, p), append(pkts, p.Append(nil))
		}
	}
	return want, pkts
}

// exchange checks that mixed traffic gets from one link to another intact.
func exchange(t *testing.T, from, to Link, src, dst netip.Addr) {
	t.Helper()
	want, pkts := mixedTraffic(src, dst)
	if _, setsDF := from.(*udpLink); setsDF {
		want[1].MayFragment = true
		pkts[1] = want[1].Append(nil)
	}
	var got [][]byte
	for chunk := range slices.Chunk(pkts, 90) {
		require.Equal(t, len(chunk), from.Send(chunk))
		got = append(got, await(t, to, len(chunk))...)
	}
	for i, b := range got {
		var p roce.Packet
		require.NoError(t, p.Decode(b))
		require.True(t, roce.Verify(b), "ICRC of packet %d", i)
		require.Equal(t, want[i].Append(nil), pkts[i], "Send changed packet %d", i)
		want[i].ID, want[i].MayFragment, want[i].SrcPort = p.ID, p.MayFragment, p.SrcPort
		want[i].Checksum = p.Checksum
		require.Equal(t, want[i].Append(nil), b, "packet %d", i)
	}
}

func TestUDPCarriesEveryFieldWithAndWithoutGSO(t *testing.T) {
	src, dst := loopbackAddr(), loopbackAddr()
	a, b := listen(t, src), listen(t, dst)
	exchange(t, a, b, src, dst)
	a.own[0].gso = false
	exchange(t, a, b, src, dst)
}

func TestUDPKeepsACorruptPacketCorrupt(t *testing.T) {
	src, dst := loopbackAddr(), loopbackAddr()
	a, b := listen(t, src), listen(t, dst)
	for bad := range 5 {
		pkts := burst(src, dst, 5, 4096)
		pkts[bad][100] ^= 4
		a.Send(pkts)
		for i, p := range await(t, b, 5) {
			assert.Equal(t, i != bad, roce.Verify(p), "packet %d, with %d corrupted", i, bad)
		}
	}
}

// Sixteen bits cannot catch every damaged byte, but a fault that flips one bit
// must never pass for an ID. Whether it does depends only on its offset.
func TestNoFlippedBitPassesForAnID(t *testing.T) {
	const bthCongestion = ipv4Len + udpLen + 4 // which the ICRC leaves out
	pkt := burst(here, there, 1, maxPacket-44)[0]
	for bit := (ipv4Len + udpLen) * 8; bit < len(pkt)*8; bit++ {
		pkt[bit/8] ^= 1 << (bit % 8)
		_, ok := shifts().findID(pkt)
		require.Equal(t, bit/8 == bthCongestion, ok, "bit %d", bit)
		pkt[bit/8] ^= 1 << (bit % 8)
	}
}

func TestUDPLosesOnlyWhatItCannotSend(t *testing.T) {
	src, dst := loopbackAddr(), loopbackAddr()
	a, b := listen(t, src), listen(t, dst)
	good := burst(src, dst, 3, 8)
	pkts := [][]byte{
		nil, good[0], []byte("junk"), burst(loopbackAddr(), dst, 1, 8)[0],
		good[1], burst(src, dst, 1, 9000)[0], good[2],
	}
	require.Equal(t, len(pkts), a.Send(pkts))
	for i, p := range await(t, b, 3) {
		assert.Equal(t, good[i][ipv4Len+udpLen:len(p)-roce.ICRCLen], p[ipv4Len+udpLen:len(p)-roce.ICRCLen])
	}
}

func TestUDPDeliversAnyDatagram(t *testing.T) {
	dst := loopbackAddr()
	l := listen(t, dst)
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(dst, roce.Port)))
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	for _, size := range []int{0, 3, 15, 16, 5000, 65507} {
		datagram := bytes.Repeat([]byte{0xa5}, size)
		_, err := conn.Write(datagram)
		require.NoError(t, err)
		got := await(t, l, 1)[0]
		assert.Equal(t, datagram, got[ipv4Len+udpLen:])
		assert.False(t, roce.Verify(got))
	}
}

func TestUDPRefusals(t *testing.T) {
	taken := loopbackAddr()
	l := listen(t, taken)
	for a, errno := range map[netip.Addr]syscall.Errno{
		taken: syscall.EADDRINUSE, addr("0.0.0.0"): syscall.EINVAL, group: syscall.EINVAL, {}: syscall.EINVAL,
		addr("2001:db8::dead"): syscall.EADDRNOTAVAIL,
	} {
		_, err := ListenUDP(a)
		assert.ErrorIs(t, err, errno, a)
	}
	assert.NoError(t, l.Resolve(t.Context(), loopbackAddr()))
	assert.ErrorIs(t, l.Resolve(t.Context(), addr("::1")), syscall.ENETUNREACH)
	assert.ErrorIs(t, l.Join(there), syscall.EINVAL)
}

func TestUDPDoesNotAllocate(t *testing.T) {
	src, dst := loopbackAddr(), loopbackAddr()
	l, pkts, got := listen(t, src, dst), burst(src, dst, 16, 1024), make([][]byte, 0, 1024)
	received := 0
	assert.Zero(t, testing.AllocsPerRun(10, func() { l.Send(pkts); received += len(l.Recv(got)) }))
	assert.Positive(t, received)
}

func BenchmarkUDP(b *testing.B) {
	src, dst := loopbackAddr(), loopbackAddr()
	benchmarkLink(b, listen(b, src), listen(b, dst), src, dst)
}

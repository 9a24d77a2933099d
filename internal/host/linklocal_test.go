package host

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

func linkLocalOf(addr string) roce.GID {
	return linkLocal(macOf(roce.GIDFromAddr(netip.MustParseAddr(addr))))
}

func TestLinkLocalGIDLeadsBackToItsAddress(t *testing.T) {
	own := withLinkLocal(nil, []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}).(*linkLocalLink).own[0]
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var b [4]byte
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		addr := netip.AddrFrom4(b)
		peer, ok := own.peer(linkLocalOf(addr.String()))
		require.Equal(t, addr, peer.Addr())
		require.Equal(t, addr.IsPrivate(), ok, addr)
	}
}

func TestLinkLocalPacketArrivesAsItWasSent(t *testing.T) {
	wire := tap.Loopback()
	sender := withLinkLocal(wire, []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")})
	receiver := withLinkLocal(wire, []netip.Prefix{netip.MustParsePrefix("192.0.2.2/24")})
	route := roce.Route{Src: linkLocalOf("192.0.2.1"), Dst: linkLocalOf("192.0.2.2"), HopLimit: 3, SrcPort: 50000}
	const size = 32
	sound := append(route.Append(nil, size), make([]byte, size)...)
	roce.Seal(sound)
	damaged := slices.Clone(sound)
	damaged[len(damaged)-8] ^= 1

	require.Equal(t, 2, sender.Send([][]byte{sound, damaged}))
	assert.Equal(t, [][]byte{sound, damaged}, receiver.Recv(nil))

	sender.Send([][]byte{sound})
	onWire := wire.Recv(nil)[0]
	_, err := route.Decode(onWire)
	require.NoError(t, err)
	assert.Equal(t, "192.0.2.1 192.0.2.2", route.Src.String()+" "+route.Dst.String())
	assert.True(t, roce.Verify(onWire))
}

package tap

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
)

// recordingHost returns a host and the frames that it has written.
func recordingHost(addrs ...netip.Addr) (*host, *[][]byte) {
	var prefixes []netip.Prefix
	for _, a := range addrs {
		prefixes = append(prefixes, netip.PrefixFrom(a, 24))
	}
	frames := new([][]byte)
	return newHost(prefixes, func(f []byte) bool { *frames = append(*frames, bytes.Clone(f)); return true }), frames
}

var epoch = time.Unix(1, 0)

func TestHostAsksAgainForAStaleNeighbourButKeepsSending(t *testing.T) {
	h, frames := recordingHost(here)
	kinds := func(now time.Time) (kinds []uint16) {
		*frames = nil
		h.send(now, burst(here, there, 1, 8)[0])
		for _, f := range *frames {
			kinds = append(kinds, be.Uint16(f[12:]))
		}
		return kinds
	}
	assert.Equal(t, []uint16{etherTypeARP}, kinds(epoch))
	assert.Empty(t, kinds(epoch))
	h.learn(epoch, there, hostMAC(there))
	assert.Len(t, *frames, 2, "both held packets leave")
	assert.Equal(t, []uint16{etherTypeIPv4}, kinds(epoch))
	assert.Equal(t, []uint16{etherTypeARP, etherTypeIPv4}, kinds(epoch.Add(reachableTime)))
}

func TestHostStateIsBounded(t *testing.T) {
	h, _ := recordingHost(here)
	dst := addr("10.0.0.0")
	for i := range maxNeighbours + 10 {
		dst = dst.Next()
		h.send(epoch.Add(time.Duration(i)), burst(here, dst, 1, 1024)[0])
	}
	assert.Len(t, h.neighbours, maxNeighbours)
	assert.NotContains(t, h.neighbours, addr("10.0.0.1"))
	assert.LessOrEqual(t, h.held, maxHeld)

	g := group
	for range maxGroups {
		g = g.Next()
		require.NoError(t, h.join(g))
	}
	assert.ErrorContains(t, h.join(group), "1024 groups")
}

func TestHostAnswersMembershipQueries(t *testing.T) {
	querier, queries := recordingHost(there)
	allHosts := addr("224.0.0.1")
	querier.sendControl(groupMAC(allHosts), &datagram{
		src: there, dst: allHosts, protocol: protocolIGMP, payload: encode(igmpMessage{Type: igmpQuery}),
	})
	querier.sendControl(groupMAC(allNodes), &datagram{
		src: there6, dst: allNodes, protocol: protocolICMPv6, routerAlert: true,
		payload: encode(mldMessage{Type: mldQuery}),
	})

	h, frames := recordingHost(here, here6)
	require.NoError(t, h.join(group))
	require.NoError(t, h.join(group6))
	for _, q := range *queries {
		h.receive(epoch, q)
	}
	require.Len(t, *frames, 4)
	assert.Equal(t, (*frames)[:2], (*frames)[2:])
}

func TestHostPassesRoCEWithoutAllocating(t *testing.T) {
	a, frames := recordingHost(here)
	b, _ := recordingHost(there)
	pkt := burst(here, there, 1, 0)[0]
	a.learn(epoch, there, b.mac)
	a.send(epoch, pkt)
	frame := (*frames)[0]
	assert.Equal(t, pkt, b.receive(epoch, frame), "without Ethernet's padding")

	a.write = func([]byte) bool { return true }
	assert.Zero(t, testing.AllocsPerRun(10, func() { a.send(epoch, pkt); b.receive(epoch, frame) }))
}

func FuzzHostReceive(f *testing.F) {
	peer, frames := recordingHost(there, there6)
	peer.announce()
	for _, pair := range [][2]netip.Addr{{there, here}, {there6, here6}} {
		peer.send(epoch, burst(pair[0], pair[1], 1, 8)[0])
		peer.learn(epoch, pair[1], hostMAC(here))
	}
	peer.sendControl(hostMAC(here), &datagram{
		src: there, dst: here, protocol: protocolICMP, payload: []byte{0: icmpEchoRequest, 8: 1},
	})
	for _, frame := range *frames {
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, replies := recordingHost(here, here6)
		if pkt := h.receive(epoch, bytes.Clone(frame)); pkt != nil {
			var r roce.Route
			_, err := r.Decode(pkt)
			require.NoError(t, err)
			assert.True(t, h.owns(r.Dst.Addr()))
		}
		assert.LessOrEqual(t, len(*replies), 1)
	})
}

func FuzzWireICRC(f *testing.F) {
	f.Add(uint16(0), uint16(7), uint16(0xc000), uint16(0))
	f.Add(uint16(0xffff), uint16(1), uint16(0), uint16(4096))
	f.Fuzz(func(t *testing.T, from, to, port, size uint16) {
		p := packet(here, there, 1, int(size)%4097)
		p.ID, p.SrcPort = from, port
		pkt := p.Append(nil)
		icrc := shifts().wireICRC(pkt, &p.Route, to)
		p.ID, p.SrcPort = to, roce.Port
		pkt = p.Append(nil)
		require.Equal(t, roce.ICRC(pkt), icrc)

		be.PutUint16(pkt[ipv4ID:], from)
		id, ok := shifts().findID(pkt)
		require.True(t, ok)
		require.Equal(t, to, id)
	})
}

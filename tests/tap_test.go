package tests

import (
	"net/netip"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// hostWithTaps returns a Host whose bridge has tap0 and tap1, which its programs may open.
func hostWithTaps(t *testing.T) *harness.Host {
	h := harness.NewHost(t)
	h.AddBridge()
	h.AddTap("tap0")
	h.AddTap("tap1")
	return h
}

func TestTAPPair(t *testing.T) {
	for family, prefixes := range map[string][2]string{
		"IPv4": {"192.0.2.3/24", "192.0.2.4/24"},
		"IPv6": {"2001:db8::3/64", "2001:db8::4/64"},
	} {
		t.Run(family, func(t *testing.T) {
			h := hostWithTaps(t)
			server := h.Session("--tap=tap0", "--addr", prefixes[0])
			client := h.Session("--tap=tap1", "--addr", prefixes[1])
			assert.Regexp(t, `active_mtu:\s+1024 `, server.Run("ibv_devinfo"))
			addr := netip.MustParsePrefix(prefixes[0]).Addr()
			h.Admin("ping", "-c1", "-w", strconv.Itoa(int(h.Timeout.Seconds())), addr.String())

			harness.Pingpong(server.Side(3), client.Side(3), 20, "ibv_rc_pingpong", "-c", "-s", "9001")
			harness.Pingpong(server.Side(1), client.Side(1), 20, "ibv_rc_pingpong", "-c")
			harness.Pingpong(server.Side(3), client.Side(3), 20, "ibv_ud_pingpong", "-c", "-s", "1001")
			server.UntilCounter("mlx5_0", "counters/port_rcv_data", 20*9001/4)
		})
	}
}

func TestTAPFailsRTRForASilentAddress(t *testing.T) {
	t.Parallel() // it waits 3 s
	s := hostWithTaps(t).Session("--tap=tap0", "--addr=192.0.2.3/24")
	s.Run(harness.Compile(t, "testdata/neighbours.c"), "silent_address_fails_rtr")
	assert.Contains(t, s.Complaints(), "192.0.2.99")
}

func TestTAPIsCreatedOnlyWithPrivilege(t *testing.T) {
	h := harness.NewHost(t)
	argv := []string{"rxed", "run", "--tap=fresh0", "--addr=192.0.2.3/24", "--", "ip", "link", "show", "fresh0"}
	refused := h.Try(argv...)
	assert.Equal(t, 125, refused.Code)
	assert.Contains(t, refused.Stderr, "ip tuntap add")

	assert.Regexp(t, `fresh0: <.*\bUP\b`, h.Admin(argv...))
	assert.NotContains(t, h.Run("ip", "link"), "fresh0")
}

// An ICRC that was made for another IPv4 ID is the one kind of damage that a UDP socket cannot see.
func TestTAPChecksTheWholeICRC(t *testing.T) {
	h := hostWithTaps(t)
	s := h.Session("--tap=tap0", "--addr=192.0.2.3/24")
	sender := newPacketSender(t, h, harness.HostIPv4, "192.0.2.3")
	p := sender.packet()
	sender.send(udpPayload(p))
	p.ID = 0x1234
	sender.send(udpPayload(p))

	require.EqualValues(t, 1, s.UntilCounter("mlx5_0", "hw_counters/rx_icrc_encapsulated", 1))
	assert.EqualValues(t, 1, s.UntilCounter("mlx5_0", "counters/port_rcv_packets", 1))
}

//go:build softroce

package softroce

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

const (
	rxedTap = "rxed0"
	rxedGID = 3
)

// A link is one way of joining rxed to the guest's segment.
type link struct {
	name   string
	tap    bool
	prefix string // rxed's address
	lossy  bool
	// short names the programs that run with -short.
	short []string
}

var links = []link{
	{name: "udp4", prefix: harness.HostIPv4 + "/24", short: []string{"rping", "ud_pingpong"}},
	{name: "udp6", prefix: harness.HostIPv6 + "/64", short: []string{"rc_pingpong"}},
	{name: "tap4", prefix: "192.0.2.3/24", tap: true, short: []string{"atomic_bw"}},
	{name: "tap6", prefix: "2001:db8::3/64", tap: true, short: []string{"rping"}},
	{name: "udp4-loss", prefix: harness.HostIPv4 + "/24", lossy: true, short: []string{"rc_pingpong"}},
	{name: "tap6-loss", prefix: "2001:db8::3/64", tap: true, lossy: true},
}

func TestMatrix(t *testing.T) {
	host := harness.NewHost(t)
	guest := host.Boot(1)
	host.AddTap(rxedTap)
	for _, l := range links {
		if !testing.Short() || len(l.short) > 0 {
			t.Run(l.name, func(t *testing.T) { l.test(t, host.For(t), guest.For(t)) })
		}
	}
}

func (l link) test(t *testing.T, host *harness.Host, guest *harness.Guest) {
	addr := netip.MustParsePrefix(l.prefix).Addr()
	flags := []string{"--udp", addr.String()}
	if l.tap {
		flags = []string{"--tap", rxedTap, "--addr", l.prefix}
	}
	guestAddr, group := harness.GuestIPv4, "233.252.0.1"
	if addr.Is6() {
		guestAddr, group = harness.GuestIPv6, "ff0e::db8:0:1"
	}
	guestGID := gidIndex(t, guest, guestAddr)
	session := host.Session(flags...)
	if l.lossy {
		session.ExpectComplaints()
		losePackets(t, host)
	}
	defer func() {
		t.Logf("rxed sent %d packets and received %d",
			session.Counter("mlx5_0", "counters/port_xmit_packets"),
			session.Counter("mlx5_0", "counters/port_rcv_packets"))
	}()

	for _, p := range programs {
		if l.lossy && !p.reliable || testing.Short() && !slices.Contains(l.short, p.name) {
			continue
		}
		if p.name == "mckey" && addr.Is6() {
			continue // Linux's rdma_cm refuses to join an IPv6 group on RoCEv2, with ENOTSUPP
		}
		for _, role := range []string{"client", "server"} {
			t.Run(p.name+"/rxed "+role, func(t *testing.T) {
				if l.lossy {
					spareLastWord(t, host.For(t), p.name)
				}
				s, g := session.For(t), guest.For(t)
				rxed := peer{
					harness.Side{Shell: s.Shell, Addr: harness.HostIPv4, GID: rxedGID},
					addr.String(), group, s.StartCMServer,
				}
				linux := peer{
					harness.Side{Shell: g.Shell, Addr: harness.GuestIPv4, GID: guestGID},
					guestAddr, group, g.StartCMServer,
				}
				if role == "server" {
					p.run(t, rxed, linux)
				} else {
					p.run(t, linux, rxed)
				}
			})
		}
	}
}

// gidIndex finds an address in Soft-RoCE's GID table.
func gidIndex(t *testing.T, guest *harness.Guest, addr string) int {
	for index := range 4 {
		gid := guest.Run("cat", fmt.Sprint("/sys/class/infiniband/rxe0/ports/1/gids/", index))
		if netip.MustParseAddr(strings.TrimSpace(gid)).Unmap().String() == addr {
			return index
		}
	}
	require.FailNow(t, "rxe0 has no GID for "+addr)
	return 0
}

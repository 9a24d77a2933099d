package tests

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func setSysctl(h *harness.Host, name, value string) {
	h.Admin("sh", "-c", fmt.Sprintf("echo %s >/proc/sys/net/%s", value, name))
}

// cable joins two hosts, and gives each end a name and some addresses.
func cable(a *harness.Host, aName string, aAddrs []string, b *harness.Host, bName string, bAddrs []string) {
	a.IP(fmt.Sprintf("link add %s type veth peer name %s netns %d", aName, bName, b.Start("sleep", "infinity").PID))
	configure := func(h *harness.Host, name string, addrs []string) {
		setSysctl(h, "ipv6/conf/"+name+"/accept_dad", "0")
		for _, addr := range addrs {
			h.IP("addr add " + addr + " dev " + name)
		}
		h.IP("link set " + name + " up")
	}
	configure(a, aName, aAddrs)
	configure(b, bName, bAddrs)
}

// twoHosts returns 192.0.2.1 and 192.0.2.2, which are also 2001:db8::1 and 2001:db8::2.
func twoHosts(t *testing.T) (near, far *harness.Host) {
	near, far = harness.NewHost(t), harness.NewHost(t)
	cable(near, "eth0", []string{"192.0.2.1/24", "2001:db8::1/64"}, far, "eth0",
		[]string{"192.0.2.2/24", "2001:db8::2/64"})
	return near, far
}

func sideAt(s *harness.Session, addr string, gid int) harness.Side {
	return harness.Side{Shell: s.Shell, Addr: addr, GID: gid}
}

func TestLinkLocalGIDsBetweenHosts(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"192.0.2.", "2001:db8::"} {
		near, far := twoHosts(t)
		a, b := near.Session("--udp", prefix+"1"), far.Session("--strict", "--udp", prefix+"2")
		for _, gid := range []int{0, 1, 3} {
			server, client := sideAt(a, "192.0.2.1", gid), sideAt(b, "192.0.2.2", gid)
			harness.Pingpong(server, client, 20, "ibv_rc_pingpong", "-c", "-s", "9001")
			harness.Pingpong(server, client, 20, "ibv_ud_pingpong", "-c", "-s", "1024")
		}
		assert.Zero(t, a.Counter("mlx5_0", "counters/port_rcv_errors"))
	}
}

func TestLibfabricBetweenHosts(t *testing.T) {
	t.Parallel()
	const port = 47592
	near, far := twoHosts(t)
	a, b := near.Session("--udp", "192.0.2.1"), far.Session("--udp", "192.0.2.2")
	for _, endpoint := range []string{"msg", "rdm", "dgram"} {
		command := []string{"fi_pingpong", "-p", "verbs", "-e", endpoint, "-c", "-I", "5", "-S", "64"}
		server := a.StartTCPServer(port, command...)
		assert.Regexp(t, `\n64 +5 +=5 `, b.Run(append(command, "192.0.2.1")...), "all sent and acknowledged")
		server.Succeed()
	}
}

// The stock pingpongs ask for a hop limit of 1.
func TestAcrossARouter(t *testing.T) {
	near, router, far := harness.NewHost(t), harness.NewHost(t), harness.NewHost(t)
	cable(near, "eth0", []string{"192.0.2.2/24"}, router, "left", []string{"192.0.2.1/24"})
	cable(far, "eth0", []string{"198.51.100.2/24"}, router, "right", []string{"198.51.100.1/24"})
	setSysctl(router, "ipv4/ip_forward", "1")
	near.IP("route add default via 192.0.2.1 hoplimit 9")
	far.IP("route add default via 198.51.100.1")
	a, b := near.Session("--udp", "192.0.2.2", "--pcap", "near.pcap"), far.Session("--strict", "--udp", "198.51.100.2")
	harness.Pingpong(sideAt(a, "192.0.2.2", 3), sideAt(b, "", 3), 5, "ibv_rc_pingpong")

	hops := map[string]bool{}
	for _, line := range cmFields(near, "near.pcap", "udp", "ip.src", "ip.ttl") {
		hops[line] = true
	}
	assert.Equal(t, map[string]bool{"192.0.2.2,9": true, "198.51.100.2,63": true}, hops)

	server := a.StartTCPServer(18515, "ibv_rc_pingpong", "-g", "0")
	assert.NotZero(t, b.Try("ibv_rc_pingpong", "-g", "0", "192.0.2.2").Code)
	server.Wait()
	assert.Contains(t, a.Complaints(), "not on the subnet of 192.0.2.2/24; use GID index 3")
}

func TestStrictWaitsForTheNeighbour(t *testing.T) {
	t.Parallel()
	near, _ := twoHosts(t)
	s := near.Session("--strict", "--udp", "192.0.2.1")
	s.Run("env", "STRICT=1", harness.Compile(t, "testdata/strict.c"), "unreachable_gid")
	assert.Contains(t, s.Complaints(), "no neighbour answers for dgid 192.0.2.99")
}

func TestPortFollowsCarrier(t *testing.T) {
	until := func(s *harness.Session, device, state string) {
		t.Helper()
		s.Until(device+" to be "+state, func() bool {
			return strings.Contains(s.Probe("ibv_devinfo", "-d", device).Stdout, "PORT_"+state)
		})
	}
	near, far := twoHosts(t)
	far.IP("link set eth0 down")
	s := near.Session("--udp", "192.0.2.1", "--udp", "127.0.0.2", "--devices=2")
	assert.Contains(t, s.Run("ibv_devinfo", "-d", "mlx5_0"), "PORT_DOWN")
	far.IP("link set eth0 up")
	until(s, "mlx5_0", "ACTIVE")
	near.IP("link set eth0 down")
	until(s, "mlx5_0", "DOWN")
	until(s, "mlx5_1", "ACTIVE")

	// The end of a fault rule does not bring the carrier back.
	s.Run("rxed", "fault", "add", "port-down,device=mlx5_0")
	s.Run("rxed", "fault", "remove", "--all")
	assert.Contains(t, s.Run("ibv_devinfo", "-d", "mlx5_0"), "PORT_DOWN")

	far.AddBridge()
	far.AddTap("tap0")
	s = far.Session("--tap", "tap0", "--addr", "192.0.2.3/24")
	until(s, "mlx5_0", "ACTIVE")
	far.IP("link set tap0 down")
	until(s, "mlx5_0", "DOWN")
}

func TestTwoHostRecipe(t *testing.T) {
	t.Parallel()
	harness.NeedUserNamespaces(t)
	page, err := os.ReadFile("../docs/networking.md")
	require.NoError(t, err)
	recipe := regexp.MustCompile("(?s)## Two hosts.*?```sh\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, recipe)
	result := harness.NewHost(t).Try("sh", "-c", string(recipe[1]))
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, 2, strings.Count(result.Stdout, "\n100 iters in "), result.Stdout)
	assert.Regexp(t, `^(time=\S+ level=INFO .*\n)*$`, result.Stderr)
}

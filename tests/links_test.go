package tests

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestPrivateDeviceOpensNoSocket(t *testing.T) {
	h := harness.NewHost(t)
	first, second := h.Session(), h.Session()
	harness.Pingpong(first.Side(3), first.Side(3), 10, "ibv_rc_pingpong")
	assert.Empty(t, h.Run("ss", "--no-header", "--udp", "--raw", "--packet", "--all"))
	assert.Zero(t, second.Counter("mlx5_0", "counters/port_rcv_packets"))
}

func TestUDPPair(t *testing.T) {
	run := func(t *testing.T, h *harness.Host, a, b string, flags ...string) {
		server := h.Session(append(flags, "--udp", a)...)
		client := h.Session(append(flags, "--udp", b)...)
		harness.Pingpong(server.Side(3), client.Side(3), 50, "ibv_rc_pingpong", "-c", "-s", "9001")
		harness.Pingpong(server.Side(3), client.Side(3), 50, "ibv_ud_pingpong", "-c")
		harness.Perftest(server.Side(3), client.Side(3), 100, "ib_read_bw")
		client.UntilCounter("mlx5_0", "counters/port_rcv_data", 100*65536/4)
		assert.Zero(t, server.Counter("mlx5_0", "hw_counters/rx_write_requests"))
		server.UntilCounter("mlx5_0", "hw_counters/rx_read_requests", 100)
	}
	harness.InBothModes(t, func(t *testing.T, files string) {
		run(t, harness.NewHost(t), "127.0.0.2", "127.0.0.3", files)
	})
	t.Run("IPv6", func(t *testing.T) {
		h := harness.NewHost(t)
		h.IP("addr add 2001:db8::2/128 dev lo nodad", "addr add 2001:db8::3/128 dev lo nodad")
		run(t, h, "2001:db8::2", "2001:db8::3")
	})
}

func TestSeveralDevices(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		s := harness.NewSession(t, files, "--devices=3")
		assert.Equal(t, "mlx5_0\nmlx5_1\nmlx5_2\n", s.Run("ls", "/sys/class/infiniband"))

		server := s.StartTCPServer(18515, "ibv_rc_pingpong", "-g", "3", "-n", "20", "-d", "mlx5_2")
		out := s.Run("ibv_rc_pingpong", "-g", "3", "-n", "20", "-d", "mlx5_1", "127.0.0.1")
		server.Succeed()
		assert.Regexp(t,
			`local address: .* GID ::ffff:127\.0\.1\.1\n +remote address: .* GID ::ffff:127\.0\.1\.2\n`, out)
		for _, device := range []string{"mlx5_1", "mlx5_2"} {
			s.UntilCounter(device, "counters/port_rcv_data", 20*4096/4)
		}
		assert.Zero(t, s.Counter("mlx5_0", "counters/port_rcv_packets"))
	})
}

func TestAddresses(t *testing.T) {
	// gids lists a device's RoCE v2 entries from index 3, without link-local ones.
	gids := func(s *harness.Session, device string) (entries []string) {
		entry := regexp.MustCompile(`GID\[ *(\d+)\]:\s+(\S+), RoCE v2`)
		for _, m := range entry.FindAllStringSubmatch(s.Run("ibv_devinfo", "-v", "-d", device), -1) {
			if !strings.HasPrefix(m[2], "fe80:") {
				entries = append(entries, m[1]+" "+m[2])
			}
		}
		return entries
	}
	netdev := func(s *harness.Session) string { return s.Run("ls", "/sys/class/infiniband/mlx5_0/device/net") }

	h := harness.NewHost(t)
	s := h.Session()
	assert.Equal(t, []string{"3 ::ffff:127.0.0.1", "5 ::1"}, gids(s, "mlx5_0"))
	assert.Equal(t, "lo\n", netdev(s))

	h.AddEthernet()
	s = h.Session()
	assert.Equal(t, []string{"3 ::ffff:" + harness.HostIPv4, "5 ::ffff:127.0.0.1", "7 ::1", "9 " + harness.HostIPv6},
		gids(s, "mlx5_0"))
	assert.Equal(t, "eth0\n", netdev(s))

	s = h.Session("--devices=2", "--udp=127.0.0.2", "--udp=127.0.0.3", "--udp", harness.HostIPv6)
	assert.Equal(t, []string{"3 ::ffff:127.0.0.2", "5 " + harness.HostIPv6}, gids(s, "mlx5_0"))
	assert.Equal(t, []string{"3 ::ffff:127.0.0.3"}, gids(s, "mlx5_1"))
}

func TestMTUIsTheLargestThatFits(t *testing.T) {
	h := harness.NewHost(t)
	h.AddEthernet()
	for link, want := range map[string]string{"1500": "1024", "4000": "2048", "9000": "4096"} {
		h.IP("link set eth0 mtu " + link)
		out := h.Run("rxed", "run", "--udp", harness.HostIPv4, "--", "ibv_devinfo")
		assert.Regexp(t, `active_mtu:\s+`+want+" ", out, link)
	}
}

func TestBadDeviceFlagsSayWhy(t *testing.T) {
	h := harness.NewHost(t)
	h.AddEthernet()
	h.Session("--udp=127.0.0.2")
	for flags, want := range map[string]string{
		"--udp=127.0.0.2":                              "address already in use",
		"--udp=192.0.2.77":                             "no interface of this host has that address",
		"--udp=0.0.0.0":                                "0.0.0.0",
		"--udp=192.0.2.1 --mtu=4096":                   "do not fit the link's MTU of 1500",
		"--udp=127.0.0.3 --tap=t0 --addr=192.0.2.3/24": "not both",
		"--tap=t0":                                     "its address",
		"--mtu=1500":                                   "256, 512, 1024, 2048 or 4096",
		"--pkey=0x8000":                                "low 15 bits",
		"--pkey=0x10000":                               "16 bits",
		"--devices=0":                                  "from 1 to 32",
		"--pcap=no/such.pcap":                          "no such file or directory",
	} {
		result := h.Try(slices.Concat([]string{"rxed", "run"}, strings.Fields(flags), []string{"--", "echo", "ran"})...)
		assert.Equal(t, 125, result.Code, flags)
		assert.Contains(t, result.Stderr, want, flags)
		assert.Empty(t, result.Stdout, flags)
	}
}

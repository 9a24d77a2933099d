package tests

import (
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
		assert.Regexp(t, `local address: .* GID ::ffff:127\.0\.1\.1\n +remote address: .* GID ::ffff:127\.0\.1\.2\n`, out)
		for _, device := range []string{"mlx5_1", "mlx5_2"} {
			s.UntilCounter(device, "counters/port_rcv_data", 20*4096/4)
		}
		assert.Zero(t, s.Counter("mlx5_0", "counters/port_rcv_packets"))
	})
}

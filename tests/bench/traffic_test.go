//go:build bench

package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

// The columns of perftest's results, and of ucx_perftest's.
const (
	perftestGbits   = 3
	perftestMpps    = 4
	perftestTypical = 4

	ucxTypical = 1
	ucxMiBs    = 5
	ucxRate    = 7
)

const gbitsPerMiB = 8 * (1 << 20) / 1e9

// perftest keeps its defaults, but for the flags that shape its report.
func perftest(t *testing.T, server, client harness.Side, result int, argv ...string) float64 {
	t.Helper()
	const port = 18515
	argv = append(argv, "-F")
	if result == perftestGbits {
		argv = append(argv, "--report_gbits")
	}
	listener := server.StartTCPServer(port, slices.Concat(server.Prefix, argv)...)
	sender := client.Start(slices.Concat(client.Prefix, argv, []string{server.Addr})...)
	out := sender.Succeed()
	listener.Succeed()
	// When it cannot calibrate its clock, as under emulation, it says so and reports 0.
	if strings.Contains(sender.State().Stderr, "Correlation coefficient") {
		return math.NaN()
	}
	return column(t, out, result)
}

func onOneDevice(t *testing.T, h *harness.Host, result int, argv ...string) func() float64 {
	t.Helper()
	return func() float64 {
		s := h.Session()
		defer s.Close()
		return perftest(t, s.Side(-1), s.Side(-1), result, argv...)
	}
}

// ucxPort changes with each run, since the last one's may still be in TIME_WAIT.
var ucxPort = 13337

func ucxPerftest(t *testing.T, sh *harness.Shell, settings, test string, size, iterations, result int) float64 {
	t.Helper()
	ucxPort++
	argv := strings.Fields(fmt.Sprintf("env %s ucx_perftest -p %d", settings, ucxPort))
	server := sh.StartTCPServer(ucxPort, argv...)
	out := sh.Run(append(argv, "127.0.0.1", "-f", "-t", test, "-s", strconv.Itoa(size),
		"-n", strconv.Itoa(iterations))...)
	server.Succeed()
	return column(t, out, result)
}

func overTCP(t *testing.T, h *harness.Host, test string, size, iterations, result int, scale float64) func() float64 {
	t.Helper()
	return func() float64 {
		return ucxPerftest(t, h.Shell, "UCX_TLS=tcp UCX_NET_DEVICES=lo", test, size, iterations, result) * scale
	}
}

// overUDP measures between two rxeds, each with a UDP link on loopback.
func overUDP(h *harness.Host, measure func(server, client *harness.Session) float64) func() float64 {
	return func() float64 {
		a, b := h.Session("--udp", "127.0.0.2"), h.Session("--udp", "127.0.0.3")
		defer a.Close()
		defer b.Close()
		return measure(a, b)
	}
}

func TestBandwidth(t *testing.T) {
	h, program := harness.NewHost(t), harness.Compile(t, "testdata/floor.c")
	tcp := gauge{"`tag_bw` over TCP", overTCP(t, h, "tag_bw", 65536, 10000, ucxMiBs, gbitsPerMiB)}
	floor := gauge{"the floor", func() float64 { return column(t, h.Run(program), 0) }}

	compareVersions(t, "Gbit/s",
		gauge{"`ib_write_bw -s 65536`, one device", onOneDevice(t, h, perftestGbits, "ib_write_bw", "-s", "65536")},
		tcp, floor)
	compareVersions(t, "Gbit/s", gauge{"The same, two `--udp` devices", overUDP(h, func(a, b *harness.Session) float64 {
		return perftest(t, a.Side(-1), b.Side(-1), perftestGbits, "ib_write_bw", "-s", "65536")
	})}, tcp, floor)
}

func TestPingpong(t *testing.T) {
	const port = 18515
	h := harness.NewHost(t)
	pingpong := func(server, client *harness.Session) float64 {
		argv := []string{"ibv_rc_pingpong", "-g", "3"} // the RoCE v2 GID of an IPv4 address
		listener := server.StartTCPServer(port, argv...)
		out := client.Run(append(argv, "127.0.0.1")...)
		listener.Succeed()
		_, round, _ := strings.Cut(out, "iters in")
		_, round, _ = strings.Cut(round, "=")
		return column(t, strings.Replace(round, "usec/iter", "", 1), 0)
	}
	compareVersions(t, "µs", gauge{"`ibv_rc_pingpong`, two `--udp` devices", overUDP(h, pingpong)},
		gauge{"one device", func() float64 {
			s := h.Session()
			defer s.Close()
			return pingpong(s, s)
		}})
}

func TestMessageRate(t *testing.T) {
	h := harness.NewHost(t)
	compareVersions(t, "M/s",
		gauge{"`ib_write_bw -s 8`", onOneDevice(t, h, perftestMpps, "ib_write_bw", "-s", "8")},
		gauge{"`tag_bw` over TCP", overTCP(t, h, "tag_bw", 8, 100000, ucxRate, 1e-6)})
}

func TestLatency(t *testing.T) {
	h, relay := harness.NewHost(t), harness.Compile(t, "testdata/relay.c")
	compareVersions(t, "µs",
		gauge{"`ib_write_lat -s 8`", onOneDevice(t, h, perftestTypical, "ib_write_lat", "-s", "8")},
		gauge{"`tag_lat` over TCP", overTCP(t, h, "tag_lat", 8, 20000, ucxTypical, 1)},
		gauge{"a bare relay", func() float64 { return column(t, h.Run(relay), 0) }})
	compareVersions(t, "µs",
		gauge{"`ib_read_lat -s 8`", onOneDevice(t, h, perftestTypical, "ib_read_lat", "-s", "8")},
		gauge{"a TCP round trip", overTCP(t, h, "tag_lat", 8, 20000, ucxTypical, 2)})
}

func TestBesideSoftRoCE(t *testing.T) {
	guest := harness.NewHost(t).Boot(2)
	inGuest := func(prefix ...string) func() float64 {
		side := harness.Side{Shell: guest.Shell, Addr: harness.GuestIPv4, Prefix: prefix}
		return func() float64 {
			return perftest(t, side, side, perftestGbits, "ib_write_bw", "-s", "65536")
		}
	}
	const socket = "--socket=/tmp/rxed.sock"
	daemon := guest.Start("rxed", "serve", socket)
	daemon.Until("the control socket", func() bool { return guest.Probe("rxed", "status", socket).Code == 0 })
	compare("Gbit/s", gauge{"`ib_write_bw -s 65536` in a guest", inGuest("rxed", "run", "--attach", socket, "--")},
		gauge{"Soft-RoCE", inGuest()})
}

//go:build bench

package bench

import (
	"slices"
	"strings"
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

// uctTests are ucx_perftest's for one transport, with the column that each is judged by.
var uctTests = []struct {
	options, unit string
	result        int
	scale         float64
}{
	{"-t put_bw -D zcopy -s 65536 -n 10000", "Gbit/s", ucxMiBs, 8 * (1 << 20) / 1e9},
	{"-t am_bw -s 8 -n 100000", "M/s", ucxRate, 1e-6},
	{"-t am_lat -s 8 -n 5000", "µs", ucxTypical, 1},
}

// compareTransports prints each of uctTests for two ways to run it, such as "rc_mlx5 y":
// a transport and a value of UCX_IB_MLX5_DEVX.
func compareTransports(t *testing.T, ours, theirs string) {
	const port = 13337
	for _, test := range uctTests {
		on := func(way string) gauge {
			transport, devx, _ := strings.Cut(way, " ")
			argv := []string{"env", "UCX_IB_MLX5_DEVX=" + devx, "ucx_perftest", "-d", "mlx5_0:1", "-x", transport}
			argv = append(argv, strings.Fields(test.options)...)
			name, _, _ := strings.Cut(strings.TrimPrefix(test.options, "-t "), " -n")
			return gauge{"`" + name + "` on `" + transport + "`, `DEVX=" + devx + "`", func() float64 {
				s := harness.NewSession(t)
				defer s.Close()
				server := s.StartTCPServer(port, argv...)
				out := s.Run(slices.Concat(argv, []string{"-f", "-w", "500", "127.0.0.1"})...)
				server.Succeed()
				return column(t, out, test.result) * test.scale
			}}
		}
		compare(test.unit, on(ours), on(theirs))
	}
}

func TestUCXWithAndWithoutDEVX(t *testing.T) { compareTransports(t, "rc_mlx5 y", "rc_mlx5 n") }

func TestDCBesideRC(t *testing.T) { compareTransports(t, "dc_mlx5 y", "rc_mlx5 y") }

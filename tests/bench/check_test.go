//go:build bench

package bench

import (
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestCheck(t *testing.T) {
	h := harness.NewHost(t)
	run := func(result int, size string, flags ...string) func() float64 {
		return func() float64 {
			s := h.Session(flags...)
			defer s.Close()
			return perftest(t, s.Side(-1), s.Side(-1), result, "ib_write_bw", "-s", size)
		}
	}
	const plain = "without `--check`"
	compare("Gbit/s", gauge{"`ib_write_bw -s 65536`, with `--check`", run(perftestGbits, "65536", "--check")},
		gauge{plain, run(perftestGbits, "65536")})
	compare("M/s", gauge{"`ib_write_bw -s 64`, with `--check`", run(perftestMpps, "64", "--check")},
		gauge{plain, run(perftestMpps, "64")})
}

//go:build bench

package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// collectives returns a job that times both collectives.
func collectives(t *testing.T) string {
	harness.Need(t, "mpirun", "mpicc")
	flags, err := exec.Command("sh", "-ec", "mpicc --showme:compile; mpicc --showme:link").Output()
	require.NoError(t, err)
	return harness.Compile(t, "testdata/collectives.c", strings.Fields(string(flags))...)
}

func TestOpenMPI(t *testing.T) {
	h, program := harness.NewHost(t), collectives(t)
	mpirun := strings.Fields("mpirun --oversubscribe --bind-to none --mca pml ucx --mca btl self " +
		"--mca pml_ucx_tls any --mca pml_ucx_devices any")
	for _, ranks := range []int{2, 4, 8} {
		job := func(result int, launcher, settings string) func() float64 {
			argv := slices.Concat(strings.Fields(launcher), mpirun, strings.Fields(settings),
				[]string{"-np", strconv.Itoa(ranks), program})
			return func() float64 { return column(t, h.Run(argv...), result) }
		}
		for result, collective := range []string{"allreduce", "all-to-all"} {
			t.Run(fmt.Sprintf("%s_%d", collective, ranks), func(t *testing.T) {
				name := fmt.Sprintf("Open MPI, %s of %d ranks", collective, ranks)
				compareVersions(t, "µs", gauge{name, job(result, "rxed run --", "-x UCX_TLS=rc,self")},
					gauge{"over TCP", job(result, "", "-x UCX_TLS=tcp,self -x UCX_NET_DEVICES=lo")})
			})
		}
	}
}

func TestUCXTagBandwidth(t *testing.T) {
	const size, iterations = 65536, 10000
	h := harness.NewHost(t)
	compareVersions(t, "Gbit/s", gauge{"UCX `tag_bw`, 64 KiB", func() float64 {
		s := h.Session()
		defer s.Close()
		return ucxPerftest(t, s.Shell, "UCX_TLS=rc", "tag_bw", size, iterations, ucxMiBs) * gbitsPerMiB
	}}, gauge{"over TCP", overTCP(t, h, "tag_bw", size, iterations, ucxMiBs, gbitsPerMiB)})
}

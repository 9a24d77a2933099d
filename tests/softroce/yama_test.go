//go:build softroce

package softroce

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

// Under ptrace_scope=1, Ubuntu's default, only an ancestor may reach into a
// process, and the daemon is no ancestor of its clients. The guest also has a
// real RDMA device, which rxed has to hide.
func TestDaemonUnderYama(t *testing.T) {
	program := harness.Compile(t, "../testdata/rc_data.c")
	guest := harness.NewHost(t).Boot(1)
	guest.Run("sh", "-c", "echo 1 >/proc/sys/kernel/yama/ptrace_scope")
	asNobody := func(argv ...string) []string {
		return slices.Concat([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
			"env", "RXED_SOCKET=/tmp/rxed.sock"}, argv)
	}

	daemon := guest.Start(asNobody("rxed", "serve")...)
	daemon.Until("the control socket", func() bool { return guest.Probe(asNobody("rxed", "status")...).Code == 0 })
	peek := guest.Try(asNobody("head", "-c0", fmt.Sprintf("/proc/%d/mem", daemon.PID))...)
	assert.Contains(t, peek.Stderr, "Permission denied", "Yama is not in force")

	harness.InBothModes(t, func(t *testing.T, files string) {
		g := guest.For(t)
		attach := asNobody("rxed", "run", "--attach", files, "--")
		devices := g.Run(append(attach, "ibv_devices")...)
		assert.Contains(t, devices, "mlx5_0")
		assert.NotContains(t, devices, "rxe0")

		g.Run(append(attach, program, "one_of_each_packet")...)
		side := harness.Side{Shell: g.Shell, Addr: "127.0.0.1", GID: rxedGID, Prefix: attach}
		harness.Pingpong(side, side, 20, "ibv_rc_pingpong", "-c", "-e")
	})
}

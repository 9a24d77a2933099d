package tests

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// rxed keeps signals from its calls in a way that depends on the kernel. The
// sandbox and setarch have it take the ways of older ones.
func TestSignalsOnOlderKernels(t *testing.T) {
	t.Parallel()
	sandbox, program := harness.Compile(t, "testdata/sandbox.c"), harness.Compile(t, "testdata/programs.c")
	prefixes := map[string][]string{"5.15": {sandbox, "old_kernel"}, "6.1": {"setarch", "--uname-2.6"}}
	for kernel, prefix := range prefixes {
		t.Run(kernel, func(t *testing.T) {
			h := harness.NewHost(t)
			succeeds := func(argv []string, stdout string) {
				assert.Equal(t, harness.Result{Stdout: stdout, Exited: true},
					h.Try(slices.Concat(prefix, argv)...), argv)
			}
			for _, name := range []string{
				"timer", "timer_without_restart", "interrupted_calls_write_nothing",
				"blocked_with_restart", "blocked_without_restart", "exits_while_blocked", "dups", "forks",
			} {
				succeeds(runner("--files=auto").command(program, name), "")
			}
			trap := runner("--files=trap")
			succeeds(trap.command(program, "timer"), "")
			succeeds(trap.script("cd /sys/class/infiniband/mlx5_0 && cat node_type & wait"), "1: CA\n")
		})
	}
}

func TestRunSaysWhichHostsWillNotDo(t *testing.T) {
	sandbox, h := harness.Compile(t, "testdata/sandbox.c"), harness.NewHost(t)
	assertRefusal(t, h.Try(sandbox, "old_kernel", "setarch", "--uname-2.6", "rxed", "run", "true"), 125,
		"Linux 5.10", "Use a newer kernel")
	assertRefusal(t, h.Try(sandbox, "listening", "rxed", "run", "true"), 125, "WSL", "networkingMode=nat")
}

// MPICH's process manager hands its ranks a description of a machine without the card.
func TestRanksDoNotSeeATopologyFromOutside(t *testing.T) {
	harness.Need(t, "lstopo-no-graphics")
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		const file = "hydra_hwloc_xmlfile_a1b2c3"
		h.Run("lstopo-no-graphics", "--of", "xml", file)
		list := run.command("env", "HWLOC_XMLFILE="+file, "lstopo-no-graphics", "--only", "osdev")
		assert.NotContains(t, h.Run(list...), "mlx5_0")
		assert.Contains(t, h.Run(append([]string{"env", "PMI_FD=5"}, list...)...), "mlx5_0")
	})
}

// Docker's root lacks CAP_SYS_PTRACE, and entry points often drop to another user.
func TestDeviceSurvivesAChangeOfUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can change its user")
	}
	program := harness.Compile(t, "testdata/programs.c")
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		asDockersRoot := func(argv ...string) string {
			cmd := h.Command(slices.Concat([]string{"setpriv", "--bounding-set=-sys_ptrace,-sys_resource,-sys_nice"},
				run.command(argv...))...)
			cmd.SysProcAttr.Credential = nil
			var out []byte
			require.NoError(t, h.Do(func() (err error) {
				out, err = cmd.CombinedOutput()
				return err
			}), "%v: %s", argv, &out)
			return string(out)
		}
		for _, name := range []string{"traffic", "dups", "low_soft_limit", "blocked_with_restart"} {
			assert.Empty(t, asDockersRoot("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", program, name))
		}
		assert.Contains(t, asDockersRoot(clientProgram(t), "changes_user"), "CAP_SYS_PTRACE")
	})
}

package stacks

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// mpirun is the command of docs/mpi.md.
var mpirun = strings.Fields("mpirun --oversubscribe --bind-to none --mca pml ucx --mca osc ucx -x UCX_TLS=rc,self")

// jobTimeout allows for ranks that spin while they wait for their turn on a CPU.
const jobTimeout = 3 * harness.DefaultTimeout

// ranksTraffic is the least that ranks.c has n ranks receive from others. Its
// atomics are not among them, since UCX sends those as active messages.
func ranksTraffic(n int) traffic {
	const longest, longMessagesEach = 300001, 4
	return traffic{Words: n * longMessagesEach * longest / wordSize, Writes: n, Reads: n}
}

func ranksProgram(t *testing.T) string {
	harness.Need(t, "mpirun", "mpicc")
	var flags []string
	for _, step := range []string{"--showme:compile", "--showme:link"} {
		out, err := exec.Command("mpicc", step).Output()
		require.NoError(t, err)
		flags = append(flags, strings.Fields(string(out))...)
	}
	return harness.Compile(t, "testdata/ranks.c", flags...)
}

func assertRanksAreRight(t *testing.T, job *harness.Process, size int) {
	t.Helper()
	out := finish(t, job)
	for rank := range size {
		assert.Contains(t, out, fmt.Sprintf("rank %d of %d is right\n", rank, size))
	}
}

func TestMPIOnOneHost(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		s := newSession(t, files)
		s.Timeout = jobTimeout
		assertRanksAreRight(t, s.Start(slices.Concat(mpirun, []string{"-np", "4", ranksProgram(t)})...), 4)
		assertCarried(t, s.Shell, ranksTraffic(4))
	})
}

func TestMPIOnTwoHosts(t *testing.T) {
	program := ranksProgram(t)
	addrs := []string{"192.0.2.1", "192.0.2.2"}
	near, far := harness.NewHost(t), harness.NewHost(t)
	near.Timeout = jobTimeout
	near.IP(fmt.Sprint("link add eth0 type veth peer name eth0 netns ", far.Start("sleep", "infinity").PID))
	hosts := []*harness.Host{near, far}
	for i, h := range hosts {
		h.IP("addr add "+addrs[i]+"/24 dev eth0", "link set eth0 up")
	}
	var daemons []*harness.Process
	for i, h := range hosts {
		daemon := h.Start("rxed", "serve", "--udp", addrs[i])
		daemon.UntilOutput("msg=serving")
		daemons = append(daemons, daemon)
	}

	// In place of ssh, the test carries mpirun's command to the other host.
	agent, request := filepath.Join(near.Dir, "agent"), filepath.Join(near.Dir, "request")
	require.NoError(t,
		os.WriteFile(agent, []byte("shift; echo \"$@\" >request.new && mv request.new request\n"), 0o644))
	job := near.Start(slices.Concat(mpirun, []string{
		"--mca", "plm_rsh_agent", "sh " + agent, "--host", strings.Join(addrs, ","),
		"rxed", "run", "--attach", "--", program,
	})...)
	job.Until("the command for the other host", func() bool { return near.Probe("test", "-e", request).Code == 0 })
	far.Start("sh", request)
	assertRanksAreRight(t, job, len(hosts))

	for i, h := range hosts {
		assertCarried(t, h.Shell, ranksTraffic(1))
		daemons[i].Signal(syscall.SIGTERM)
		assert.Regexp(t, `^(time=\S+ level=INFO .*\n)+$`, daemons[i].Wait().Stderr)
	}
}

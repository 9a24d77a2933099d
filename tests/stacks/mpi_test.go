package stacks

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// An mpi is one implementation, with the commands of docs/stacks.md.
type mpi struct {
	name, source string
	// launch takes a value for UCX_TLS. far has the launcher reach other hosts through an agent.
	launch, far string
	// suffix is that of Debian's commands, since it installs both.
	suffix string
}

var (
	openMPI = mpi{
		name: "Open MPI", source: "testdata/ranks.c", suffix: ".openmpi",
		launch: "--oversubscribe --bind-to none --mca pml ucx --mca osc ucx -x UCX_TLS=%s,self",
		far:    "--mca plm_rsh_agent %s --host %s,%s",
	}
	mpich = mpi{
		name: "MPICH", source: "testdata/ranks_mpich.c", suffix: ".mpich",
		launch: "-genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS %s,self",
		far:    "-genvnone -launcher rsh -launcher-exec %s -localhost %s -hosts %[2]s,%s",
	}
)

// forEachMPI runs a test on both of the system's implementations, or on the one under -prefix.
func forEachMPI(t *testing.T, test func(*testing.T, mpi)) {
	installed := []mpi{openMPI, mpich}
	if prefix := flag.Lookup("prefix").Value.String(); prefix != "" {
		only := mpich
		if _, err := os.Stat(prefix + "/bin/ompi_info"); err == nil {
			only = openMPI
		}
		only.suffix = ""
		installed = []mpi{only}
	}
	for _, m := range installed {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

func (m mpi) command(transport string, ranks int, rest ...string) []string {
	flags := strings.Fields(fmt.Sprintf(m.launch, transport))
	return slices.Concat([]string{"mpiexec" + m.suffix}, flags, []string{"-np", strconv.Itoa(ranks)}, rest)
}

func (m mpi) program(t *testing.T, h *harness.Host) string {
	compile := strings.Fields(h.Run("mpicc"+m.suffix, "-show"))
	return harness.Compile(t, m.source, compile[1:]...)
}

// jobTimeout allows for ranks that spin while they wait for their turn on a CPU.
const jobTimeout = 3 * harness.DefaultTimeout

// ranksTraffic is the least that ranks.c has n ranks receive from others. An
// implementation may send puts, gets and atomics as messages.
func ranksTraffic(n int) traffic {
	const longest, longMessagesEach = 300001, 4
	return traffic{Words: n * longMessagesEach * longest / wordSize, Reads: n}
}

func assertRanksAreRight(t *testing.T, job *harness.Process, size int) {
	t.Helper()
	out := finish(t, job)
	for rank := range size {
		assert.Contains(t, out, fmt.Sprintf("rank %d of %d is right\n", rank, size))
	}
}

func TestMPIOnOneHost(t *testing.T) {
	forEachMPI(t, func(t *testing.T, m mpi) {
		for _, test := range []struct {
			name, transport string
			ranks           int
			flags           []string
		}{
			{"rc", "rc_x", 3, nil},
			{"dc", "dc_x", 3, []string{"--files=trap"}},
			{"rc lossy", "rc_x", 2, lossy},
			{"dc lossy", "dc_x", 2, lossy},
		} {
			t.Run(test.name, func(t *testing.T) {
				s := newSession(t, test.flags...)
				s.Timeout = jobTimeout
				job := s.Start(m.command(test.transport, test.ranks, m.program(t, s.Host))...)
				assertRanksAreRight(t, job, test.ranks)
				assertCarried(t, s.Shell, ranksTraffic(test.ranks))
			})
		}
	})
}

func TestMPIOnTwoHosts(t *testing.T) {
	forEachMPI(t, func(t *testing.T, m mpi) {
		for _, transport := range []string{"rc_x", "dc_x"} {
			t.Run(transport, func(t *testing.T) { runOnTwoHosts(t, m, transport) })
		}
	})
}

func runOnTwoHosts(t *testing.T, m mpi, transport string) {
	harness.NeedUserNamespaces(t)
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

	// In place of ssh, the agent leaves the launcher's command for the other host, and relays its output.
	agent, request := filepath.Join(near.Dir, "agent"), filepath.Join(near.Dir, "request")
	script := fmt.Sprintf(`#!/bin/sh
shift; mkfifo %[1]s.out; echo "exec >%[1]s.out 2>&1;" "$@" >%[1]s.new; mv %[1]s.new %[1]s; exec cat %[1]s.out
`, request)
	require.NoError(t, os.WriteFile(agent, []byte(script), 0o755))
	flags := strings.Fields(fmt.Sprintf(m.far, agent, addrs[0], addrs[1]))
	flags = append(flags, "rxed", "run", "--attach", "--", m.program(t, near))
	job := near.Start(m.command(transport, len(hosts), flags...)...)
	job.Until("the command for the other host", func() bool { return near.Probe("test", "-e", request).Code == 0 })
	// Open MPI 5 hangs if two hosts have one name: its ranks disagree on which are neighbours.
	far.Start("unshare", "--map-current-user", "--keep-caps", "--uts", "sh", "-c", "hostname far && sh "+request)
	assertRanksAreRight(t, job, len(hosts))

	for i, h := range hosts {
		assertCarried(t, h.Shell, ranksTraffic(1))
		daemons[i].Signal(syscall.SIGTERM)
		assert.Regexp(t, `^(time=\S+ level=INFO .*\n)+$`, daemons[i].Wait().Stderr)
	}
}

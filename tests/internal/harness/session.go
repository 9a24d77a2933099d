package harness

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/tests/internal/spawn"
)

// InBothModes runs a test once for each way in which the device's files can
// appear. It passes the flag that chooses the way.
func InBothModes(t *testing.T, test func(t *testing.T, files string)) {
	t.Helper()
	t.Run("namespace", func(t *testing.T) {
		NeedUserNamespaces(t)
		test(t, "--files=namespace")
	})
	t.Run("trap", func(t *testing.T) { test(t, "--files=trap") })
}

var checked = flag.Bool("check", false, "give every Session --check, so that any finding fails its test")

// A Session is one `rxed run`. The programs that it starts share its devices.
// The test fails unless rxed exits with status 0 having printed nothing.
type Session struct {
	*Shell
	Host *Host

	cmd         *exec.Cmd
	stderr      spawn.Buffer
	mayComplain bool
}

// NewSession starts `rxed run` with the given flags on a Host of its own.
func NewSession(t testing.TB, flags ...string) *Session {
	t.Helper()
	return NewHost(t).Session(flags...)
}

// Session starts `rxed run` with the given flags, and waits until it is ready.
func (h *Host) Session(flags ...string) *Session {
	t := h.t
	t.Helper()
	run := slices.Concat([]string{"rxed", "run"}, flags)
	if *checked {
		run = append(run, "--check")
	}
	s := &Session{Host: h, cmd: h.Command(append(run, "--", agent(t))...)}
	near, far := socketPair(t)
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = far, &s.stderr, &s.stderr
	s.cmd.WaitDelay = time.Second
	err := h.Launch(s.cmd)
	far.Close()
	require.NoError(t, err)
	s.Shell = newShell(t, strings.Join(run, " "), near)
	t.Cleanup(s.Close)
	s.Probe("true")
	return s
}

// For returns the session for use by a subtest, which must not close it.
func (s *Session) For(t testing.TB) *Session {
	return &Session{Shell: s.Shell.For(t), Host: s.Host.For(t)}
}

// Close kills the programs that still run and waits for rxed to exit.
func (s *Session) Close() {
	s.t.Helper()
	if s.closed {
		return
	}
	if s.t.Failed() {
		s.logStatus()
	}
	s.close()
	s.client.Close()
	watchdog := time.AfterFunc(s.Timeout, func() { _ = s.cmd.Process.Kill() }) // Wait reports it
	defer watchdog.Stop()
	assert.NoError(s.t, s.cmd.Wait(), s.name)
	if said := s.stderr.String(); said != "" && (s.t.Failed() || !s.mayComplain) {
		s.t.Errorf("%s printed:\n%s", s.name, tail(said))
	}
}

// logStatus shows where the queues of a failed test stood. rxed may be dead or stuck.
func (s *Session) logStatus() {
	s.Timeout = 5 * time.Second
	p := &Process{shell: s.Shell, command: "rxed status"}
	if s.call("Start", []string{"rxed", "status"}, &p.PID) == nil && s.call("Wait", p.PID, new(Result)) == nil {
		s.processes = append(s.processes, p)
	}
}

// ExpectComplaints lets rxed print explanations, for a test that provokes errors.
func (s *Session) ExpectComplaints() { s.mayComplain = true }

// Complaints closes the session and returns all that rxed printed.
func (s *Session) Complaints() string {
	s.t.Helper()
	s.ExpectComplaints()
	s.Close()
	return s.stderr.String()
}

// Status decodes the output of `rxed status --json` into status.
func (s *Session) Status(status any) {
	s.t.Helper()
	result := s.Probe("rxed", "status", "--json")
	require.Zero(s.t, result.Code, result.Stderr)
	require.NoError(s.t, json.Unmarshal([]byte(result.Stdout), status), result.Stdout)
}

// StartCMServer starts a program and waits until it listens on an rdma_cm port.
func (s *Session) StartCMServer(port int, argv ...string) *Process {
	s.t.Helper()
	p := s.Start(argv...)
	p.Until(fmt.Sprintf("a listener on rdma_cm port %d", port), func() bool { return s.listensOn(port) })
	return p
}

func (s *Session) listensOn(port int) bool {
	s.t.Helper()
	var status struct {
		Devices []struct{ Listeners []struct{ Port int } }
	}
	s.Status(&status)
	for _, device := range status.Devices {
		for _, listener := range device.Listeners {
			if listener.Port == port {
				return true
			}
		}
	}
	return false
}

// Counter reads one of a device's files under counters or hw_counters, such as
// "counters/port_xmit_packets". The files lag a little; see UntilCounter.
func (s *Session) Counter(device, file string) uint64 {
	s.t.Helper()
	result := s.Probe("cat", "/sys/class/infiniband/"+device+"/ports/1/"+file)
	value, err := strconv.ParseUint(strings.TrimSpace(result.Stdout), 10, 64)
	require.NoError(s.t, err, result.Stderr)
	return value
}

// UntilCounter waits for a counter to reach a value, and returns what it read.
func (s *Session) UntilCounter(device, file string, atLeast uint64) (value uint64) {
	s.t.Helper()
	s.Until(fmt.Sprintf("%s of %s to reach %d", file, device, atLeast), func() bool {
		value = s.Counter(device, file)
		return value >= atLeast
	})
	return value
}

func agent(t testing.TB) string {
	t.Helper()
	return BuildGo(t, module+"/tests/internal/spawn/agent")
}

// socketPair returns an end for this process and an end for a child.
func socketPair(t testing.TB) (net.Conn, *os.File) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	near := os.NewFile(uintptr(fds[0]), "near")
	defer near.Close()
	conn, err := net.FileConn(near)
	require.NoError(t, err)
	return conn, os.NewFile(uintptr(fds[1]), "far")
}

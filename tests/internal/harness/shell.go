package harness

import (
	"fmt"
	"io"
	"net/rpc"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/spawn"
)

// DefaultTimeout is generous, because only a test that is failing reaches it.
const DefaultTimeout = 60 * time.Second

// A Shell starts programs in one place. Its methods end the test on any error.
type Shell struct {
	// Timeout bounds each wait.
	Timeout time.Duration

	t      testing.TB
	name   string
	client *rpc.Client

	mu        sync.Mutex
	processes []*Process
	closed    bool
}

func newShell(t testing.TB, name string, conn io.ReadWriteCloser) *Shell {
	root := Shell{Timeout: DefaultTimeout, name: name, client: rpc.NewClient(conn)}
	t.Cleanup(func() { root.client.Close() })
	return root.For(t)
}

// For returns a Shell in the same place whose programs and failures belong to a subtest.
func (s *Shell) For(t testing.TB) *Shell {
	sub := &Shell{Timeout: s.Timeout, t: t, name: s.name, client: s.client}
	t.Cleanup(sub.close)
	return sub
}

// Start starts a program in the background.
func (s *Shell) Start(argv ...string) *Process {
	s.t.Helper()
	p := s.start(argv)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = append(s.processes, p)
	return p
}

// Run runs a program that must succeed, and returns its standard output.
func (s *Shell) Run(argv ...string) string {
	s.t.Helper()
	return s.Start(argv...).Succeed()
}

// Try runs a program that may fail.
func (s *Shell) Try(argv ...string) Result {
	s.t.Helper()
	return s.Start(argv...).Wait()
}

// Probe is like Try but leaves the program out of the log, for use in Until.
func (s *Shell) Probe(argv ...string) Result {
	s.t.Helper()
	return s.start(argv).Wait()
}

// Until waits for a condition.
func (s *Shell) Until(what string, holds func() bool) {
	s.t.Helper()
	deadline := time.Now().Add(s.Timeout)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("%s: waited %v for %s", s.name, s.Timeout, what)
		}
		time.Sleep(pause)
	}
}

// StartTCPServer starts a program and waits until it listens on a TCP port.
func (s *Shell) StartTCPServer(port int, argv ...string) *Process {
	s.t.Helper()
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, port))
	p := s.Start(argv...)
	p.Until(fmt.Sprintf("a listener on TCP port %d", port), func() bool {
		return listening.MatchString(s.Probe("cat", "/proc/net/tcp", "/proc/net/tcp6").Stdout)
	})
	return p
}

func (s *Shell) start(argv []string) *Process {
	s.t.Helper()
	Need(s.t, argv[0])
	p := &Process{shell: s, command: strings.Join(argv, " ")}
	require.NoError(s.t, s.call("Start", argv, &p.PID), "%s: starting %s", s.name, p.command)
	return p
}

func (s *Shell) call(method string, args, reply any) error {
	select {
	case call := <-s.client.Go("Service."+method, args, reply, nil).Done:
		return call.Error
	case <-time.After(s.Timeout):
		return fmt.Errorf("timed out after %v", s.Timeout)
	}
}

// close kills the programs that still run, and logs them all if the test has failed.
func (s *Shell) close() {
	s.t.Helper()
	if s.closed {
		return
	}
	s.closed = true
	for _, p := range s.processes {
		var state spawn.State
		if err := s.call("Stop", p.PID, &state); err != nil {
			s.t.Logf("%s$ %s\n[lost: %v]", s.name, p.command, err)
		} else if s.t.Failed() {
			s.t.Logf("%s$ %s\n%s%s[exit status %d]", s.name, p.command,
				tail(state.Stdout), tail(state.Stderr), state.Code)
		}
	}
}

// tail keeps a runaway program from burying the rest of the log.
func tail(output string) string {
	const limit = 16 << 10
	if len(output) <= limit {
		return output
	}
	return "[...]" + output[len(output)-limit:]
}

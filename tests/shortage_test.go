package tests

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func leakProgram(t *testing.T) string { return harness.Compile(t, "testdata/leaks.c") }

// limitFiles sets the soft limit on a running process's open files.
func limitFiles(h *harness.Host, pid, limit int) {
	h.Run("prlimit", "--pid", strconv.Itoa(pid), "--nofile="+strconv.Itoa(limit)+":")
}

func TestLeakedDescriptorsHurtOnlyTheirClient(t *testing.T) {
	h := harness.NewHost(t)
	daemon := startDaemon(h)
	idle := descriptorsOf(t, daemon.PID)
	limitFiles(h, daemon.PID, 192)
	for _, leak := range []string{"completion_channels", "cm_channels", "xrc_domains", "processes"} {
		t.Run(leak, func(t *testing.T) {
			h := h.For(t)
			s := h.Session("--attach")
			leaker := s.Start(leakProgram(t), leak)
			leaker.UntilOutput("refused")

			h.Run("rxed", "run", "--attach", harness.Compile(t, "testdata/programs.c"), "traffic")
			h.Run("rxed", "status")

			leaker.Signal(syscall.SIGUSR1)
			leaker.Succeed()
			said := s.Complaints()
			if leak != "processes" { // a run explains those that have opened a device
				assert.Regexp(t, `failed with ENFILE\n  rxed holds \d+ descriptors for this client`, said)
			}
			untilNoMoreDescriptors(t, h.Shell, daemon.PID, idle)
		})
	}
}

func TestIdleConnectionsHurtOnlyTheirClient(t *testing.T) {
	const hoard = `import socket, time
held = [socket.socket(socket.AF_UNIX) for _ in range(300)]
for s in held:
    s.connect("rxed.sock")
print(held[-1].recv(999).decode(), flush=True)
time.sleep(60)`
	h := harness.NewHost(t)
	daemon := startDaemon(h)
	limitFiles(h, daemon.PID, 192)
	h.Start("/usr/bin/python3", "-c", hoard).UntilOutput("cannot take another connection")
	h.Run("rxed", "run", "--attach", harness.Compile(t, "testdata/programs.c"), "traffic")
	assert.NotContains(t, daemon.State().Stderr, "cannot accept")
}

// With no number free, Linux delivers a message without its descriptors.
func TestDroppedDescriptorsFailOnlyOneCall(t *testing.T) {
	for _, c := range []struct{ short, program, explanation string }{
		{"daemon", "opens_twice", "the daemon cannot receive the process's memory"},
		{"daemon", "asks_twice", "ibv_create_comp_channel failed with ENFILE"},
		{"launcher", "asks_twice", "in rxed run the limit on open files has been reached"},
	} {
		t.Run(c.short+" "+c.program, func(t *testing.T) {
			h := harness.NewHost(t)
			daemon := startDaemon(h)
			run := h.Start("rxed", "run", "--attach", leakProgram(t), c.program)
			run.UntilOutput("started")
			short := map[string]int{"daemon": daemon.PID, "launcher": run.PID}[c.short]

			limitFiles(h, short, 3)
			run.Signal(syscall.SIGUSR1)
			run.UntilOutput("refused")
			run.UntilOutput(c.explanation)
			limitFiles(h, short, 1024)
			run.Signal(syscall.SIGUSR1)
			run.Succeed()
		})
	}
}

func TestClientWaitsWhileTheDaemonCannotAccept(t *testing.T) {
	h := harness.NewHost(t)
	daemon := startDaemon(h)
	limitFiles(h, daemon.PID, 3)
	status := h.Start("rxed", "status")
	daemon.UntilOutput("cannot accept a client")
	limitFiles(h, daemon.PID, 1024)
	assert.Contains(t, status.Succeed(), "mlx5_0")
}

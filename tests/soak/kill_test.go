//go:build soak

package soak

import (
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// A fate is what happens to a client, which is an `rxed run --attach` and its program.
type fate struct {
	name              string
	program, launcher bool // which of the two get the signals
	signals           []syscall.Signal
}

var fates = []fate{
	{"program killed", true, false, []syscall.Signal{syscall.SIGKILL}},
	{"launcher killed", false, true, []syscall.Signal{syscall.SIGKILL}},
	{"both killed", true, true, []syscall.Signal{syscall.SIGKILL}},
	{"both stopped, then killed", true, true, []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL}},
	{"program stopped, then continued", true, false, []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT}},
	{"launcher stopped, then continued", false, true, []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT}},
}

// A phase is the output of workers.c after which a client's time starts to run.
type phase struct{ name, after string }

var phases = []phase{{"while starting", ""}, {"while setting up", "pid "}, {"while working", "working"}}

// works are the cases of workers.c that a victim runs. A death in bulk leaves the
// card the most to clear up, so that one comes twice as often.
var works = []string{"streams", "streams_on_many", "streams_on_many", "churns", "connects", "configures_keys"}

// A victim is one round of the soak.
type victim struct {
	work, files string
	fate        fate
	phase       phase
	delay       time.Duration
}

func chooseVictim(number int) victim {
	r := rand.New(rand.NewPCG(*seed, uint64(number)))
	v := victim{
		work: pick(r, works), files: pick(r, fileModes), fate: pick(r, fates),
		delay: time.Duration(float64(100*time.Microsecond) * math.Pow(1000, r.Float64())), // each decade as likely
	}
	if v.fate.launcher {
		v.phase = pick(r, phases)
	} else {
		v.phase = pick(r, phases[1:]) // there is no program yet in the first
	}
	return v
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func (v victim) meetFate(t *testing.T, h *harness.Host, workers string) {
	client := h.Start("rxed", "run", "--attach", v.files, "--", workers, v.work)
	client.UntilOutput(v.phase.after)
	time.Sleep(v.delay)

	target := client.PID
	switch {
	case v.fate.program && v.fate.launcher:
		target = -client.PID
	case v.fate.program:
		_, err := fmt.Sscanf(client.State().Stdout, "pid %d", &target)
		require.NoError(t, err)
	}
	for _, signal := range v.fate.signals {
		require.NoError(t, syscall.Kill(target, signal))
		awaitProgress(t, h)
	}

	want := 128 + int(syscall.SIGKILL)
	if v.fate.signals[len(v.fate.signals)-1] == syscall.SIGCONT {
		client.UntilOutput("working")
		client.Signal(syscall.SIGTERM)
		want = 0
	}
	result := client.Wait()
	assert.Equal(t, want, result.Code)
	if want == 0 || !v.fate.launcher { // a program may see a verb fail just before it follows its launcher
		assert.Empty(t, result.Stderr)
	}
}

func TestKilledClients(t *testing.T) {
	harness.NeedUserNamespaces(t)
	workers := harness.Compile(t, workersSource)
	h := harness.NewHost(t)
	daemon := h.Start("rxed", "serve", "--metrics", metricsAddr)
	daemon.UntilOutput("msg=serving")
	count := newTally(t, "clients killed or stopped")

	warmUp := func() {
		for _, work := range works {
			client := h.Start("rxed", "run", "--attach", "--", workers, work)
			client.UntilOutput("working")
			client.Signal(syscall.SIGTERM)
			client.Succeed()
		}
	}
	soakDaemon(t, h, daemon, warmUp, func() {
		count.repeat(0, *victims, *atOnce, func(number int) {
			v := chooseVictim(number)
			labels := []string{v.work, v.fate.name, v.phase.name}
			count.round(t, number, labels, func(t *testing.T) { v.meetFate(t, h.For(t), workers) })
		})
	})
}

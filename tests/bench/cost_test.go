//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func load(t *testing.T, h *harness.Host, what string, n int) func() float64 {
	t.Helper()
	program := harness.Compile(t, "testdata/load.c")
	return func() float64 { return column(t, h.Run("rxed", "run", "--", program, what, strconv.Itoa(n)), 0) }
}

func TestAmongIdleQPs(t *testing.T) {
	h := harness.NewHost(t)
	compare("µs", gauge{"A WRITE among 1,000 idle QPs", load(t, h, "latency", 1000)},
		gauge{"alone", load(t, h, "latency", 0)})
}

// activity returns the nanoseconds that a process's threads have run, and how often.
func activity(t *testing.T, pid int) (ran, wakeUps float64) {
	t.Helper()
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	require.NoError(t, err)
	for _, name := range files {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		ran, wakeUps = ran+column(t, string(text), 0), wakeUps+column(t, string(text), 2)
	}
	return ran, wakeUps
}

func TestIdle(t *testing.T) {
	h := harness.NewHost(t)
	inASecond := func(argv ...string) (ran, wakeUps float64) {
		p := h.Start(append([]string{"rxed", "run", "--"}, argv...)...)
		defer p.Wait()
		defer p.Signal(syscall.SIGTERM)
		p.UntilOutput("ready")
		time.Sleep(time.Second)
		ranBefore, wakeUpsBefore := activity(t, p.PID)
		time.Sleep(time.Second)
		ran, wakeUps = activity(t, p.PID)
		return ran - ranBefore, wakeUps - wakeUpsBefore
	}
	program := harness.Compile(t, "testdata/load.c")
	compare("% of a core", gauge{"An open device, idle", func() float64 {
		ran, _ := inASecond(program, "idle", "0")
		return ran / 1e7
	}})
	compare("ms", gauge{"The next post, longest of 5", load(t, h, "first_post", 5)})
	compare("a second", gauge{"Wake-ups with no client", func() float64 {
		_, wakeUps := inASecond("sh", "-c", "echo ready; exec sleep 60")
		return wakeUps
	}})
}

func timed(h *harness.Host, times int, command string) func() float64 {
	return func() float64 {
		start := time.Now()
		h.Run("sh", "-ec", strings.Repeat(command+"\n", times))
		return time.Since(start).Seconds() * 1e3 / float64(times)
	}
}

func TestLauncher(t *testing.T) {
	h := harness.NewHost(t)
	compareVersions(t, "ms", gauge{"`rxed run -- true`", timed(h, 20, "rxed run -- true")})

	h.Run("sh", "-ec",
		`for i in $(seq 40); do printf '#include <infiniband/verbs.h>\n#include <stdio.h>\n`+
			`int f(void) { return puts("%d"); }\n' $i >$i.c; done`)
	const build = "make -sBj2 $(seq -f %g.o 40)"
	compare("ms",
		gauge{"`make -j2` of 40 C files, namespace mode", timed(h, 1, "rxed run --files=namespace -- "+build)},
		gauge{"native", timed(h, 1, build)})
	compare("ms", gauge{"The same, trap mode", timed(h, 1, "rxed run --files=trap -- "+build)},
		gauge{"native", timed(h, 1, build)})
}

func TestScale(t *testing.T) {
	h, program := harness.NewHost(t), harness.Compile(t, "testdata/load.c")
	peak := func(what string, n int) func() float64 {
		return func() float64 {
			out := h.Run("rxed", "run", "--", "sh", "-ec",
				fmt.Sprintf("%s %s %d; cat /proc/$PPID/status", program, what, n))
			return column(t, regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(out)[1], 0) / 1024
		}
	}
	for _, c := range []struct {
		name, what string
		n          int
	}{
		{"10,000 QPs", "qps", 10000}, {"100,000 MRs", "mrs", 100000}, {"A message of 1 GiB", "message", 1 << 30},
		{"64 client processes", "clients", 64},
	} {
		compare("ms", gauge{c.name, load(t, h, c.what, c.n)}, gauge{"a tenth", load(t, h, c.what, c.n/10)})
		compare("MiB", gauge{c.name + ", rxed's peak memory", peak(c.what, c.n)},
			gauge{"a tenth", peak(c.what, c.n/10)})
	}
}

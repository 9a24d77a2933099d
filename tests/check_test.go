package tests

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/rxe/rxetest"
	"github.com/rxed/rxed/tests/internal/harness"
)

const (
	checkSource = "testdata/check.c"
	exitFinding = 66
)

func startChecked(h *harness.Host, program, name string, flags ...string) *harness.Process {
	return h.Start(slices.Concat([]string{"rxed", "run", "--check"}, flags, []string{"--", program, name})...)
}

// checkTwin waits for a case of twins.h. A bug must draw its one finding, and its twin nothing.
func checkTwin(t *testing.T, name string, p *harness.Process) {
	t.Helper()
	result := p.Wait()
	if !strings.HasPrefix(name, "bug_") {
		assert.Zero(t, result.Code, name)
		assert.Empty(t, result.Stderr, name)
		return
	}
	assert.Equal(t, exitFinding, result.Code, name)
	assert.Contains(t, result.Stderr, "exits 66 for: "+strings.TrimSpace(result.Stdout)+" (1)\n", name)
	assert.Contains(t, result.Stderr, "\n  fix: ", name)
}

func casesOf(h *harness.Host, program string) []string {
	return slices.DeleteFunc(strings.Fields(h.Run(program)), func(name string) bool {
		return !strings.HasPrefix(name, "bug_") && !strings.HasPrefix(name, "ok_")
	})
}

func TestCheckFindsBugsAndPassesTheirTwins(t *testing.T) {
	h := harness.NewHost(t)
	for _, program := range []string{
		harness.Compile(t, checkSource), harness.Compile(t, "testdata/check_sanitized.c", "-fsanitize=address"),
	} {
		for _, name := range casesOf(h, program) {
			t.Run(name, func(t *testing.T) { checkTwin(t, name, startChecked(h.For(t), program, name)) })
		}
	}
}

func TestCheckExplainsHangs(t *testing.T) {
	t.Parallel()
	h, program := harness.NewHost(t), harness.Compile(t, "testdata/check_hangs.c")
	running := map[string]*harness.Process{} // all at once, since they only wait
	for _, name := range casesOf(h, program) {
		running[name] = startChecked(h, program, name)
	}
	for name, p := range running {
		if strings.HasPrefix(name, "bug_") {
			p.Until("a finding for "+name, func() bool { return strings.Contains(p.State().Stderr, "finding: ") })
			p.Signal(syscall.SIGTERM)
		}
		checkTwin(t, name, p)
	}
}

func TestFindingNamesBothEndsAndTheirFunctions(t *testing.T) {
	h := harness.NewHost(t)
	page := filepath.Join(h.Dir, "report.html")
	said := startChecked(h, harness.Compile(t, checkSource),
		"bug_dontneed_under_a_peer", "--report", page).Wait().Stderr
	assert.Regexp(t, `under rkey 0x\w+, a WRITE by QP 0x101 of pid \d+ on mlx5_0 writes the 1024 bytes at 0x`, said)
	assert.Contains(t, said, "MADV_DONTNEED took the 4096 bytes at 0x")
	if runtime.GOARCH == "amd64" {
		assert.Contains(t, said, "QP 0x102, created in open_end: finding: ")
		assert.Contains(t, said, "registered in pin,")
	}
	html, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Contains(t, string(html), "<code>stale_registration</code>")
}

func TestCheckWorksAttachedAndOnlyForItsOwnRun(t *testing.T) {
	h, program := harness.NewHost(t), harness.Compile(t, checkSource)
	socket := "--socket=" + filepath.Join(h.Dir, "rxed.sock")
	daemon := h.Start("rxed", "serve", socket)
	daemon.Until("the control socket", func() bool { return h.Probe("rxed", "status", socket).Code == 0 })
	events := h.Start("rxed", "events", "--json", socket)
	events.Until("its subscription", func() bool { return events.State().Stderr != "" })

	for _, name := range []string{"bug_munmap", "ok_munmap", "bug_forwards_a_read", "bug_buffer_reused"} {
		checkTwin(t, name, startChecked(h, program, name, "--attach", socket))
	}
	events.Until("the finding", func() bool { return strings.Contains(events.State().Stdout, `"kind":"finding"`) })

	// One run stays checked while another, which is not, makes the same mistake.
	idle := startChecked(h, harness.Compile(t, "testdata/check_hangs.c"), "bug_wrong_record", "--attach", socket)
	idle.Until("its finding", func() bool { return idle.State().Stderr != "" })
	plain := h.Try("rxed", "run", "--attach", socket, "--", program, "bug_forwards_a_read")
	assert.Zero(t, plain.Code)
	assert.Empty(t, plain.Stderr)

	leaky := h.Try("rxed", "run", "--attach", socket, "--fail-on=leaks", "--", program, "ok_munmap")
	assert.Equal(t, exitFinding, leaky.Code)
}

func TestVerdict(t *testing.T) {
	h, program := harness.NewHost(t), harness.Compile(t, checkSource)
	for _, c := range []struct {
		flags, name string
		code        int
		says        string // or nothing at all
	}{
		{"", "bug_munmap", 0, ""},
		{"--check --allow stale_registration", "bug_munmap", 0, ""},
		{"--check --quiet", "bug_munmap", exitFinding, "for: stale_registration (1)"},
		{"--check", "no_such_case", 1, "no case"},
		{"--check", "ignores_a_failure", 0, "remote access error"},
		{"--fail-on failures", "ignores_a_failure", exitFinding, "for: key_out_of_range (1)"},
		{"--fail-on key_out_of_range", "ignores_a_failure", exitFinding, "for: key_out_of_range (1)"},
		{"--fail-on failures --allow key_out_of_range", "ignores_a_failure", 0, ""},
		{"--fail-on leaks", "ok_munmap", exitFinding, "memory region (3)"},
		{"--fail-on leaks", "ok_munmap", exitFinding, "memory region (1)"}, // its other context
		{"--fail-on leaks,failures,unfired --fault duplicate", "ok_tidy", 0, ""},
		{"--fail-on unfired --fault drop,qp=0x999", "ok_tidy", exitFinding, "for: unfired (1)"},
		{"--fail-on leeks", "ok_tidy", 125, `"leeks" is not failures, unfired, leaks or a reason`},
	} {
		result := h.Try(slices.Concat([]string{"rxed", "run"}, strings.Fields(c.flags),
			[]string{"--", program, c.name})...)
		assert.Equal(t, c.code, result.Code, c)
		assert.Contains(t, result.Stderr, c.says, c)
		assert.Equal(t, c.says == "", result.Stderr == "", c)
	}
}

func TestCheckReachesTheProgramsOfAGoTest(t *testing.T) {
	fabric := rxetest.New(t, rxe.Config{Check: true})
	fabric.Allow("stale_registration")
	out, err := fabric.Command(harness.Compile(t, "../examples/check/stale.c")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Len(t, fabric.Findings(), 1)
	assert.ErrorIs(t, fabric.Findings()[0], rxe.Reason("stale_registration"))
}

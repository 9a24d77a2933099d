package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestAwkwardPrograms(t *testing.T) {
	const source = "testdata/programs.c"
	harness.InBothModes(t, func(t *testing.T, files string) { healthy(t, source, files) })
	t.Run("attached", func(t *testing.T) {
		h := harness.NewHost(t)
		startDaemon(h)
		harness.Cases(t, source, func(t *testing.T, argv ...string) { h.For(t).Session("--attach").Run(argv...) })
	})
}

func TestDescriptorsOfAnyNumber(t *testing.T) {
	const source = "testdata/moved_descriptors.c"
	harness.InBothModes(t, func(t *testing.T, files string) { healthy(t, source, files, "--any-descriptor") })

	result := harness.NewHost(t).Try("rxed", "run", harness.Compile(t, source), "channel_after_dup2")
	assert.Contains(t, result.Stderr, "`rxed run --any-descriptor`")
}

func TestUnmappingARegisteredBuffer(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		s := harness.NewSession(t, files)
		s.Run(clientProgram(t), "unmaps")
		assert.Contains(t, s.Complaints(), "mapped")
	})
}

func TestProgramsUnderTools(t *testing.T) {
	program := harness.Compile(t, "testdata/programs.c")
	sanitized := harness.Compile(t, "testdata/programs_sanitized.c", "-fsanitize=address")
	harness.InBothModes(t, func(t *testing.T, files string) {
		session := harness.NewSession(t, files)
		t.Run("AddressSanitizer", func(t *testing.T) { session.For(t).Run(sanitized, "threads") })
		t.Run("valgrind", func(t *testing.T) {
			// It cannot see the card's writes, and so takes them for undefined.
			session.For(t).Run("valgrind", "--quiet", "--undef-value-errors=no",
				"--error-exitcode=1", program, "traffic")
		})
		t.Run("gdb", func(t *testing.T) {
			out := session.For(t).Run("gdb", "-nx", "-batch", "-return-child-result",
				"-ex", "break transfer", "-ex", "run",
				"-ex", "continue", "-ex", "continue", "-ex", "continue", "--args", program, "forks")
			assert.Equal(t, 3, strings.Count(out, "Breakpoint 1, transfer"))
			assert.Contains(t, out, "exited normally")
		})
	})
}

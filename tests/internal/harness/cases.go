package harness

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Cases compiles a C program built on testdata/cases.h and calls test, in a
// subtest, with the command line of each of its cases.
func Cases(t *testing.T, source string, test func(t *testing.T, argv ...string)) {
	t.Helper()
	program := Compile(t, source)
	names, err := exec.Command(program).Output()
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range strings.Fields(string(names)) {
		t.Run(name, func(t *testing.T) { test(t, program, name) })
	}
}

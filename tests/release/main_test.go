// Package release holds rxed to what it has released: commands, flags, JSON fields,
// reason names, Go names and the control socket may grow, but never shrink or change.
//
// It builds the release from the repository's history and compares the two, so there is
// no list here that could be brought into line with a mistake.
package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

const (
	releaseCommit = "afe185d085768e18362247454427f49aa3293db1"
	checkout      = "../.."
)

func TestMain(m *testing.M) { harness.Main(m) }

// A release is the source of releaseCommit, and its command.
type release struct{ dir, rxed string }

var (
	building sync.Once
	errBuild error
)

// released builds the release once, beside today's rxed, where the harness clears up.
func released(t *testing.T) release {
	t.Helper()
	harness.Need(t, "git", "tar")
	// Under sudo the checkout is another user's.
	git := []string{"git", "-c", "safe.directory=*", "-C", checkout}
	if run("", append(git, "cat-file", "-e", releaseCommit)...) != nil {
		why := "this needs commit " + releaseCommit + ": use a git clone, and if that is shallow, git fetch --unshallow"
		if os.Getenv("CI") != "" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	dir := filepath.Join(filepath.Dir(harness.Rxed(t)), "release")
	r := release{dir, filepath.Join(dir, "rxed")}
	building.Do(func() {
		for _, step := range []struct {
			dir  string
			argv []string
		}{
			{"", append(git, "archive", "--prefix=release/", "--output", dir+".tar", releaseCommit)},
			{filepath.Dir(dir), []string{"tar", "-xf", dir + ".tar"}},
			{dir, []string{"go", "build", "-buildvcs=false", "-o", r.rxed, "./cmd/rxed"}},
		} {
			if errBuild == nil {
				errBuild = run(step.dir, step.argv...)
			}
		}
	})
	require.NoError(t, errBuild)
	return r
}

func run(dir string, argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", argv, err, out)
	}
	return nil
}

// program compiles one of the release's own test programs.
func (r release) program(t *testing.T, name string) string {
	return harness.Compile(t, filepath.Join(r.dir, "tests/testdata", name+".c"))
}

// A surface is the names in one part of the interface.
type surface map[string]bool

// assertKept checks that today has all that the release had. An example from the
// release shows that the names were really collected.
func assertKept(t *testing.T, was, is surface, example string) {
	t.Helper()
	require.Contains(t, was, example)
	for name := range was {
		assert.True(t, is[name], "released, and now gone or changed: %s", name)
	}
}

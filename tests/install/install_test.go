// Package install tries each way of getting rxed that docs/install.md gives.
package install

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

const module = "github.com/rxed/rxed"

func TestMain(m *testing.M) { harness.Main(m) }

// A place is a directory in which to run git and go, as the test's own user.
type place struct {
	t   *testing.T
	dir string
	env []string
}

// checkout is the top of the repository.
func checkout(t *testing.T) place {
	dir, err := filepath.Abs("../..")
	require.NoError(t, err)
	if _, err := os.Stat(filepath.Join(dir, ".git")); err != nil {
		t.Skip("this is not a git checkout")
	}
	// Under sudo the checkout is another user's.
	config := filepath.Join(t.TempDir(), "gitconfig")
	require.NoError(t, os.WriteFile(config, []byte("[safe]\ndirectory = *\n"), 0o600))
	return place{t, dir, []string{"GIT_CONFIG_GLOBAL=" + config, "GOFLAGS=-buildvcs=true", "GOPROXY=off", "GOWORK=off"}}
}

func (p place) run(argv ...string) string {
	p.t.Helper()
	cmd := exec.CommandContext(p.t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), p.env...)
	out, err := cmd.CombinedOutput()
	require.NoError(p.t, err, "%v: %s", argv, out)
	return strings.TrimSpace(string(out))
}

func (p place) commit() string { return p.run("git", "rev-parse", "HEAD") }

// assertMainJob runs the stock pingpong on the rxed at a path.
func assertMainJob(t *testing.T, h *harness.Host, rxed string) {
	t.Helper()
	harness.Need(t, "ibv_rc_pingpong", "ss")
	const job = `ibv_rc_pingpong -g 3 -c -n 20 &
until ss -Hltn | grep -q :18515; do sleep .01; done
ibv_rc_pingpong -g 3 -c -n 20 127.0.0.1 && wait $!`
	result := h.Try(rxed, "run", "--", "sh", "-c", job)
	assert.Zero(t, result.Code)
	assert.Empty(t, result.Stderr)
	assert.Equal(t, 2, strings.Count(result.Stdout, "\n20 iters in "))
	assert.NotContains(t, result.Stdout, "invalid data")
}

func assertStatic(t *testing.T, path string) {
	t.Helper()
	program, err := elf.Open(path)
	require.NoError(t, err)
	defer program.Close()
	assert.False(t, slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool {
		return p.Type == elf.PT_INTERP
	}), "%s needs a loader", path)
}

// TestFromAClone sees only what has been committed.
func TestFromAClone(t *testing.T) {
	origin := checkout(t)
	clone := place{t, t.TempDir(), origin.env}
	origin.run("git", "clone", "--quiet", "--depth=1", "file://"+origin.dir, clone.dir)

	install := func(t *testing.T, cgo string) (rxed string) {
		h := harness.NewHost(t)
		bin := filepath.Join(h.Dir, "bin")
		place{t, clone.dir, clone.env}.run("env", "GOBIN="+bin, "CGO_ENABLED="+cgo, "go", "install", "./cmd/rxed")
		assert.Equal(t, "rxed\n", h.Run("ls", bin))
		rxed = filepath.Join(bin, "rxed")
		assert.Contains(t, h.Run(rxed, "version"), " commit "+clone.commit()+" ")
		assertMainJob(t, h, rxed)
		return rxed
	}
	t.Run("static", func(t *testing.T) { assertStatic(t, install(t, "0")) })
	t.Run("with the default for cgo", func(t *testing.T) { install(t, "") })

	t.Run("imported by another module", func(t *testing.T) {
		user := place{t, t.TempDir(), append(origin.env, "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false")}
		require.NoError(t, os.CopyFS(user.dir, os.DirFS("testdata/user")))
		// With the same requirements, it needs nothing that is not in the module cache.
		user.run("cp", filepath.Join(clone.dir, "go.mod"), filepath.Join(clone.dir, "go.sum"), ".")
		user.run("go", "mod", "edit", "-module=example.com/user",
			"-require="+module+"@v0.0.0", "-replace="+module+"="+clone.dir)
		assert.Contains(t, user.run("go", "test", "-v"), "--- PASS: TestWrite")
	})
}

package harness

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/rxed/rxed"

// systemPath is where the programs of a Host are looked for, after those built here.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var (
	prefix = flag.String("prefix", "", "take programs and libraries from this `DIR` before the system's")
	raced  = flag.Bool("raced", false, "build rxed with the race detector")
)

// builds maps a program's name to the function that builds it once.
var builds sync.Map

func binDir() string { return filepath.Join(workDir, "bin") }

// Rxed returns the path of the rxed command, built from this checkout. It is
// also on the PATH of every Shell.
func Rxed(t testing.TB) string {
	t.Helper()
	if *raced {
		return build(t, "rxed", "go", "build", "-race", module+"/cmd/rxed")
	}
	return BuildGo(t, module+"/cmd/rxed")
}

// BuildGo builds a Go command and returns its path.
func BuildGo(t testing.TB, pkg string) string {
	t.Helper()
	return build(t, filepath.Base(pkg), "go", "build", pkg)
}

// Compile builds a C program against rdma-core and returns its path. The
// source's path is relative to the test's package; flags go to the compiler.
func Compile(t testing.TB, source string, flags ...string) string {
	t.Helper()
	Need(t, "cc")
	args := []string{
		"-std=gnu11", "-O1", "-g", "-Wall", "-Werror", "-pthread", source, "-libverbs", "-lrdmacm", "-lmlx5",
	}
	if *prefix != "" {
		args = append(args, "-isystem", *prefix+"/include", "-L", *prefix+"/lib", "-Wl,-rpath,"+*prefix+"/lib")
	}
	return build(t, strings.TrimSuffix(filepath.Base(source), ".c"), "cc", "-pipe", append(args, flags...)...)
}

// build runs `tool mode -o PATH args...`, once for each name.
func build(t testing.TB, name, tool, mode string, args ...string) string {
	t.Helper()
	path := filepath.Join(binDir(), name)
	once, _ := builds.LoadOrStore(name, sync.OnceValue(func() error {
		cmd := exec.Command(tool, append([]string{mode, "-o", path}, args...)...)
		if !slices.Contains(args, "-race") { // the detector is written in C++
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd, err, out)
		}
		return nil
	}))
	require.NoError(t, once.(func() error)())
	return path
}

// Need ends the test unless the tools are installed. Starting a program checks
// for it too, so this is for tools that are run by other programs.
func Need(t testing.TB, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := lookPath(tool); err != nil {
			Missing(t, tool)
		}
	}
}

// Missing ends a test for want of something: as a failure in CI, and otherwise as a skip.
func Missing(t testing.TB, what string) {
	t.Helper()
	cannotRun(t, what+" is not installed; run scripts/setup")
}

// NeedUserNamespaces ends the test, as Missing does, unless the programs of a
// Host may make user namespaces and mount in them.
func NeedUserNamespaces(t testing.TB) {
	t.Helper()
	if err := tryUserNamespace(); err != nil {
		cannotRun(t, "an ordinary user may not have a user namespace; "+
			"on Ubuntu, set kernel.apparmor_restrict_unprivileged_userns to 0")
	}
}

var tryUserNamespace = sync.OnceValue(func() error {
	return new(Host).Command("unshare", "--map-root-user", "--mount", "true").Run()
})

func cannotRun(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// lookPath finds a tool as a Shell's PATH would, whatever the developer's own holds.
func lookPath(tool string) (path string, err error) {
	if strings.Contains(tool, "/") {
		return exec.LookPath(tool)
	}
	for _, dir := range filepath.SplitList(searchPath()) {
		if path, err = exec.LookPath(filepath.Join(dir, tool)); err == nil {
			break
		}
	}
	return path, err
}

func searchPath() string {
	if *prefix != "" {
		return binDir() + ":" + *prefix + "/bin:" + systemPath
	}
	return binDir() + ":" + systemPath
}

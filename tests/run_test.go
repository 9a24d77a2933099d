package tests

import (
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

var (
	//go:embed testdata/terminal.py
	terminalScript string
	//go:embed testdata/busy_shell.sh
	busyShellScript string
)

// A runner makes the command lines of `rxed run` with one flag.
type runner string

func (r runner) command(argv ...string) []string {
	return slices.Concat([]string{"rxed", "run", string(r), "--"}, argv)
}

func (r runner) script(text string, args ...string) []string {
	return r.command(slices.Concat([]string{"sh", "-c", text}, args)...)
}

// onBothRunners runs a test on a fresh host for each way in which files appear.
func onBothRunners(t *testing.T, test func(t *testing.T, h *harness.Host, run runner)) {
	harness.InBothModes(t, func(t *testing.T, files string) { test(t, harness.NewHost(t), runner(files)) })
}

// assertRefusal checks that rxed failed with status code, and said why in a line or two.
func assertRefusal(t *testing.T, result harness.Result, code int, says ...string) {
	t.Helper()
	assert.Equal(t, code, result.Code)
	assert.Regexp(t, `^rxed: .*\n(  .*\n)?$`, result.Stderr)
	assert.Empty(t, result.Stdout)
	for _, text := range says {
		assert.Contains(t, result.Stderr, text)
	}
}

func TestRunPassesStdioAndArguments(t *testing.T) {
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		inner := run.script(`cat; cat <&7; printf '[%s]' "$@"; echo err >&2; exit 42`,
			"sh", "--help", "", "a b", "\xff")
		result := h.Try(slices.Concat([]string{"sh", "-c", `echo seven >7; echo in | "$@" 7<7`, "sh"}, inner)...)
		assert.Equal(t, harness.Result{
			Stdout: "in\nseven\n[--help][][a b][\xff]", Stderr: "err\n", Exited: true, Code: 42,
		}, result)
	})
}

func TestRunLeavesTheProcessAsItWouldBe(t *testing.T) {
	const (
		prepare = `umask 027; ulimit -Sn 700; trap '' HUP INT; exec "$@"`
		report  = `id -u; id -g; pwd; umask; ulimit -Sn; nice; ls /proc/$$/fd; env | grep -v ^RXED_SOCKET= | sort
			grep -E '^(SigBlk|SigIgn|CapPrm|CapEff|CapAmb)' /proc/self/status; head -c3 /dev/zero |
				wc -c; ls /sys/class/net >/dev/shm/$$; rm /dev/shm/$$`
	)
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		prefix := []string{"sh", "-ec", prepare, "sh"}
		native := h.Try(append(prefix, "sh", "-ec", report)...)
		assert.Equal(t, native, h.Try(append(prefix, run.command("sh", "-ec", report)...)...))
		assert.Contains(t, native.Stdout, "0027\n700\n")
	})
}

func TestRunLetsAPipeEndBeforeTheCommand(t *testing.T) {
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		inner := run.script(`exec >&- 3>&-; read word <fifo; echo $word >&2`)
		result := h.Try(slices.Concat([]string{
			"sh", "-c", `mkfifo fifo; "$@" 3>&1 | { cat; echo ended >fifo; }`, "sh",
		}, inner)...)
		assert.Equal(t, "ended\n", result.Stderr)
	})
}

func TestRunFailuresHaveTheirOwnStatuses(t *testing.T) {
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		h.Run("sh", "-c", "echo 'exit 9' >plain; cp plain script; chmod +x script")
		assertRefusal(t, h.Try(run.command("no-such-program")...), 127, `"no-such-program"`)
		assertRefusal(t, h.Try(run.command("./plain")...), 126, "permission denied")
		assertRefusal(t, h.Try(run.command("/tmp")...), 126)
		assert.Equal(t, 9, h.Try(run.command("./script")...).Code, "a script needs no #!, as with env")
	})
	h := harness.NewHost(t)
	assertRefusal(t, h.Try("rxed", "run"), 125, "no command")
	for flags, says := range map[string]string{
		"--frobnicate":          "--frobnicate",
		"--files=mount":         "auto, namespace or trap",
		"--nice=20":             "0 to 19",
		"--mtu=1500":            "4096",
		"--pcap=missing/a.pcap": "no such file",
		"--attach":              "rxed serve",
		"--attach --devices=2":  "give --devices to `rxed serve`",
	} {
		assertRefusal(t,
			h.Try(slices.Concat([]string{"rxed", "run"}, strings.Fields(flags), []string{"echo", "ran"})...), 125, says)
	}
}

func TestRunPassesSignals(t *testing.T) {
	const realTime = syscall.Signal(40)
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		signals := []syscall.Signal{
			syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1,
			syscall.SIGTERM, syscall.SIGWINCH, realTime,
		}
		script := ""
		for _, signal := range signals {
			script += fmt.Sprintf("trap 'echo got %d.' %[1]d\n", signal)
		}
		p := h.Start(run.script(script + `trap 'exit 3' USR2; echo ready; while :; do sleep 0.01; done`)...)
		want := "ready\n"
		for _, signal := range signals {
			p.UntilOutput(want)
			p.Signal(signal)
			want += fmt.Sprintf("got %d.\n", signal)
		}
		p.UntilOutput(want)
		p.Signal(syscall.SIGUSR2)
		assert.Equal(t, harness.Result{Stdout: want, Exited: true, Code: 3}, p.Wait())
	})
}

func TestRunDiesOfTheCommandsSignal(t *testing.T) {
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, syscall.SIGSEGV, syscall.SIGPIPE} {
			cmd := h.Command(run.script(fmt.Sprintf("kill -%d $$", signal))...)
			require.NoError(t, h.Launch(cmd))
			require.Error(t, cmd.Wait())
			assert.Equal(t, signal, cmd.ProcessState.Sys().(syscall.WaitStatus).Signal())
		}
	})
}

func TestRunOnATerminal(t *testing.T) {
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		// setsid, since the script cannot start a session as a group's leader.
		assert.Equal(t, "terminal True True\ninterrupt typed\nstopped by SIGTSTP\ninterrupt sent\nexit 7\n",
			h.Run("setsid", "--wait", "/usr/bin/python3", "-c", terminalScript, string(run)))
	})
}

func TestRunServesWhatTheCommandLeftRunning(t *testing.T) {
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		result := h.Try(run.script(`(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; ibv_devinfo) & exit 5`)...)
		assert.Equal(t, 5, result.Code)
		assert.Contains(t, result.Stdout, "PORT_ACTIVE")

		const outlive = `(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; echo orphan; exec sleep 600) &`
		p := h.Start(run.script(outlive)...)
		p.UntilOutput("orphan")
		p.Signal(syscall.SIGTERM)
		p.Succeed()
	})
}

func TestRunTakesTheCommandAlongWhenKilled(t *testing.T) {
	onBothRunners(t, func(_ *testing.T, h *harness.Host, run runner) {
		p := h.Start(run.script("echo $$; exec sleep 600")...)
		p.UntilOutput("\n")
		p.Signal(syscall.SIGKILL)
		pid := strings.TrimSpace(p.Wait().Stdout)
		h.Until("the command to die", func() bool {
			_, err := os.Readlink("/proc/" + pid + "/exe")
			return os.IsNotExist(err)
		})
	})
}

func TestRunOutlivesAClosedStderr(t *testing.T) {
	h := harness.NewHost(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	// With so few descriptors the device cannot be opened, and rxed says so.
	cmd := h.Command("rxed", "run", "--", "sh", "-c", "ulimit -n 64; ! ibv_devinfo 2>/dev/null")
	cmd.Stdout, cmd.Stderr = io.Discard, writer
	require.NoError(t, h.Launch(cmd))
	assert.NoError(t, cmd.Wait())
	assert.Contains(t, h.Try(cmd.Args...).Stderr, "hard limit on open files")
}

func TestRunShowsTheLiteralPaths(t *testing.T) {
	const card = "/sys/class/infiniband/mlx5_0"
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		for script, want := range map[string]string{
			"ls /sys/class/infiniband":                             "mlx5_0",
			"echo /dev/infiniband/*":                               "/dev/infiniband/rdma_cm /dev/infiniband/uverbs0",
			"stat -c %F /dev/infiniband/uverbs0":                   "character special file",
			"cat " + card + "/ports/1/state":                       "4: ACTIVE",
			"cat " + card + "/ports/1/gid_attrs/types/3":           "RoCE v2",
			"cat " + card + "/ports/1/gids/3":                      "0000:0000:0000:0000:0000:ffff:7f00:0001",
			"cd " + card + "/ports/1 && cat pkeys/0":               "0xffff",
			"cd /sys/class && cat infiniband/mlx5_0/device/vendor": "0x15b3",
			"realpath " + card + "/device":                         "/sys/devices/pci00ed:00/00ed:00:00.0",
			"find " + card + "/ -name link_layer":                  card + "/ports/1/link_layer",
			"ls -lR " + card + "/ /dev/infiniband >/dev/null":      "",
			"! (echo 1 >" + card + "/node_desc) 2>/dev/null":       "",
			"test ! -e /sys/class/infiniband/mlx5_1":               "",
			"ibv_devices | grep -c mlx5_0":                         "1",
			harness.Rxed(t) + " status | cut -d, -f1 | head -1":    "mlx5_0: ACTIVE",
		} {
			result := h.Try(run.command("env", "-i", "/bin/sh", "-c", script)...)
			result.Stdout = strings.TrimSpace(result.Stdout)
			assert.Equal(t, harness.Result{Stdout: want, Exited: true}, result, script)
		}
	})
}

func TestRunShowsAPCICard(t *testing.T) {
	const card, port = "/sys/class/infiniband/mlx5_1", "/sys/class/infiniband/mlx5_1/ports/1"
	const netdev = "/sys/class/net/$(ls /sys/class/infiniband/mlx5_0/device/net)"
	harness.Need(t, "lstopo-no-graphics", "lspci")
	harness.InBothModes(t, func(t *testing.T, files string) {
		s := harness.NewSession(t, files, "--devices=2")
		for _, c := range [][2]string{
			{"realpath " + card + "/device", "/sys/devices/pci00ed:01/00ed:01:00.0"},
			{"realpath " + card + "/device/driver", "/sys/bus/pci/drivers/mlx5_core"},
			{"grep -E 'DRIVER|SLOT' " + card + "/device/uevent", "DRIVER=mlx5_core\nPCI_SLOT_NAME=00ed:01:00.0"},
			{"ls " + netdev + "/device/infiniband", "mlx5_0"},
			{"realpath " + netdev + "/device", "/sys/devices/pci00ed:00/00ed:00:00.0"},
			{"cat " + netdev + "/addr_len", "6"},
			{"ls " + port + "/gids | wc -l", "255"},
			{"cat " + port + "/gids/254", "0000:0000:0000:0000:0000:0000:0000:0000"},
			{"true <" + port + "/gid_attrs/types/254 && cat " + port + "/gid_attrs/types/254 2>&1 | cut -d: -f3",
				"Invalid argument"},
			{"lspci -Dn -d 15b3: | grep ^00ed", "00ed:00:00.0 0200: 15b3:1017\n00ed:01:00.0 0200: 15b3:1017"},
			{"lstopo-no-graphics --only osdev | grep -o 'mlx5_.' | sort", "mlx5_0\nmlx5_1"},
		} {
			assert.Equal(t, c[1], strings.TrimSpace(s.Run("sh", "-c", c[0])), c[0])
		}
	})
}

func TestRunRemovesItsFiles(t *testing.T) {
	h := harness.NewHost(t)
	start := func(then string) (p *harness.Process, dir string) {
		const showPath = "readlink /proc/self/fd/0 </sys/class/infiniband/mlx5_0/node_guid; "
		p = h.Start(runner("--files=trap").script(showPath + then)...)
		p.UntilOutput("node_guid")
		dir, _, _ = strings.Cut(p.State().Stdout, "/sys/")
		require.NotEmpty(t, dir)
		return p, dir
	}
	live, liveDir := start("exec sleep 600")
	killed, killedDir := start("exec sleep 600")
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	next, nextDir := start("true")
	next.Succeed()
	assert.NoDirExists(t, nextDir)
	h.Until("the killed run's files to go", func() bool { // another test's run may be removing them
		_, err := os.Stat(killedDir)
		return os.IsNotExist(err)
	})
	assert.DirExists(t, liveDir)
	live.Signal(syscall.SIGTERM)
	live.Wait()
	assert.NoDirExists(t, liveDir)
}

func TestRunListsDevicesInOrder(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		var want []string
		for i := range 12 {
			want = append(want, fmt.Sprint("mlx5_", i))
		}
		s := harness.NewSession(t, files, "--devices=12")
		assert.Equal(t, want, regexp.MustCompile(`mlx5_\d+`).FindAllString(s.Run("ibv_devices"), -1))
		assert.Equal(t, want, strings.Fields(s.Run("ls", "-U", "/sys/class/infiniband")))
	})
}

func TestRunGivesABusyShellNoWrongAnswer(t *testing.T) {
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		assert.Equal(t, harness.Result{Stdout: "2000 rounds, 0 wrong\n", Exited: true},
			h.Try(run.command("dash", "-c", busyShellScript)...))
	})
}

func TestRunSaysWhyItCannotWork(t *testing.T) {
	onBothRunners(t, func(t *testing.T, h *harness.Host, run runner) {
		assertRefusal(t, h.Try(run.command("rxed", "run", "true")...), 125,
			"inside another `rxed run`", "start the command directly")
		assertRefusal(t, h.Try(run.command(clientProgram(t), "hides_its_memory")...), 0, "dumpable")

		harness.NeedUserNamespaces(t)
		const hideLibmlx5 = `mount --bind /dev/null "$(realpath "$(cc -print-file-name=libmlx5.so)")" && exec "$@"`
		result := h.Try(append([]string{"unshare", "-rm", "sh", "-c", hideLibmlx5, "sh"},
			run.script("ibv_devices 2>/dev/null; ibv_devices 2>/dev/null")...)...)
		assert.NotContains(t, result.Stdout, "mlx5_0")
		assert.Regexp(t, `^rxed: .*no libmlx5.*\n  .*ibverbs-providers.*\n$`, result.Stderr)
	})
}

func TestRunInAContainer(t *testing.T) {
	sandbox, h := harness.Compile(t, "testdata/sandbox.c"), harness.NewHost(t)
	h.Run(sandbox, "container", "rxed", "run", harness.Compile(t, "testdata/programs.c"), "dups")
	assertRefusal(t, h.Try(sandbox, "container", "rxed", "run", "--files=namespace", "true"), 125, "use --files trap")
}

func TestRunLowersOnlyProgramsThatOpenADevice(t *testing.T) {
	program, h := clientProgram(t), harness.NewHost(t)
	own, err := strconv.Atoi(strings.TrimSpace(h.Run("nice")))
	require.NoError(t, err)
	const lowest = 19
	for flag, step := range map[runner]int{"--files=auto": 5, "--nice=0": 0, "--nice=2": 2} {
		assert.Equal(t, fmt.Sprintf("%d\n%d\n", min(own+step, lowest), own),
			h.Run(flag.script(`"$0" prints_niceness; nice`, program)...), flag)
	}
}

func TestRunsAreIsolated(t *testing.T) {
	h := harness.NewHost(t)
	one, other := h.Session(), h.Session()
	startBusy(t, one.Shell)
	assert.Len(t, deviceStatus(t, one.Shell).QPs, 2)
	assert.Empty(t, deviceStatus(t, other.Shell).QPs)
	assert.Empty(t, h.Run("ss", "-Htuwa"), "network sockets")
}

// gopacket's layers take 7 ms to initialise, and a run starts rxed twice.
func TestRunLinksNothingSlowToStart(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", filepath.Join("..", "cmd", "rxed")).Output()
	require.NoError(t, err)
	require.Contains(t, strings.Fields(string(deps)), "github.com/spf13/cobra")
	assert.False(t, slices.Contains(strings.Fields(string(deps)), "github.com/google/gopacket/layers"))
}

func TestSelftest(t *testing.T) {
	harness.NeedUserNamespaces(t)
	sandbox, h := harness.Compile(t, "testdata/sandbox.c"), harness.NewHost(t)
	const traffic = `^traffic:  ok, .* in \d{3,} RoCEv2 packets\n`
	assert.Regexp(t, traffic+`rxed run: ok, with --files namespace\nlibmlx5:  /usr/\S+\n$`,
		h.Run("env", "-i", harness.Rxed(t), "selftest"))
	assert.Contains(t, h.Run(sandbox, "container", "rxed", "selftest"), "rxed run: ok, with --files trap\n")

	const hideSoftware = `mount -t tmpfs none /usr && exec rxed selftest`
	assert.Regexp(t, traffic+`rxed run: ok, .*\nlibmlx5:  not found; .*ibverbs-providers`,
		h.Run("unshare", "-rm", "sh", "-c", hideSoftware))

	result := h.Try(sandbox, "old_kernel", "setarch", "--uname-2.6", "rxed", "selftest")
	assert.Regexp(t, traffic+`$`, result.Stdout)
	result.Stdout = ""
	assertRefusal(t, result, 1, "`rxed run` cannot work here", "Linux 5.10")
}

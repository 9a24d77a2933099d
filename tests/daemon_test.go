package tests

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// shownDevice is the part of `rxed status --json` that these tests read.
type shownDevice struct {
	Name, State string
	GIDs        []struct{ GID string }
	Counters    map[string]uint64
	Clients     []struct {
		PID     int
		Program string
	}
	QPs []struct {
		QPN, PID int
		State    string
		PeerQPN  int                      `json:"peer_qpn"`
		PeerGID  string                   `json:"peer_gid"`
		SendPSN  int                      `json:"send_psn"`
		RecvPSN  int                      `json:"recv_psn"`
		Recv     struct{ Used, Size int } `json:"recv_queue"`
	}
	CQs       []struct{ Used, Size int }
	MRs       []struct{ Length int }
	Listeners []struct{ Port int }
}

func (d shownDevice) unused() bool {
	return len(d.Clients)+len(d.QPs)+len(d.CQs)+len(d.MRs)+len(d.Listeners) == 0
}

// deviceStatus returns the status of mlx5_0.
func deviceStatus(t *testing.T, s *harness.Shell) shownDevice {
	t.Helper()
	var status struct{ Devices []shownDevice }
	result := s.Probe("rxed", "status", "--json")
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &status), result.Stderr)
	return status.Devices[0]
}

func startDaemon(h *harness.Host, flags ...string) *harness.Process {
	daemon := h.Start(append([]string{"rxed", "serve"}, flags...)...)
	daemon.UntilOutput("msg=serving")
	return daemon
}

func clientProgram(t *testing.T) string { return harness.Compile(t, "testdata/clients.c") }

// startClient starts a case of clients.c, and waits until it is connected.
func startClient(t *testing.T, s *harness.Shell, name string) *harness.Process {
	p := s.Start(clientProgram(t), name)
	p.UntilOutput("ready")
	return p
}

func startBusy(t *testing.T, s *harness.Shell) *harness.Process { return startClient(t, s, "busy") }

// finishBusy has a busy client check some more traffic, and end.
func finishBusy(p *harness.Process) {
	p.Signal(syscall.SIGTERM)
	p.Succeed()
}

// descriptorsOf returns what a process has open. It leaves out the counters'
// files, each of which stays open from its first change on.
func descriptorsOf(t *testing.T, pid int) (files []string) {
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	require.NotEmpty(t, links)
	for _, link := range links {
		if file, err := os.Readlink(link); err == nil && !strings.Contains(file, "counters/") {
			files = append(files, file)
		}
	}
	return files
}

// untilNoMoreDescriptors waits for a process to hold no more files than it did.
func untilNoMoreDescriptors(t *testing.T, s *harness.Shell, pid int, before []string) {
	t.Helper()
	var now []string
	defer func() {
		if t.Failed() {
			t.Logf("before: %q\nnow: %q", before, now)
		}
	}()
	s.Until("the descriptors to be closed", func() bool {
		now = descriptorsOf(t, pid)
		return len(now) <= len(before)
	})
}

func TestAttachedRunsReachEachOther(t *testing.T) {
	h := harness.NewHost(t)
	startDaemon(h, "--devices=2")
	one, other := h.Session("--attach", "--files=namespace"), h.Session("--attach", "--files=trap")
	assert.Contains(t, one.Run("ibv_devices"), "mlx5_1")
	harness.Pingpong(one.Side(3), other.Side(3), 50, "ibv_rc_pingpong", "-c", "-e")

	server := other.StartCMServer(7174, "rping", "-s", "-C", "5", "-V")
	assert.Regexp(t, `(?s)LISTENER.*7174`, h.Run("rxed", "status"))
	one.Run("rping", "-c", "-a", "127.0.0.1", "-C", "5", "-V")
	server.Succeed()
}

func TestSocketIsNamedByFlagOrEnvironment(t *testing.T) {
	h := harness.NewHost(t)
	startDaemon(h, "--socket=named.sock", "--mtu=512")
	assertRefusal(t, h.Try("rxed", "status"), 1, "no daemon is serving", h.Dir+"/rxed.sock")
	for _, command := range []string{
		"rxed status --socket named.sock",
		"RXED_SOCKET=named.sock rxed status",
		"RXED_SOCKET=other.sock rxed status --socket named.sock",
		"RXED_SOCKET=named.sock rxed run --attach sh -c 'cd / && rxed status'",
		"rxed run --mtu 512 --socket run.sock env -i " + harness.Rxed(t) +
			" status --socket run.sock && test ! -e run.sock",
	} {
		assert.Contains(t, h.Run("sh", "-c", command), "MTU 512,", command)
	}
	assert.Contains(t, h.Run("sh", "-c", "RXED_SOCKET=named.sock rxed run rxed status"), "MTU 4096,",
		"a plain run has its own device")
}

func TestSecondDaemonIsRefusedAndAStaleSocketReplaced(t *testing.T) {
	h := harness.NewHost(t)
	first := startDaemon(h, "--pcap=kept.pcap")
	h.Run("rxed", "run", "--attach", harness.Compile(t, "testdata/programs.c"), "traffic")
	captured := h.Run("cksum", "kept.pcap")
	assertRefusal(t, h.Try("rxed", "serve", "--pcap=kept.pcap"), 1, "already serving")
	assert.Equal(t, captured, h.Run("cksum", "kept.pcap"))
	assert.NotZero(t, deviceStatus(t, h.Shell).Counters["port_xmit_packets"])

	first.Signal(syscall.SIGKILL)
	first.Wait()
	h.Run("test", "-S", "rxed.sock")
	assertRefusal(t, h.Try("rxed", "run", "--attach", "true"), 125, "no daemon is serving")
	startDaemon(h)
	assert.Zero(t, deviceStatus(t, h.Shell).Counters["port_xmit_packets"])
}

// askRaw sends one line to the host's daemon, and returns all that it answers.
func askRaw(t *testing.T, h *harness.Host, line string) string {
	conn, err := net.Dial("unix", filepath.Join(h.Dir, "rxed.sock"))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(h.Timeout)))
	_, _ = fmt.Fprintln(conn, line) // a daemon that refuses may have hung up already
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func TestDaemonServesOneUser(t *testing.T) {
	h := harness.NewHost(t)
	if h.UID == os.Geteuid() {
		t.Skip("only root has a second user")
	}
	startDaemon(h)
	assert.Equal(t, "600\n", h.Run("stat", "-c", "%a", "rxed.sock"))
	assert.Equal(t, fmt.Sprintf(`{"error":"this socket serves uid %d alone, not uid 0"}`+"\n", h.UID),
		askRaw(t, h, `{"version":1,"op":"status"}`))

	// Nor does a launcher offer its programs' memory to another user's daemon.
	var said strings.Builder
	cmd := h.AdminCommand("rxed", "run", "--attach", "true")
	cmd.Stderr = &said
	require.NoError(t, h.Launch(cmd))
	assert.EqualError(t, cmd.Wait(), "exit status 125")
	assert.Contains(t, said.String(), fmt.Sprintf("belongs to uid %d", h.UID))
}

func TestDaemonRefusesAndCountsBadRequests(t *testing.T) {
	const ask = `import socket, sys
s = socket.socket(socket.AF_UNIX)
s.connect("rxed.sock")
s.sendall(sys.argv[1].encode() + b"\n")
print(s.makefile().readline())`
	h := harness.NewHost(t)
	daemon := startDaemon(h)
	for line, want := range map[string]string{
		`{"version":1,"op":"status"}`: `{"result":{"pid":` + strconv.Itoa(daemon.PID),
		`{"version":2,"op":"status"}`: "version 1 of the control protocol, not 2",
		"GET / HTTP/1.1":              "malformed",
	} {
		assert.Contains(t, h.Run("/usr/bin/python3", "-c", ask, line), want)
	}
	assert.Contains(t, h.Run("rxed", "status"), "control messages refused: 2\n")
	daemon.UntilOutput(`level=WARN msg="refused a client"`)
}

func TestStatusListsWhatProgramsHold(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		s := harness.NewSession(t, files)
		client := startClient(t, s.Shell, "rests")
		d := deviceStatus(t, s.Shell)
		assert.Equal(t, "mlx5_0 ACTIVE 127.0.0.1", d.Name+" "+d.State+" "+d.GIDs[3].GID)
		assert.Equal(t, fmt.Sprintf("[{%d clients} {%[1]d clients}]", client.PID), fmt.Sprint(d.Clients))
		assert.Equal(t, "[{1048576} {1048576}]", fmt.Sprint(d.MRs))
		assert.Len(t, d.CQs, 4)

		// Five packets have gone from PSN 0xfffffd, and three receives wait.
		require.Len(t, d.QPs, 2)
		a, b := d.QPs[0], d.QPs[1]
		assert.Equal(t, []any{"RTS", client.PID, b.QPN, "127.0.0.1", 2},
			[]any{a.State, a.PID, a.PeerQPN, a.PeerGID, a.SendPSN})
		assert.Equal(t, []int{a.QPN, 2, 3, 128}, []int{b.PeerQPN, b.RecvPSN, b.Recv.Used, b.Recv.Size})

		text := regexp.MustCompile(" +").ReplaceAllString(s.Run("rxed", "status"), " ")
		assert.Contains(t, text, fmt.Sprintf("\n %d \"clients\" ", client.PID))
		const row = `\n %#x %d RC RTS \d+ %#x at 127.0.0.1 0xfffffd 0x2 0/\d+ 3/128 -\n`
		assert.Regexp(t, fmt.Sprintf(row, b.QPN, client.PID, a.QPN), text)
	})
}

func TestKillAndExecLeaveNothing(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		s := harness.NewSession(t, files)
		var run struct{ PID int }
		s.Status(&run)
		killSome := func() {
			for _, p := range []*harness.Process{startBusy(t, s.Shell), s.StartCMServer(7174, "rping", "-s")} {
				p.Signal(syscall.SIGKILL)
				p.Wait()
			}
			s.Until("the device to be unused", func() bool { return deviceStatus(t, s.Shell).unused() })
		}
		startClient(t, s.Shell, "execs_and_rests")
		killSome() // the first use opens files that stay
		before := descriptorsOf(t, run.PID)
		for range 5 {
			killSome()
		}
		untilNoMoreDescriptors(t, s.Shell, run.PID, before)
	})
}

func TestBadClientsAffectNoOther(t *testing.T) {
	h := harness.NewHost(t)
	daemon := startDaemon(h)
	idle := descriptorsOf(t, daemon.PID)
	good := h.Session("--attach")
	bystander := startBusy(t, good.Shell)

	// Each is a launcher and its program, in a process group of their own.
	launch := func() *harness.Process {
		p := h.Start("rxed", "run", "--attach", "--", clientProgram(t), "busy")
		p.UntilOutput("ready")
		return p
	}
	killed, stopped := launch(), launch()
	require.NoError(t, syscall.Kill(-stopped.PID, syscall.SIGSTOP))
	killed.Signal(syscall.SIGKILL)
	killed.Wait()

	bad := h.Session("--attach", "--files=trap")
	bad.ExpectComplaints()
	bad.Run(clientProgram(t), "scribbles")
	bad.Run(clientProgram(t), "names_other_handles")
	bad.Close()

	finishBusy(bystander)
	good.Close()
	require.NoError(t, syscall.Kill(-stopped.PID, syscall.SIGCONT))
	finishBusy(stopped)
	h.Until("the device to be unused", func() bool { return deviceStatus(t, h.Shell).unused() })
	untilNoMoreDescriptors(t, h.Shell, daemon.PID, idle)
}

func TestProgramsOutliveTheDaemon(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			harness.InBothModes(t, func(t *testing.T, files string) {
				h := harness.NewHost(t)
				daemon := startDaemon(h)
				s := h.Session("--attach", files)
				client := startClient(t, s.Shell, "survives")
				daemon.Signal(signal)
				client.Succeed()
				s.Until("the port to be down", func() bool {
					return s.Probe("cat", "/sys/class/infiniband/mlx5_0/ports/1/state").Stdout == "1: DOWN\n"
				})
				assert.Contains(t, s.Complaints(), "the command goes on")
			})
		})
	}
}

func TestDaemonShutsDownCleanly(t *testing.T) {
	h := harness.NewHost(t)
	daemon := startDaemon(h, "--pcap=daemon.pcap")
	s := h.Session("--attach")
	s.ExpectComplaints()
	startClient(t, s.Shell, "rests")
	daemon.Signal(syscall.SIGTERM)

	result := daemon.Wait()
	assert.Zero(t, result.Code)
	assert.Regexp(t, `^(time=\S+ level=INFO msg=.*\n)+$`, result.Stderr)
	assert.Equal(t, "daemon.pcap\n", h.Run("ls", "-A"), "the socket is removed")
	all, _ := sends(dissect(t, h, "daemon.pcap"))
	assert.Equal(t, 5, all)
}

func TestDaemonTellsSystemdWhenItIsReady(t *testing.T) {
	const manager = `import os, socket, subprocess
s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
s.bind("notify")
daemon = subprocess.Popen(["rxed", "serve"], env={**os.environ, "NOTIFY_SOCKET": os.path.abspath("notify")})
print(s.recv(99).decode(), subprocess.call(["rxed", "run", "--attach", "true"]))
daemon.terminate()
print(daemon.wait())`
	h := harness.NewHost(t)
	assert.Equal(t, "READY=1 0\n0\n", h.Run("/usr/bin/python3", "-c", manager))
}

func TestCounterFilesFollowTheStatus(t *testing.T) {
	const port = "/sys/class/infiniband/mlx5_0/ports/1/"
	check := func(t *testing.T, s *harness.Session) {
		for round := range uint64(2) {
			s.Run(harness.Compile(t, "testdata/programs.c"), "traffic")
			exact := deviceStatus(t, s.Shell).Counters
			assert.GreaterOrEqual(t, exact["port_xmit_data"], (round+1)*5000/4)
			s.Until("the files to agree with the status", func() bool {
				files := map[string]uint64{}
				for line := range strings.Lines(s.Probe("grep", "-r", "", port+"counters", port+"hw_counters").Stdout) {
					name, value, _ := strings.Cut(filepath.Base(strings.TrimSpace(line)), ":")
					files[name], _ = strconv.ParseUint(value, 10, 64)
				}
				return assert.ObjectsAreEqual(exact, files)
			})
		}
		s.Run("test", "-e", port+"hw_counters/out_of_buffer", "-a", "!", "-e", port+"counters/symbol_error")
	}
	harness.InBothModes(t, func(t *testing.T, files string) {
		check(t, harness.NewSession(t, files))
		h := harness.NewHost(t)
		startDaemon(h)
		check(t, h.Session(files, "--attach"))
	})
}

func TestFilesFollowThePort(t *testing.T) {
	const port = "/sys/class/infiniband/mlx5_0/ports/1/"
	harness.InBothModes(t, func(t *testing.T, files string) {
		h := harness.NewHost(t)
		startDaemon(h, "--pkey=0x8001", "--pkey=0x0002")
		s := h.Session("--attach", files)
		s.ExpectComplaints()
		assert.Equal(t, "4: ACTIVE\n0x8001\n0x0002\n", s.Run("cat", port+"state", port+"pkeys/0", port+"pkeys/1"))
		h.Run("rxed", "fault", "add", "port-down")
		s.Until("the port to be down", func() bool {
			return s.Probe("cat", port+"state", port+"counters/link_downed").Stdout == "1: DOWN\n1\n"
		})
	})
}

func TestIdleDaemonSleeps(t *testing.T) {
	h := harness.NewHost(t)
	daemon := startDaemon(h)
	s := h.Session("--attach")
	s.Run(harness.Compile(t, "testdata/programs.c"), "traffic")

	switches := func() (counts []string) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", daemon.PID))
		for _, name := range threads {
			text, _ := os.ReadFile(name) // a thread may end
			_, count, _ := strings.Cut(string(text), "voluntary_ctxt_switches")
			counts = append(counts, count)
		}
		require.NotEmpty(t, counts)
		return counts
	}
	h.Until("a quarter of a second in which no thread wakes", func() bool {
		before := switches()
		time.Sleep(time.Second / 4)
		return slices.Equal(before, switches())
	})
}

func TestHugeNumbersAreRefusedBeforeAnythingIsMade(t *testing.T) {
	h := harness.NewHost(t)
	for flag, says := range map[string]string{
		"--devices=33":                  "from 1 to 32",
		"--devices=100000000":           "from 1 to 32",
		"--devices=9223372036854775807": "from 1 to 32",
		"--mtu=9223372036854775807":     "4096",
		"--time-scale=1e308":            "to 1000",
		"--time-scale=NaN":              "to 1000",
		"--memlock=1e30":                "unlimited",
	} {
		assertRefusal(t, h.Try("prlimit", "--data=500000000", "rxed", "serve", "--pcap=made.pcap", flag), 1, says)
	}
	assert.Empty(t, h.Run("ls", "-A"))
}

func TestJSONEscapesTerminalControls(t *testing.T) {
	const name = "é\u009b2J\u202e\x7f"
	s := harness.NewSession(t)
	s.Run("cp", clientProgram(t), name)
	s.Start("sh", "-c", `exec "./$0" rests`, name).UntilOutput("ready")
	assert.Contains(t, s.Run("rxed", "status", "--json"), `"program": "é\u009b2J\u202e\u007f"`)
	assert.Equal(t, name, deviceStatus(t, s.Shell).Clients[0].Program)
}

package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/tests/internal/spawn"
)

// nobody is the user and group that root's tests run their programs as.
const nobody = 65534

// A Host is a network namespace with only a loopback interface, so that a test
// can use any port and no packet can leave. Its programs have no privilege.
type Host struct {
	*Shell
	// Dir is the programs' working directory, HOME, TMPDIR and XDG_RUNTIME_DIR.
	// It is kept short, for the sake of socket paths.
	Dir string
	// UID is the user that the programs run as.
	UID int

	calls chan func()
}

// NewHost makes a Host that lasts until the end of the test.
func NewHost(t testing.TB) *Host {
	t.Helper()
	Rxed(t)
	dir, err := os.MkdirTemp(workDir, "") //nolint:usetesting // only its owner can enter t.TempDir
	require.NoError(t, err)
	h := &Host{Dir: dir, UID: os.Geteuid(), calls: make(chan func())}
	if h.UID == 0 {
		h.UID = nobody
		require.NoError(t, os.Chown(dir, nobody, nobody))
	}
	go func() {
		runtime.LockOSThread() // never unlocked: the thread ends with the namespace
		for call := range h.calls {
			call()
		}
	}()
	t.Cleanup(func() {
		close(h.calls)
		assert.NoError(t, os.RemoveAll(dir))
	})
	require.NoError(t, h.Do(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		return unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	}), "cannot make a network namespace; scripts/test uses sudo where that takes root")

	near, far := net.Pipe()
	go spawn.Serve(far, h.Command, h.Launch) //nolint:errcheck // a failure shows in the first call
	h.Shell = newShell(t, "host", near)
	h.IP("link set lo up")
	return h
}

// For returns the same Host for use by a subtest.
func (h *Host) For(t testing.TB) *Host {
	sub := *h
	sub.Shell = h.Shell.For(t)
	return &sub
}

// Do calls f on a thread inside the namespace, where the sockets that it opens
// belong. f must not start programs through the Host.
func (h *Host) Do(f func() error) error {
	result := make(chan error)
	h.calls <- func() { result <- f() }
	return <-result
}

// Command prepares a program for Launch. It is for tests that need more control
// than Start gives, such as over standard input.
func (h *Host) Command(argv ...string) *exec.Cmd {
	path, err := lookPath(argv[0])
	cmd := &exec.Cmd{Path: path, Err: err, Args: argv, Dir: h.Dir}
	cmd.Env = []string{
		"PATH=" + searchPath(), "LC_ALL=C", "HOME=" + h.Dir, "TMPDIR=" + h.Dir, "XDG_RUNTIME_DIR=" + h.Dir,
	}
	if *raced {
		cmd.Env = append(cmd.Env, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// AdminCommand is like Command, for a program that may configure the network.
func (h *Host) AdminCommand(argv ...string) *exec.Cmd {
	cmd := h.Command(argv...)
	cmd.SysProcAttr.Credential = nil
	cmd.SysProcAttr.AmbientCaps = adminCaps
	return cmd
}

// Launch starts cmd inside the namespace. It dies with the Host at the latest.
func (h *Host) Launch(cmd *exec.Cmd) error { return h.Do(cmd.Start) }

// Admin runs a program that configures the network, and returns its output.
func (h *Host) Admin(argv ...string) string {
	h.t.Helper()
	Need(h.t, argv[0])
	var out spawn.Buffer
	cmd := h.AdminCommand(argv...)
	cmd.Stdout, cmd.Stderr = &out, &out
	require.NoError(h.t, h.Launch(cmd))
	require.NoError(h.t, cmd.Wait(), "%v: %s", argv, &out)
	return out.String()
}

// IP runs ip(8) once for each line of arguments.
func (h *Host) IP(lines ...string) {
	h.t.Helper()
	for _, line := range lines {
		h.Admin(append([]string{"ip"}, strings.Fields(line)...)...)
	}
}

// The addresses of eth0 or br0.
const (
	HostIPv4 = "192.0.2.1"
	HostIPv6 = "2001:db8::1"
)

// AddEthernet gives the Host an eth0 that leads nowhere.
func (h *Host) AddEthernet() {
	h.t.Helper()
	h.IP("link add eth0 type veth peer name stub0", "link set stub0 addrgenmode none up")
	h.configure("eth0")
}

// AddBridge gives the Host a br0, in place of an eth0.
func (h *Host) AddBridge() {
	h.t.Helper()
	h.IP("link add br0 address 02:00:00:00:00:01 type bridge mcast_snooping 0")
	h.configure("br0")
}

// AddTap adds to the bridge a tap device that the Host's programs may open.
func (h *Host) AddTap(name string) {
	h.t.Helper()
	h.IP(fmt.Sprintf("tuntap add %s mode tap user %d", name, h.UID), "link set "+name+" addrgenmode none master br0 up")
}

func (h *Host) configure(link string) {
	h.t.Helper()
	h.IP("addr add "+HostIPv4+"/24 dev "+link, "addr add "+HostIPv6+"/64 nodad dev "+link, "link set "+link+" up")
}

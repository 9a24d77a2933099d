package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/spawn"
)

// The guest's addresses, and its port on the Host's bridge.
const (
	GuestIPv4 = "192.0.2.2"
	GuestIPv6 = "2001:db8::2"
	GuestPort = "guest0"
)

// guestTimeout allows for an emulated CPU.
const guestTimeout = 3 * time.Minute

// A Guest is a virtual machine with Linux's Soft-RoCE device, rxe0. It has the
// machine's programs and those built by the harness, and runs them as root.
type Guest struct{ *Shell }

// Boot starts a Guest on a new bridge. Build what it will run before.
func (h *Host) Boot(cpus int) *Guest {
	t := h.t
	t.Helper()
	Need(t, "qemu-system-x86_64")
	h.AddBridge()
	h.AddTap(GuestPort)

	var listener *net.TCPListener
	require.NoError(t, h.Do(func() (err error) {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(HostIPv4)})
		return err
	}))
	defer listener.Close()

	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	require.NoError(t, err)
	console := filepath.Join(h.Dir, "console")
	cmd := h.AdminCommand(filepath.Join(strings.TrimSpace(string(root)), "scripts/kernel-peer"),
		"--tap", GuestPort, "--addr", GuestIPv4+"/24", "--addr", GuestIPv6+"/64",
		"--share", workDir, "--timeout", "3600",
		"--cpus", strconv.Itoa(cpus),
		"--", "env", "PATH="+searchPath(), agent(t), listener.Addr().String())
	cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+cache, "KERNEL_PEER_LOG="+console)
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM // which the script passes to QEMU
	var out spawn.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	require.NoError(t, h.Launch(cmd))

	stopped := make(chan error, 1)
	go func() {
		stopped <- cmd.Wait()
		listener.Close()
	}()
	t.Cleanup(func() { // the guest powers off when its agent is hung up on
		watchdog := time.AfterFunc(DefaultTimeout, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })
		defer watchdog.Stop()
		assert.NoError(t, <-stopped, "kernel-peer: %s", &out)
		if log, _ := os.ReadFile(console); t.Failed() && len(log) > 0 {
			t.Logf("the guest's console:\n%s", tail(string(log)))
		}
	})

	require.NoError(t, listener.SetDeadline(time.Now().Add(guestTimeout)))
	conn, err := listener.Accept()
	require.NoError(t, err, "the guest did not start")
	g := &Guest{newShell(t, "guest", conn)}
	g.Timeout = guestTimeout
	return g
}

// For returns the same Guest for use by a subtest.
func (g *Guest) For(t testing.TB) *Guest { return &Guest{g.Shell.For(t)} }

// StartCMServer starts a program and waits until it listens on an rdma_cm port.
func (g *Guest) StartCMServer(port int, argv ...string) *Process {
	g.t.Helper()
	listening := regexp.MustCompile(fmt.Sprintf(`state LISTEN .*:%d\b`, port))
	p := g.Start(argv...)
	p.Until(fmt.Sprintf("a listener on rdma_cm port %d", port), func() bool {
		return listening.MatchString(g.Probe("rdma", "resource", "show", "cm_id").Stdout)
	})
	return p
}

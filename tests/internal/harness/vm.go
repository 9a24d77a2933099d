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

// A VM is a guest whose card, mlx5_0 and eth0, is a function of `rxed serve --vfio-user`.
// Its test fails if its kernel complains.
type VM struct {
	*Guest
	// Addr is its first address.
	Addr string

	cmd          *exec.Cmd
	port         *net.UnixListener
	mayBeRefused bool
}

// Root returns the top of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(root))
}

// ServeFunctions starts the Host's daemon with n functions, mlx5_1 and up.
func (h *Host) ServeFunctions(n int, flags ...string) *Process {
	h.t.Helper()
	argv := append([]string{"rxed", "serve"}, flags...)
	for i := range n {
		argv = append(argv, "--vfio-user", h.functionSocket(i))
	}
	daemon := h.Start(argv...)
	daemon.UntilOutput("msg=serving")
	return daemon
}

func (h *Host) functionSocket(i int) string { return filepath.Join(h.Dir, fmt.Sprintf("%d.sock", i)) }

// StartVM starts to boot a guest on one of ServeFunctions' functions, counted from 0. The
// kernel and the addresses are as scripts/vm takes them. Build what it will run before.
// ready waits for it.
func (h *Host) StartVM(function int, kernel string, addrs ...string) (ready func() *VM) {
	t := h.t
	t.Helper()
	port, err := net.ListenUnix("unix", &net.UnixAddr{Name: h.functionSocket(function) + ".agent"})
	require.NoError(t, err)
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	argv := []string{filepath.Join(Root(t), "scripts/vm"), "--kernel", kernel, "--share", workDir}
	for _, addr := range addrs {
		argv = append(argv, "--addr", addr)
	}
	cmd := h.AdminCommand(append(argv, "--port", port.Addr().String(), h.functionSocket(function),
		"sh", "-c", `PATH=/run/job:`+searchPath()+` exec "$0" <>/dev/vport0p1`, agent(t))...)
	cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+cache, "QEMU="+os.Getenv("QEMU"), "ACCEL="+os.Getenv("ACCEL"))
	var console spawn.Buffer
	cmd.Stdout, cmd.Stderr = &console, &console
	require.NoError(t, h.Launch(cmd))

	vm := &VM{Addr: strings.Split(addrs[0], "/")[0], cmd: cmd, port: port}
	t.Cleanup(func() {
		vm.Kill()
		complaints := `WARNING:|BUG:|Oops|hw csum failure`
		if !vm.mayBeRefused {
			complaints += `|mlx5_cmd_out_err`
		}
		assert.Empty(t, regexp.MustCompile(`.*(`+complaints+`).*`).FindAllString(console.String(), -1))
		if t.Failed() {
			t.Logf("the console of %s:\n%s", vm.Addr, tail(console.String()))
		}
	})
	return func() *VM {
		t.Helper()
		require.NoError(t, port.SetDeadline(time.Now().Add(guestTimeout)))
		conn, err := port.Accept()
		require.NoError(t, err, "QEMU did not start")
		port.Close()
		vm.Guest = &Guest{newShell(t, vm.Addr, conn)}
		vm.Timeout = guestTimeout
		vm.Until("the port to be active", func() bool {
			return strings.Contains(vm.Probe("cat", "/sys/class/infiniband/mlx5_0/ports/1/state").Stdout, "ACTIVE")
		})
		return vm
	}
}

// Kill ends the guest as a power cut would.
func (vm *VM) Kill() {
	vm.port.Close()
	if vm.cmd.ProcessState == nil {
		_ = vm.cmd.Process.Signal(syscall.SIGKILL) // it may have failed already
		_ = vm.cmd.Wait()
	}
}

// Signal sends a signal to QEMU, which is the only child of scripts/vm.
func (vm *VM) Signal(signal syscall.Signal) {
	vm.t.Helper()
	child, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", vm.cmd.Process.Pid))
	require.NoError(vm.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(child)))
	require.NoError(vm.t, err)
	require.NoError(vm.t, syscall.Kill(pid, signal))
}

// For returns the same VM for use by a subtest.
func (vm *VM) For(t testing.TB) *VM {
	return &VM{Guest: vm.Guest.For(t), Addr: vm.Addr, cmd: vm.cmd, port: vm.port}
}

// ExpectRefusals lets the kernel report commands that firmware has refused.
func (vm *VM) ExpectRefusals() { vm.mayBeRefused = true }

// Script runs commands that must all succeed, and returns their output.
func (g *Guest) Script(format string, args ...any) string {
	g.t.Helper()
	return g.Run("bash", "-eo", "pipefail", "-c", fmt.Sprintf(format, args...))
}

// ExportNVMe offers a block device over RDMA at an address, under that address as its name.
func (g *Guest) ExportNVMe(addr, device string) {
	g.t.Helper()
	g.Script(`modprobe nvmet_rdma
		cd /sys/kernel/config/nvmet
		subsystem=$PWD/subsystems/%[1]s port=ports/$(($(ls ports | wc -l) + 1))
		mkdir $subsystem $subsystem/namespaces/1 $port
		echo 1 >$subsystem/attr_allow_any_host
		printf %[2]s >$subsystem/namespaces/1/device_path
		echo 1 >$subsystem/namespaces/1/enable
		cd $port
		echo rdma >addr_trtype; echo ipv4 >addr_adrfam; echo %[1]s >addr_traddr; echo 4420 >addr_trsvcid
		ln -s $subsystem subsystems/`, addr, device)
}

// ConnectNVMe connects to what ExportNVMe offers. It returns the controller's directory, and the disk.
func (g *Guest) ConnectNVMe(addr string) (controller, disk string) {
	g.t.Helper()
	instance := strings.TrimSpace(g.Script(`modprobe nvme_rdma
		exec 3<>/dev/nvme-fabrics
		printf transport=rdma,traddr=%[1]s,trsvcid=4420,nqn=%[1]s,keep_alive_tmo=30,reconnect_delay=1 >&3
		grep -oP 'instance=\K\d+' <&3`, addr))
	controller, disk = "/sys/class/nvme/nvme"+instance, "/dev/nvme"+instance+"n1"
	g.Until(disk, func() bool { return g.Probe("test", "-b", disk).Code == 0 })
	return controller, disk
}

//go:build soak

package soak

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

const (
	functionDevice = 1 // mlx5_1
	guestAddr      = "192.0.2.11/24"
	longestDelay   = 300 * time.Millisecond // before a guest meets its fate
)

var kernels = []string{"6.1", "6.12"}

// A guestFate is how a guest ends. There is an odd number, so that each meets both kernels.
type guestFate struct {
	name string
	meet func(t *testing.T, h *harness.Host, vm *harness.VM, atWork func()) // nil if it never comes up
}

var guestFates = []guestFate{
	{"killed", func(*testing.T, *harness.Host, *harness.VM, func()) {}},
	{"killed while its drivers load", nil},
	{"stopped, then killed", func(t *testing.T, h *harness.Host, vm *harness.VM, _ func()) {
		vm.Signal(syscall.SIGSTOP)
		awaitProgress(t, h)
	}},
	{"stopped, then continued", func(t *testing.T, h *harness.Host, vm *harness.VM, atWork func()) {
		vm.Signal(syscall.SIGSTOP)
		awaitProgress(t, h)
		vm.Signal(syscall.SIGCONT)
		atWork()
	}},
	{"rebooted", func(t *testing.T, h *harness.Host, vm *harness.VM, _ func()) {
		vm.Run("sh", "-c", "(sleep 1; echo b >/proc/sysrq-trigger) >/dev/null 2>&1 &")
		awaitEmptyFunction(t, h)
	}},
}

func awaitEmptyFunction(t *testing.T, h *harness.Host) {
	h.Until("the function to be unused", func() bool { return held(t, h, functionDevice) == 0 })
}

// startWork has a guest check the data of a disk of its own through NVMe-oF, which uses the
// kernel's keys, and of rping with a program. atWork waits until each has gone further.
func startWork(h *harness.Host, vm *harness.VM) (atWork func()) {
	const port = 7174
	vm.Script("modprobe brd rd_nr=1 rd_size=1024; head -c 1M /dev/urandom | tee /tmp/want >/dev/ram0")
	vm.ExportNVMe(vm.Addr, "/dev/ram0")
	_, disk := vm.ConnectNVMe(vm.Addr)
	reader := vm.Start("sh", "-c",
		"while dd status=none if=$0 iflag=direct bs=256k | cmp - /tmp/want; do echo right; done", disk)

	vm.StartCMServer(port, "rping", "-s", "-a", vm.Addr, "-S", "9001")
	pinger := h.Start("rxed", "run", "--attach", "--", "rping", "-c", "-a", vm.Addr, "-S", "9001", "-V", "-v")
	return func() {
		for _, p := range []*harness.Process{reader, pinger} {
			before := len(p.State().Stdout)
			p.Until("more checked data", func() bool { return len(p.State().Stdout) > before })
		}
	}
}

func liveAndEnd(t *testing.T, h *harness.Host, daemon *harness.Process, kernel string, fate guestFate,
	delay time.Duration,
) {
	ready := h.StartVM(0, kernel, guestAddr) // the test's end kills it
	if fate.meet == nil {
		h.Until("the driver's first objects", func() bool { return held(t, h, functionDevice) > 1 })
		time.Sleep(delay)
		return
	}
	vm := ready()
	require.True(t, mapsAGuest(t, daemon))
	atWork := startWork(h, vm)
	atWork()
	time.Sleep(delay)
	fate.meet(t, h, vm, atWork)
	vm.Kill()
}

// TestKilledGuests boots one guest after another on the same function.
func TestKilledGuests(t *testing.T) {
	if *guests == 0 {
		t.Skip("-guests is 0")
	}
	workers := harness.Compile(t, workersSource)
	h := harness.NewHost(t)
	h.AddEthernet()
	daemon := h.ServeFunctions(1, "--mtu", "1024", "--metrics", metricsAddr)
	count := newTally(t, "guests killed, stopped or rebooted")
	awaitDeparture := func() {
		awaitEmptyFunction(t, h)
		h.Until("the guest's memory to be unmapped", func() bool { return !mapsAGuest(t, daemon) })
	}
	warmUp := func() { // the function has a table of keys of its own
		vm := h.StartVM(0, kernels[0], guestAddr)()
		vm.Run(workers, "spends_keys")
		vm.Kill()
		awaitDeparture()
	}
	soakDaemon(t, h, daemon, warmUp, func() {
		for number := 0; number < *guests && !count.hopeless(); number++ {
			kernel, fate := kernels[number%len(kernels)], guestFates[number%len(guestFates)]
			delay := time.Duration(rand.New(rand.NewPCG(*seed, uint64(number))).Int64N(int64(longestDelay)))
			count.round(t, number, []string{"Linux " + kernel, fate.name}, func(t *testing.T) {
				liveAndEnd(t, h.For(t), daemon, kernel, fate, delay)
			})
			awaitDeparture()
			awaitProgress(t, h)
		}
	})
}

func mapsAGuest(t *testing.T, daemon *harness.Process) bool {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", daemon.PID))
	require.NoError(t, err)
	return bytes.Contains(maps, []byte("memory-backend"))
}

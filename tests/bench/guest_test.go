//go:build bench

package bench

import (
	"fmt"
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

// TestFunction has one guest talk to itself: through its PCI function, and through Soft-RoCE
// on an interface that leads nowhere. Both have an MTU of 4096.
func TestFunction(t *testing.T) {
	const function, soft = "192.0.2.11", "198.51.100.1"
	h := harness.NewHost(t)
	h.ServeFunctions(1)
	vm := h.StartVM(0, "6.1", function+"/24")()
	vm.Script(`modprobe -a crc32_generic rdma_rxe
		modprobe null_blk nr_devices=2
		ip link set eth0 mtu 4200
		ip link add dummy0 mtu 4200 up type dummy
		ip addr add %s/24 dev dummy0
		rdma link add rxe0 type rxe netdev dummy0`, soft)

	writes := func(device, gid string) func() float64 {
		side := harness.Side{Shell: vm.Shell, Addr: function}
		return func() float64 {
			return perftest(t, side, side, perftestGbits, "ib_write_bw", "-s", "65536", "-d", device, "-x", gid)
		}
	}
	compare("Gbit/s",
		gauge{"`ib_write_bw -s 65536` on a guest's function", writes("mlx5_0", "3")},
		gauge{"Soft-RoCE", writes("rxe0", "1")})

	vm.ExportNVMe(function, "/dev/nullb0")
	vm.ExportNVMe(soft, "/dev/nullb1")
	_, ours := vm.ConnectNVMe(function)
	_, theirs := vm.ConnectNVMe(soft)
	reads := func(disk string, size, count int) func() float64 {
		return func() float64 {
			seconds := column(t, vm.Script(
				`dd if=%s of=/dev/null iflag=direct bs=%d count=%d 2>&1 | grep -oP 'copied, \K[\d.]+'`,
				disk, size, count), 0)
			return float64(size*count) / seconds / 1e6
		}
	}
	for _, r := range []struct{ size, count int }{{1 << 20, 128}, {4 << 10, 2000}} {
		compare("MB/s",
			gauge{fmt.Sprintf("NVMe-oF reads of %d KiB", r.size>>10), reads(ours, r.size, r.count)},
			gauge{"Soft-RoCE", reads(theirs, r.size, r.count)})
	}
}

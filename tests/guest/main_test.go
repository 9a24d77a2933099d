//go:build guest

// Package guest tests the PCI function under Linux's own mlx5 drivers, in virtual machines.
// scripts/guest runs it.
package guest

import (
	"encoding/json"
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

var ownKernel = flag.String("kernel", "", "boot the kernel in `DIR`, with boot/vmlinuz-* and lib/modules, and no other")

func TestMain(m *testing.M) { harness.Main(m) }

// kernel returns the user's, or else one of Debian's.
func kernel(debian string) string {
	if *ownKernel != "" {
		return *ownKernel
	}
	return debian
}

// The guests' addresses, on the network of the Host's own.
var (
	first  = []string{"192.0.2.11/24", "2001:db8::11/64"}
	second = []string{"192.0.2.12/24", "2001:db8::12/64"}
)

// Linux gives each address a GID for RoCE v1 and then one for v2, after the link-local pair.
const gidV4, gidV6 = 3, 5

func side(vm *harness.VM, gid int) harness.Side {
	return harness.Side{Shell: vm.Shell, Addr: vm.Addr, GID: gid}
}

type device struct {
	QPs, CQs, GIDs []any
	Clients        []struct{ Objects int }
	Listeners      []any
}

// status returns the daemon's devices.
func status(t *testing.T, h *harness.Host) []device {
	t.Helper()
	var s struct{ Devices []device }
	require.NoError(t, json.Unmarshal([]byte(h.Probe("rxed", "status", "--json").Stdout), &s))
	return s.Devices
}

const rpingPort = 7174

// rping checks the data of SENDs, READs and WRITEs, on a connection that the CM has made.
func rping(server *harness.Guest, addr string, client *harness.Shell, prefix ...string) {
	listener := server.StartCMServer(rpingPort, "rping", "-s", "-a", addr, "-C", "3", "-V")
	client.Run(append(prefix, "rping", "-c", "-a", addr, "-C", "3", "-V")...)
	listener.Succeed()
}

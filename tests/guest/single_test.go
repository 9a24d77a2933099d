//go:build guest

package guest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it boots guests of its own")
	}
}

// With --tap a guest is on the segment, where it reaches the host and Linux's Soft-RoCE.
// It takes the place of one that was killed in the middle of its work.
func TestSoftRoCEAfterAKill(t *testing.T) {
	skipIfShort(t)
	h := harness.NewHost(t)
	peer := h.Boot(1)
	h.AddTap("rxed0")
	h.ServeFunctions(1, "--tap", "rxed0", "--addr", "192.0.2.3/24", "--addr", "2001:db8::3/64")

	doomed := h.StartVM(0, kernel("6.1"), first...)()
	peer.StartCMServer(rpingPort+1, "rping", "-s", "-p", "7175", "-a", harness.GuestIPv4)
	doomed.Start("rping", "-c", "-v", "-p", "7175", "-a", harness.GuestIPv4).UntilOutput("rdma-ping-1")
	doomed.Kill()
	h.Until("the card to be empty", func() bool {
		card := status(t, h)[1]
		return len(card.Clients)+len(card.QPs)+len(card.CQs)+len(card.GIDs) == 0
	})

	vm := h.StartVM(0, kernel("6.12"), first...)()
	vm.Run("ping", "-c", "1", "-w", "60", harness.HostIPv4)
	for _, addrs := range [][2]string{{vm.Addr, harness.GuestIPv4}, {"2001:db8::11", harness.GuestIPv6}} {
		rping(vm.Guest, addrs[0], peer.Shell)
		rping(peer, addrs[1], vm.Shell)
	}
}

// TestSuite runs rdma-core's own tests in a guest. None may fail, and each that passes on
// Linux's Soft-RoCE must pass. Linux 6.1 would fail test_odp_dc_traffic on any card without
// on-demand paging, by giving EINVAL for it.
func TestSuite(t *testing.T) {
	skipIfShort(t)
	h := harness.NewHost(t)
	h.ServeFunctions(1)
	runner, err := os.ReadFile("../testdata/report.py")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(h.Dir, "report.py"), runner, 0o644))
	vm := h.StartVM(0, kernel("6.12"), first[0])()
	vm.ExpectRefusals()
	vm.Timeout = time.Hour

	var got map[string]struct{ Outcome, Detail string }
	require.NoError(t, json.Unmarshal([]byte(vm.Script(`cp -r /usr/share/doc/rdma-core/tests /tmp
		cd /tmp/tests
		cp %s/report.py .
		gunzip *.gz
		PYVERBS_SEED=1 /usr/bin/python3 report.py --dev mlx5_0 --gid %d`, h.Dir, gidV4)), &got))
	tally, skipped := map[string]int{}, map[string]int{}
	for name, result := range got {
		tally[result.Outcome]++
		if result.Outcome == "skip" {
			skipped[result.Detail]++
		}
		assert.Contains(t, []string{"ok", "skip"}, result.Outcome, "%s\n%s", name, result.Detail)
	}
	t.Log(tally, skipped)

	recorded, err := os.ReadFile("../testdata/pyverbs.tsv")
	require.NoError(t, err)
	for line := range strings.Lines(string(recorded)) {
		if row := strings.Split(line, "\t"); len(row) > 1 && row[1] == "ok" {
			assert.Equal(t, "ok", got[row[0]].Outcome, "%s: %s", row[0], got[row[0]].Detail)
		}
	}
}

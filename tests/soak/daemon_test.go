//go:build soak

package soak

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// soakDaemon runs rounds beside a bystander, whose checked traffic must go on, and then finds
// out whether the daemon has leaked. warmUp comes first, to make it allocate what it keeps.
func soakDaemon(t *testing.T, h *harness.Host, daemon *harness.Process, warmUp, rounds func()) {
	workers := harness.Compile(t, workersSource)
	cold := measure(t, h)
	h.Run("rxed", "run", "--attach", "--", workers, "warms_up")
	warmUp()
	before := settle(t, h, cold)

	session := h.Session("--attach")
	bystander := session.Start(workers, "stands_by")
	bystander.UntilOutput("working")
	rounds()
	bystander.Signal(syscall.SIGTERM)
	bystander.Succeed()
	session.Close()

	after := settle(t, h, cold)
	fmt.Printf("The bystander checked %d messages.\n", progress(t, h))
	fmt.Printf("The daemon before: %v\nThe daemon after:  %v\n", before, after)
	assert.LessOrEqual(t, after.heap, before.heap+heapAllowance, "the live heap")

	daemon.Signal(syscall.SIGTERM)
	daemon.Succeed()
}

const workersSource = "testdata/workers.c"

// progress returns how many messages the bystander has checked.
func progress(t *testing.T, h *harness.Host) int64 {
	info, err := os.Stat(filepath.Join(h.Dir, "progress"))
	require.NoError(t, err)
	return info.Size()
}

func awaitProgress(t *testing.T, h *harness.Host) {
	before := progress(t, h)
	h.Until("the bystander's traffic to go on", func() bool { return progress(t, h) > before+1 })
}

// held counts the objects on one of the daemon's devices.
func held(t *testing.T, h *harness.Host, device int) int {
	var status struct {
		Devices []struct{ Clients, QPs, CQs, MRs, Keys, Listeners []struct{} }
	}
	result := h.Probe("rxed", "status", "--json")
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &status), result.Stderr)
	d := status.Devices[device]
	return len(d.Clients) + len(d.QPs) + len(d.CQs) + len(d.MRs) + len(d.Keys) + len(d.Listeners)
}

// settle waits for the daemon to hold no more than it did before its first client.
func settle(t *testing.T, h *harness.Host, cold usage) (now usage) {
	defer func() {
		if t.Failed() {
			t.Logf("the daemon began with %v, and has %v", cold, now)
		}
	}()
	h.Until("the device to be unused", func() bool { return held(t, h, 0) == 0 })
	h.Until("the daemon's descriptors and goroutines to end", func() bool {
		now = measure(t, h)
		return now.descriptors <= cold.descriptors && now.goroutines <= cold.goroutines+scrapeJitter
	})
	return now
}

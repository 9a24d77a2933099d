package tests

import (
	"encoding/json"
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func listedRuns(t *testing.T, h *harness.Host) (pids []int) {
	var list struct{ Runs []struct{ PID int } }
	require.NoError(t, json.Unmarshal([]byte(h.Run("rxed", "status", "--runs", "--json")), &list))
	for _, run := range list.Runs {
		pids = append(pids, run.PID)
	}
	return pids
}

func TestPlainRunsAreFoundFromOutside(t *testing.T) {
	h := harness.NewHost(t)
	const grandchild = "(setsid sh -c 'echo $$ ready; exec sleep 600' &); sleep 600 # \x1b[2J"
	first := h.Start("rxed", "run", "--mtu=512", "sh", "-c", grandchild)
	second := h.Start("rxed", "run", "--mtu=256", "--socket=named.sock", "sh", "-c", "echo ready; sleep 600")
	first.UntilOutput("ready")
	second.UntilOutput("ready")
	var orphan string
	_, err := fmt.Sscan(first.State().Stdout, &orphan)
	require.NoError(t, err)
	defer h.Run("sh", "-c", "kill "+orphan)

	assert.ElementsMatch(t, []int{first.PID, second.PID}, listedRuns(t, h))
	unnamed := h.Try("rxed", "status")
	assert.Equal(t, 1, unnamed.Code, "no run is taken for the daemon")
	const hint = `(?s)no daemon is serving.*--pid.*\n  %d +rxed run --mtu=512`
	assert.Regexp(t, fmt.Sprintf(hint, first.PID), unnamed.Stderr)
	assert.NotContains(t, unnamed.Stderr, "\x1b")

	assert.Contains(t, h.Run("rxed", "status", "--pid", strconv.Itoa(first.PID)), "MTU 512,")
	assert.Contains(t, h.Run("rxed", "status", "--pid", orphan), "MTU 512,")
	assert.Contains(t, h.Run("rxed", "status", "--pid", strconv.Itoa(second.PID)), "MTU 256,")
	assert.Contains(t, h.Try("rxed", "status", "--pid=1").Stderr, "process 1 is in no plain run")
	assert.Contains(t, h.Try("rxed", "status", "--pid=-5").Stderr, "there is no process -5")

	events := h.Start("rxed", "events", "--pid", orphan)
	events.UntilOutput("following")
	h.Run("rxed", "fault", "add", "--pid", orphan, "port-down")
	events.UntilOutput("out of service")
	assert.NotContains(t, h.Run("rxed", "status", "--pid", orphan), "refused", "listing is no bad request")

	second.Signal(syscall.SIGSTOP)
	assert.Len(t, listedRuns(t, h), 2, "a stopped run is listed too")
	require.NoError(t, syscall.Kill(-second.PID, syscall.SIGKILL))
	second.Wait()
	assert.Equal(t, []int{first.PID}, listedRuns(t, h))
}

func TestAttachWaitsForADaemonThatIsStarting(t *testing.T) {
	t.Parallel()
	h := harness.NewHost(t)
	// The run is stopped once it has had time to find no socket, so that the daemon
	// may be as slow to start as it likes.
	run := h.Start("rxed", "run", "--attach", "ibv_devices")
	h.Run("sleep", "0.2")
	run.Signal(syscall.SIGSTOP)
	startDaemon(h)
	run.Signal(syscall.SIGCONT)
	assert.Contains(t, run.Succeed(), "mlx5_0")
}

func TestAttachWarnsOfAnotherNetworkNamespace(t *testing.T) {
	there, here := harness.NewHost(t), harness.NewHost(t)
	startDaemon(there)
	socket := "--socket=" + there.Dir + "/rxed.sock"
	result := here.Try("rxed", "run", "--attach", socket, "true")
	assertRefusal(t, result, 0, "warning: the daemon at", "is in another network namespace", "RXED_SOCKET")
	assert.Empty(t, here.Try("rxed", "run", "--attach", "--quiet", socket, "true").Stderr)
	assert.Empty(t, there.Try("rxed", "run", "--attach", socket, "true").Stderr)
}

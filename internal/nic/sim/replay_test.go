package sim

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/rxe"
)

var update = flag.Bool("update", false, "record what each seed does in testdata/seeds.txt")

// record writes every packet, WQE, CQE and failure of a fabric to w, with its time.
func record(fabric *rxe.Fabric, w io.Writer) {
	h := host.Of(fabric)
	h.Lock()
	defer h.Unlock()
	h.Traces.Subscribe(func(t diag.Trace) {
		switch t.Kind {
		case diag.TraceSent, diag.TraceReceived, diag.TraceSendWQE, diag.TraceRecvWQE, diag.TraceCQE:
			fmt.Fprintf(w, "%d %s %s %v %s", t.Time, t.Kind, t.Device, t.QPN, t.Data)
		}
	})
	h.Events.Subscribe(func(e diag.Event) {
		if e.Kind != diag.PacketDrop { // what is said of a corrupt packet depends on the opcodes that are known
			fmt.Fprintln(w, e.Time, e.Kind, e.Device, e.QPN, e.Status, e.VendorErr, e.Failure.Reason.Name)
		}
	})
}

// A change that only moves code must leave these hashes as they are.
func TestSeedsReplayAsRecorded(t *testing.T) {
	const seeds, path = 200, "testdata/seeds.txt"
	if cpu.IsBigEndian {
		t.Skip("atomics work in the host's byte order, and the hashes are of a little-endian one")
	}
	var hashes strings.Builder
	for seed := range uint64(seeds) {
		sum := sha256.New()
		simulate(t, seed, sum)
		fmt.Fprintf(&hashes, "%d %x\n", seed, sum.Sum(nil)[:8])
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(hashes.String()), 0o600))
	}
	recorded, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(recorded), hashes.String(),
		"if behaviour was meant to change, run: go test ./internal/nic/sim -run Recorded -update")
}

// Package stacks runs UCX, libfabric, Open MPI and MPICH, unmodified, on the rxed command.
package stacks

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// newSession is on a host with an Ethernet interface, so that a stack has TCP to fall back to.
func newSession(t *testing.T, flags ...string) *harness.Session {
	h := harness.NewHost(t)
	h.AddEthernet()
	return h.Session(flags...)
}

// lossy are the flags of a device that loses one packet in fifty.
var lossy = []string{"--fault=drop,rate=0.02", "--seed=1"}

// traffic is what a device has received.
type traffic struct {
	Words   int `json:"port_rcv_data"`
	Packets int `json:"port_rcv_packets"`
	Writes  int `json:"rx_write_requests"`
	Reads   int `json:"rx_read_requests"`
	Atomics int `json:"rx_atomic_requests"`
}

// wordSize is the unit of the data counters.
const wordSize = 4

// assertCarried checks that at least so much has crossed mlx5_0, and so did not
// go by TCP or shared memory.
func assertCarried(t *testing.T, s *harness.Shell, least traffic) {
	t.Helper()
	var status struct{ Devices []struct{ Counters traffic } }
	require.NoError(t, json.Unmarshal([]byte(s.Run("rxed", "status", "--json")), &status))
	got := status.Devices[0].Counters
	assert.GreaterOrEqual(t, got.Words, least.Words, "words")
	assert.GreaterOrEqual(t, got.Packets, least.Packets, "packets")
	assert.GreaterOrEqual(t, got.Writes, least.Writes, "writes")
	assert.GreaterOrEqual(t, got.Reads, least.Reads, "reads")
	assert.GreaterOrEqual(t, got.Atomics, least.Atomics, "atomics")
}

// finish waits for a program that must succeed with no word of warning from
// rxed or the RDMA libraries, and returns its output.
func finish(t *testing.T, p *harness.Process) string {
	t.Helper()
	out := p.Succeed()
	assert.NotRegexp(t, `UCX +(WARN|ERROR)|(rxed|libfabric|libibverbs|librdmacm|mlx5):`, out+p.State().Stderr)
	return out
}

//go:build softroce

package softroce

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

// A peer is rxed or Soft-RoCE, on one address.
type peer struct {
	harness.Side
	// addr is that of the RDMA device, and group a multicast address of its family.
	addr, group   string
	startCMServer func(port int, argv ...string) *harness.Process
}

type program struct {
	name string
	run  func(t *testing.T, server, client peer)
	// reliable programs recover from lost packets.
	reliable bool
}

// Without -o, perftest takes Soft-RoCE's read depth of 128, which a ConnectX refuses.
var programs = []program{
	{"rping", rping, true},
	{"ucmatose", ucmatose, true},
	{"rc_pingpong", pingpong("ibv_rc_pingpong -c -s 5001"), true},
	{"send_bw", perftest("ib_send_bw -s 9001"), true},
	{"write_bw", perftest("ib_write_bw -s 9001"), true},
	{"read_bw", perftest("ib_read_bw -s 9001 -o 16"), true},
	{"atomic_bw", perftest("ib_atomic_bw -o 16"), true},
	{"uc_pingpong", pingpong("ibv_uc_pingpong -c -s 2501"), false},
	{"ud_pingpong", pingpong("ibv_ud_pingpong -c -s 1001"), false},
	{"udaddy", udaddy, false},
	{"mckey", mckey, false},
}

// The programs' default rdma_cm ports.
const (
	rpingPort    = 7174
	udaddyPort   = 7174
	ucmatosePort = 7471
)

func pingpong(command string) func(*testing.T, peer, peer) {
	return func(_ *testing.T, server, client peer) {
		harness.Pingpong(server.Side, client.Side, 50, strings.Fields(command)...)
	}
}

func perftest(command string) func(*testing.T, peer, peer) {
	return func(_ *testing.T, server, client peer) {
		harness.Perftest(server.Side, client.Side, 100, strings.Fields(command)...)
	}
}

// rping moves each message by READ and back by WRITE, and -V compares it.
func rping(t *testing.T, server, client peer) {
	listener := server.startCMServer(rpingPort, "rping", "-s", "-a", server.addr, "-V", "-S", "5001", "-C", "20")
	out := client.Run("rping", "-c", "-a", server.addr, "-V", "-v", "-S", "5001", "-C", "20")
	listener.Succeed()
	assert.Contains(t, out, "rdma-ping-19: ")
}

func ucmatose(t *testing.T, server, client peer) {
	listener := server.startCMServer(ucmatosePort, "ucmatose", "-b", server.addr, "-c", "4")
	assert.Contains(t, client.Run("ucmatose", "-s", server.addr, "-c", "4"), "data transfers complete")
	assert.Contains(t, listener.Succeed(), "data transfers complete")
}

// udaddy finds its peer by SIDR, and the server replies from the GRH.
func udaddy(t *testing.T, server, client peer) {
	listener := server.startCMServer(udaddyPort, "udaddy", "-b", server.addr)
	assert.Contains(t, client.Run("udaddy", "-s", server.addr), "data transfers complete")
	assert.Contains(t, listener.Succeed(), "data transfers complete")
}

func mckey(t *testing.T, server, client peer) {
	receiver := server.Start("stdbuf", "-oL", "mckey", "-m", server.group, "-b", server.addr)
	receiver.UntilOutput("joined dgid")
	client.Run("mckey", "-m", client.group, "-b", client.addr, "-s")
	assert.Contains(t, receiver.Succeed(), "data transfers complete")
}

package harness

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/stretchr/testify/assert"
)

// exchangePort is the TCP port on which the pingpongs and perftest swap addresses.
const exchangePort = 18515

// A Side is where one half of a stock client and server runs.
type Side struct {
	*Shell
	// Addr reaches this side by TCP.
	Addr string
	// GID is the index of the GID to use; -1 leaves the choice to perftest.
	GID int
	// Prefix goes before each command line.
	Prefix []string
}

// Side returns the session as a Side that is reached through loopback.
func (s *Session) Side(gid int) Side { return Side{Shell: s.Shell, Addr: "127.0.0.1", GID: gid} }

// Pingpong runs one of rdma-core's pingpongs, which must report all its iterations.
func Pingpong(server, client Side, iterations int, argv ...string) {
	t := client.t
	t.Helper()
	for _, out := range exchange(server, client, "-g", iterations, argv) {
		assert.Contains(t, out, fmt.Sprintf("\n%d iters in ", iterations))
		assert.NotContains(t, out, "invalid data") // -c leaves the exit status at 0
	}
}

// Perftest runs one of perftest's programs, which must report all its iterations.
func Perftest(server, client Side, iterations int, argv ...string) {
	t := client.t
	t.Helper()
	// -F goes on although the CPU's frequency varies.
	out := exchange(server, client, "-x", iterations, slices.Concat(argv, []string{"-F"}))
	assert.Regexp(t, regexp.MustCompile(fmt.Sprintf(`(?m)^ *\d+ +%d +\d`, iterations)), out[1])
}

// exchange returns the outputs of the server and the client.
func exchange(server, client Side, gidFlag string, iterations int, argv []string) [2]string {
	client.t.Helper()
	command := func(side Side) []string {
		command := slices.Concat(side.Prefix, argv, []string{"-n", strconv.Itoa(iterations)})
		if side.GID >= 0 {
			command = append(command, gidFlag, strconv.Itoa(side.GID))
		}
		return command
	}
	listener := server.StartTCPServer(exchangePort, command(server)...)
	out := client.Run(append(command(client), server.Addr)...)
	return [2]string{listener.Succeed(), out}
}

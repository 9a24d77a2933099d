//go:build soak

package soak

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

const iterations = 20

// A program is a stock client and its server.
type program struct {
	name string
	run  func(t *testing.T, s *harness.Session)
}

// There is an odd number of programs, so that each meets both file modes, with and without checks.
var programs = []program{
	pingpong("ibv_rc_pingpong -c -s 5001"),
	pingpong("ibv_rc_pingpong -c -e"),
	pingpong("ibv_uc_pingpong -c -s 2501"),
	pingpong("ibv_ud_pingpong -c -s 1001"),
	pingpong("ibv_srq_pingpong -c -q 5"),
	perftest("ib_send_bw"),
	perftest("ib_write_bw"),
	perftest("ib_read_bw"),
	perftest("ib_atomic_bw"),
	perftest("ib_write_lat"),
	overDC("-t put_bw -D zcopy -s 5001"),
	overDC("-t fadd"), // through an indirect key
	overCM(7174, "rping -s -V -S 5001 -C 20", "rping -c -a "+harness.HostIPv4+" -v -V -S 5001 -C 20", "rdma-ping-19: "),
	overCM(7471, "ucmatose -c 4", "ucmatose -c 4 -s "+harness.HostIPv4, "data transfers complete"),
	overCM(7174, "udaddy", "udaddy -s "+harness.HostIPv4, "data transfers complete"),
}

func pingpong(command string) program {
	return program{command, func(_ *testing.T, s *harness.Session) {
		harness.Pingpong(s.Side(3), s.Side(3), iterations, strings.Fields(command)...)
	}}
}

func perftest(command string) program {
	return program{command, func(_ *testing.T, s *harness.Session) {
		harness.Perftest(s.Side(3), s.Side(3), iterations, strings.Fields(command)...)
	}}
}

// overDC runs UCX, which makes its queues and keys through DEVX.
func overDC(options string) program {
	const port = 13337
	command := strings.Fields(fmt.Sprintf("ucx_perftest -d mlx5_0:1 -x dc_mlx5 -f -w 0 -n %d %s", iterations, options))
	return program{"ucx_perftest " + options, func(t *testing.T, s *harness.Session) {
		server := s.StartTCPServer(port, command...)
		assert.Regexp(t, fmt.Sprintf(`(?m)^ +%d +\d`, iterations), s.Run(append(slices.Clip(command), "127.0.0.1")...))
		server.Succeed()
	}}
}

func overCM(port int, server, client, success string) program {
	return program{strings.Fields(client)[0], func(t *testing.T, s *harness.Session) {
		listener := s.StartCMServer(port, strings.Fields(server)...)
		assert.Contains(t, s.Run(strings.Fields(client)...), success)
		listener.Succeed()
	}}
}

// TestStockPrograms gives each run an rxed of its own, so that starting and
// ending are soaked too.
func TestStockPrograms(t *testing.T) {
	harness.NeedUserNamespaces(t)
	count := newTally(t, "runs of stock programs")
	soak := func(first, end int, load string) {
		count.repeat(first, end, *atOnce, func(number int) {
			p, flags := programs[number%len(programs)], []string{fileModes[number%len(fileModes)]}
			if number/len(fileModes)%2 == 1 {
				flags = append(flags, "--strict", "--check", "--memlock=1G") // UCX outgrows a usual ulimit -l
			}
			count.round(t, number, []string{p.name, strings.Join(flags, " "), load}, func(t *testing.T) {
				h := harness.NewHost(t)
				h.AddEthernet() // with --strict, 127.0.0.1 has no device
				s := h.Session(flags...)
				p.run(t, s)
				s.UntilCounter("mlx5_0", "counters/port_rcv_packets", iterations)
			})
		})
	}
	soak(0, *runs/2, "with no other load")

	h := harness.NewHost(t)
	for range runtime.NumCPU() {
		h.Start("sh", "-c", "while :; do :; done") // until the test ends
	}
	soak(*runs/2, *runs, "with every core busy")
}

// TestCrowd has its runs share a network namespace, as a machine's CI jobs
// would. All listen on one rdma_cm port at one address, and none may meet another.
func TestCrowd(t *testing.T) {
	harness.NeedUserNamespaces(t)
	h := harness.NewHost(t)
	count := newTally(t, "of rxed run at once")
	var listening sync.WaitGroup
	listening.Add(*crowd)
	count.repeat(0, *crowd, *crowd, func(number int) {
		arrive := sync.OnceFunc(listening.Done)
		defer arrive()
		files := fileModes[number%len(fileModes)]
		count.round(t, number, []string{files}, func(t *testing.T) {
			s := h.For(t).Session(files)
			server := s.StartCMServer(7174, "rping", "-s", "-V", "-C", "50")
			arrive()
			listening.Wait()
			assert.Contains(t, s.Run("rping", "-c", "-a", "127.0.0.1", "-v", "-V", "-C", "50"), "rdma-ping-49: ")
			server.Succeed()
			assert.EqualValues(t, 50, s.UntilCounter("mlx5_0", "hw_counters/rx_read_requests", 50))
		})
	})
}

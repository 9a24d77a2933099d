package stacks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

var (
	reliableTransports = []string{"rc_verbs", "rc_mlx5", "dc_mlx5"}
	devxTransports     = reliableTransports[1:]
	transports         = append([]string{"ud_verbs", "ud_mlx5"}, reliableTransports...)
)

const iterations = 50

// ucxPerftest runs a server and a client, which must report all its iterations. There is no
// warm-up: its first round changes the buffer of a lone request in flight, which --check may see.
func ucxPerftest(t *testing.T, s *harness.Session, env []string, options string) {
	t.Helper()
	const port = 13337
	command := slices.Concat([]string{"env"}, env, []string{"ucx_perftest"}, strings.Fields(options))
	server := s.StartTCPServer(port, command...)
	client := s.Start(slices.Concat(command, []string{"-f", "-w", "0", "-n", strconv.Itoa(iterations), "127.0.0.1"})...)
	assert.Regexp(t, fmt.Sprintf(`(?m)^ +%d +\d`, iterations), finish(t, client))
	finish(t, server)
}

func TestUCTPerftest(t *testing.T) {
	sends, writes := traffic{Packets: iterations}, traffic{Writes: iterations}
	reads, atomics := traffic{Reads: iterations}, traffic{Atomics: iterations}
	for _, test := range []struct {
		transports []string
		options    string
		size       int
		least      traffic
	}{
		{transports, "-t am_lat", 8, sends},
		{transports, "-t am_bw -D short", 100, sends},
		{transports, "-t am_bw -D bcopy", 4000, sends},
		{transports, "-t am_bw -D zcopy", 4000, sends},
		{reliableTransports, "-t put_lat", 8, writes},
		{reliableTransports, "-t put_bw -D bcopy", 8000, writes},
		{reliableTransports, "-t put_bw -D zcopy", 65536, writes},
		{reliableTransports, "-t get -D bcopy", 8, reads},
		{reliableTransports, "-t get -D zcopy", 65536, reads},
		{reliableTransports, "-t add_lat", 8, atomics},
		{reliableTransports, "-t add_mr", 8, atomics},
		{reliableTransports, "-t fadd", 8, atomics},
		{reliableTransports, "-t cswap", 8, atomics},
		{devxTransports, "-t swap", 4, atomics},
	} {
		test.least.Words = iterations * test.size / wordSize
		for _, transport := range test.transports {
			t.Run(transport+" "+test.options, func(t *testing.T) {
				s := newSession(t)
				ucxPerftest(t, s, nil, fmt.Sprintf("-d mlx5_0:1 -x %s -s %d %s", transport, test.size, test.options))
				assertCarried(t, s.Shell, test.least)
			})
		}
	}
}

func TestUCPPerftest(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		for test, size := range map[string]int{"tag_lat": 100, "tag_bw": 65536, "ucp_put_bw": 65536, "ucp_get": 8000} {
			t.Run(test, func(t *testing.T) {
				s := newSession(t, files)
				ucxPerftest(t, s, []string{"UCX_TLS=rc"}, fmt.Sprintf("-t %s -s %d", test, size))
				assertCarried(t, s.Shell, traffic{Packets: iterations, Words: iterations * size / wordSize})
			})
		}
	})
}

func TestUCTData(t *testing.T) {
	program := harness.Compile(t, "testdata/uct.c", "-luct", "-lucs")
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			checked, least := "am_short am_bcopy am_zcopy", traffic{Words: 2 * 4000 / wordSize}
			if slices.Contains(reliableTransports, transport) {
				checked += " put_short put_bcopy put_zcopy get_bcopy get_zcopy atomics"
				least = traffic{Words: 2 << 20 / wordSize, Writes: 30, Reads: 20, Atomics: 4}
			}
			if slices.Contains(devxTransports, transport) {
				checked += " masked_atomics"
			}
			s := newSession(t)
			assert.Equal(t, strings.Fields(checked), strings.Fields(finish(t, s.Start(program, transport))))
			assertCarried(t, s.Shell, least)
		})
	}
}

func TestUCPData(t *testing.T) {
	program := harness.Compile(t, "testdata/ucp.c", "-lucp", "-lucs")
	run := func(t *testing.T, s *harness.Session, argv ...string) {
		finish(t, s.Start(append([]string{"env"}, argv...)...))
		assertCarried(t, s.Shell, traffic{Words: 2 << 20 / wordSize})
	}
	for _, transports := range []string{"rc_v", "rc_x", "dc_x", "ud_v", "ud_x"} {
		t.Run(transports, func(t *testing.T) { run(t, newSession(t), "UCX_TLS="+transports, program) })
	}
	for _, transports := range []string{"rc", "dc"} {
		t.Run(transports+" rdma_cm", func(t *testing.T) {
			env := "UCX_SOCKADDR_TLS_PRIORITY=rdmacm"
			run(t, newSession(t), "UCX_TLS="+transports, env, program, harness.HostIPv4)
		})
		t.Run(transports+" lossy", func(t *testing.T) {
			run(t, newSession(t, lossy...), "UCX_TLS="+transports+"_x", "UCX_IB_MLX5_DEVX=y", program)
		})
	}
}

func TestUCPOneSided(t *testing.T) {
	program := harness.Compile(t, "testdata/ucp_rma.c", "-lucp", "-lucs")
	run := func(name string, flags []string, env ...string) {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, flags...)
			finish(t, s.Start(slices.Concat([]string{"env"}, env, []string{program})...))
			assertCarried(t, s.Shell, traffic{Words: 1 << 20 / wordSize, Writes: 10, Reads: 10, Atomics: 24})
		})
	}
	for _, transport := range []string{"rc_x", "dc_x"} {
		tls := "UCX_TLS=" + transport
		run(transport, nil, tls)
		run(transport+" lossy", lossy, tls, "UCX_IB_MLX5_DEVX=y")
		run(transport+" on verbs queues", nil, tls, "UCX_IB_MLX5_DEVX_OBJECTS=")
	}
}

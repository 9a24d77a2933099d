package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestStatusSaysWhatAQueueWaitsFor(t *testing.T) {
	program := harness.Compile(t, "testdata/stalls.c")
	for name, want := range map[string]string{
		"no_receive":     `0x101 +a receive: the receive queue of QP 0x102 of pid \d+ on mlx5_0 was empty`,
		"peer_not_ready": `0x101 +an answer to PSN \d+ from QP 0x102 .*timeout is 0: .* is in state RESET`,
		"no_doorbell":    `0x101 +a doorbell: the doorbell record says 1, and the card has been told of 0`,
		"unread_event":   `ARMED +UNREAD EVENTS +ERROR\n +0x1 +\d+ +1/511 +no +1 +-\n +0x2 +\d+ +0/511 +yes +1 `,
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewSession(t, "--quiet")
			p := s.Start(program, name)
			p.UntilOutput("stalled")
			assert.Regexp(t, want, s.Run("rxed", "status"))
		})
	}
}

func TestShortRNRStallsDrawAWarning(t *testing.T) {
	t.Parallel()
	s := harness.NewSession(t)
	s.Run(harness.Compile(t, "testdata/stalls.c"), "late_receives")
	assert.Regexp(t, `warning: RNR waits take most of the time\n.*min_rnr_timer of 29 made each wait 245.76ms`,
		s.Complaints())
}

func TestTwoPlainRunsAreToldThatTheyCannotMeet(t *testing.T) {
	const port = 18515
	h := harness.NewHost(t)
	run := strings.Fields("rxed run --time-scale=0.01 -- ibv_rc_pingpong -g 3 -n 5")
	server := h.StartTCPServer(port, run...)
	client := h.Start(append(run, "127.0.0.1")...)
	said := func() string { return server.State().Stderr + client.State().Stderr }
	h.Until("an explanation", func() bool { return strings.Contains(said(), "  fix: ") })
	assert.Contains(t, said(), "two plain runs do, and cannot meet\n  fix: start both programs in the same `rxed run`")
}

func TestDeviceComesBackForNewPrograms(t *testing.T) {
	s, program := harness.NewSession(t, "--quiet"), harness.Compile(t, "testdata/stalls.c")
	survivor := s.Start(program, "outlives_a_reset")
	survivor.UntilOutput("stalled")
	id := strings.TrimSpace(s.Run("rxed", "fault", "add", "device-fatal"))
	assert.NotZero(t, s.Try(program, "connects").Code)
	s.Run("rxed", "fault", "remove", id)
	survivor.Succeed()
	s.Run(program, "connects")
}

func TestTracesGiveTheArgumentsOfRDMACM(t *testing.T) {
	s := harness.NewSession(t)
	trace := s.Start("rxed", "events", "--trace")
	trace.Until("its subscription", func() bool { return trace.State().Stderr != "" })
	s.Run(harness.Compile(t, "testdata/stalls.c"), "connects")
	trace.UntilOutput("result   rdma_accept 0")
	assert.Regexp(t, `(?s)rdma_listen id=\d+ backlog=3\n.*rdma_resolve_addr [^\n]*dst_addr=127.0.0.1:\d+`+
		`.*rdma_connect qp_num=0x1\w\w [^\n]*rnr_retry_count=7`, trace.State().Stdout)
}

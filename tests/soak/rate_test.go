//go:build soak

package soak

import (
	"strings"
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

// TestFullRate posts small messages as fast as a program can, so that it rewrites its
// doorbell records while the card reads them, and every counter wraps many times.
// The runs take turns: the two must each have a core at the same moment.
func TestFullRate(t *testing.T) {
	const messages = 1_000_000
	// A record can tear only as its low byte wraps. An inline WQE of 700 bytes takes
	// 12 blocks of the ring, and so brings that about 12 times as often.
	commands := []string{
		"ib_write_bw -s 700 -I 700", "ib_write_bw -s 8", "ib_write_bw -s 700 -I 700 -t 64",
		"ib_send_bw -s 8", "ib_send_bw -s 700 -I 700", "ib_read_bw -s 8",
	}
	count := newTally(t, "runs at full rate")
	count.repeat(0, *fullRate, 1, func(number int) {
		command := commands[number%len(commands)]
		count.round(t, number, []string{command}, func(t *testing.T) {
			s := harness.NewSession(t)
			harness.Perftest(s.Side(3), s.Side(3), messages, strings.Fields(command)...)
		})
	})
}

// TestBulkFailures does what a program's own negative tests do, on many QPs at once.
// Each run has the device to itself, because other traffic can flush out what the
// failures leave behind.
func TestBulkFailures(t *testing.T) {
	program := harness.Compile(t, "testdata/failures.c")
	kinds := strings.Fields(harness.NewHost(t).Run(program))
	count := newTally(t, "runs in which many requests fail")
	count.repeat(0, *failures, *atOnce, func(number int) {
		kind := kinds[number%len(kinds)]
		count.round(t, number, []string{kind}, func(t *testing.T) {
			harness.NewSession(t, "--quiet").Run(program, kind)
		})
	})
}

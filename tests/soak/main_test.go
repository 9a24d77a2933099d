//go:build soak

// Package soak repeats ordinary work until a rare failure or a slow leak shows.
// docs/soak.md describes it.
package soak

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

var (
	runs     = flag.Int("runs", 2000, "how many times to run a stock client and its server")
	crowd    = flag.Int("crowd", 16, "how many of `rxed run` to have at once")
	victims  = flag.Int("victims", 1000, "how many clients to kill or stop")
	guests   = flag.Int("guests", 40, "how many virtual machines to boot and end; scripts/guest --setup fetches them")
	fullRate = flag.Int("full-rate", 60, "how many times to send a million small messages")
	failures = flag.Int("failures", 100, "how many times to make hundreds of QPs fail at once")
	atOnce   = flag.Int("at-once", 4, "how many runs, or clients, are under way together")
	seed     = flag.Uint64("seed", 1, "chooses the clients, what happens to each, and when")
)

func TestMain(m *testing.M) { harness.Main(m) }

// enoughFailures ends a soak early: each may have taken a timeout to show.
const enoughFailures = 10

// A tally counts the rounds of a soak under their labels.
type tally struct {
	mu             sync.Mutex
	rounds, failed int
	labels         map[string]int
}

// newTally prints its counts when the test ends.
func newTally(t *testing.T, what string) *tally {
	c := &tally{labels: map[string]int{}}
	t.Cleanup(func() {
		fmt.Printf("%d %s, %d failed\n", c.rounds, what, c.failed)
		for _, label := range slices.Sorted(maps.Keys(c.labels)) {
			fmt.Printf("%8d %s\n", c.labels[label], label)
		}
	})
	return c
}

// round runs a subtest and counts it.
func (c *tally) round(t *testing.T, number int, labels []string, test func(t *testing.T)) {
	t.Run(fmt.Sprint(number, " ", strings.Join(labels, " ")), func(t *testing.T) {
		t.Cleanup(func() { // the last to run: a session fails its test as it closes
			c.mu.Lock()
			defer c.mu.Unlock()
			if t.Skipped() {
				return
			}
			c.rounds++
			if t.Failed() {
				c.failed++
			}
			for _, label := range labels {
				c.labels[label]++
			}
		})
		test(t)
	})
}

// repeat calls f with each number from first up to end, on several goroutines.
func (c *tally) repeat(first, end, together int, f func(number int)) {
	numbers := make(chan int)
	var workers sync.WaitGroup
	for range together {
		workers.Go(func() {
			for number := range numbers {
				f(number)
			}
		})
	}
	for number := first; number < end && !c.hopeless(); number++ {
		numbers <- number
	}
	close(numbers)
	workers.Wait()
}

func (c *tally) hopeless() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failed >= enoughFailures
}

var fileModes = []string{"--files=namespace", "--files=trap"}

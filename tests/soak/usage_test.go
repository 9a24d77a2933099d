//go:build soak

package soak

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

const metricsAddr = "127.0.0.1:9791"

// heapAllowance covers tables that have grown to the most that they held at once.
const heapAllowance = 512 << 10

// scrapeJitter is how many of a scrape's own goroutines may, now and then, not
// have started when it counts them.
const scrapeJitter = 2

// usage is what the daemon holds.
type usage struct{ descriptors, goroutines, heap, resident int }

func (u usage) String() string {
	return fmt.Sprintf("%d descriptors, %d goroutines, %d KiB of live heap, %d KiB resident",
		u.descriptors, u.goroutines, u.heap>>10, u.resident>>10)
}

// measure returns the least that the daemon's metrics show over several garbage
// collections, which the scrapes themselves bring about.
func measure(t *testing.T, h *harness.Host) usage {
	const collections = 3 // a sync.Pool empties in two
	dial := func(_ context.Context, network, addr string) (conn net.Conn, err error) {
		err = h.Do(func() error {
			conn, err = net.Dial(network, addr)
			return err
		})
		return conn, err
	}
	transport := &http.Transport{DisableCompression: true, DialContext: dial}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: h.Timeout}

	least := usage{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}
	page := scrape(t, client)
	for end := page("go_gc_duration_seconds_count") + collections; page("go_gc_duration_seconds_count") < end; {
		page = scrape(t, client)
		least = usage{
			descriptors: min(least.descriptors, page("process_open_fds")),
			goroutines:  min(least.goroutines, page("go_goroutines")),
			heap:        min(least.heap, page("go_memstats_heap_alloc_bytes")),
			resident:    min(least.resident, page("process_resident_memory_bytes")),
		}
	}
	return least
}

// scrape returns a function that looks up the daemon's metrics.
func scrape(t *testing.T, client *http.Client) func(name string) int {
	response, err := client.Get("http://" + metricsAddr + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return func(name string) int {
		line := regexp.MustCompile(`\n` + name + ` (\S+)`).FindSubmatch(page)
		require.NotNil(t, line, name)
		value, err := strconv.ParseFloat(string(line[1]), 64)
		require.NoError(t, err)
		return int(value)
	}
}

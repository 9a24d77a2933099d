package stacks

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestLibfabric(t *testing.T) {
	const port, iterations = 47592, 10
	run := func(t *testing.T, options string, size int, flags ...string) {
		t.Run(fmt.Sprint(options, " -S ", size), func(t *testing.T) {
			s := newSession(t, flags...)
			command := append([]string{"fi_pingpong", "-c", "-I", strconv.Itoa(iterations), "-S", strconv.Itoa(size)},
				strings.Fields(options)...)
			server := s.StartTCPServer(port, command...)
			for _, p := range []*harness.Process{s.Start(append(command, harness.HostIPv4)...), server} {
				assert.Regexp(t, fmt.Sprintf(`\n\S+ +%d +=%[1]d `, iterations), finish(t, p),
					"all sent and acknowledged")
			}
			assertCarried(t, s.Shell, traffic{Packets: 2 * iterations, Words: 2 * iterations * size / wordSize})
		})
	}
	harness.InBothModes(t, func(t *testing.T, files string) {
		for _, endpoint := range []string{"msg", "rdm", "dgram"} {
			run(t, "-p verbs -e "+endpoint, 1001, files)
		}
	})
	run(t, "-p verbs -e msg", 1)
	run(t, "-p verbs -e msg", 1<<20)
	run(t, "-p verbs -e rdm -m tagged", 1<<20) // by rendezvous
	run(t, "-p verbs;ofi_rxd -e rdm", 20001)   // over datagrams
}

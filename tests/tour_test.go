package tests

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// The dumps, fields and packets on the page are those that its commands print.
func TestHowACardWorksShowsRealBytes(t *testing.T) {
	send, h := harness.Compile(t, "../examples/tour/send.c"), harness.NewHost(t)
	const script = `
		rxed run --pcap send.pcap -- "$0" | tee queues
		sed -n 2,3p queues | rxed decode --wqe
		tail -n 10 queues | rxed decode --cqe
		rxed run --pcap lost.pcap --fault drop,opcode=send,nth=2 -- "$0" 4096`
	printed := h.Run("sh", "-ec", script, send)

	// Here the receive never comes, so that there is an RNR NAK however slow the machine is.
	s := h.Session("--pcap=rnr.pcap", "--quiet")
	s.Start(send, "40", "1000000")
	s.UntilCounter("mlx5_0", "hw_counters/rnr_nak_retry_err", 2)
	s.Close()
	for _, capture := range []string{"send.pcap", "lost.pcap", "rnr.pcap"} {
		printed += h.Run("rxed", "decode", capture)
	}

	page, err := os.ReadFile("../docs/how-a-card-works.md")
	require.NoError(t, err)
	// Of a row of four words, the first two may be a timestamp.
	const packet, decoded, dumped = `.* (RC_.*)`, `(mlx5 .*|  [a-z].*)`, `(?:\w{8} \w{8} )?(\w{8} \w{8})`
	shown := regexp.MustCompile(`(?m)^    (?:`+packet+`|`+decoded+`|`+dumped+`)$`).FindAllSubmatch(page, -1)
	require.Greater(t, len(shown), 35)
	for _, match := range shown {
		want := string(match[1]) + string(match[2]) + string(match[3])
		assert.True(t, strings.Contains(printed, want+"\n"), "nothing printed %q", want)
	}
}

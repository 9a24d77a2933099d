package tests

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestDecodeReadsACapture(t *testing.T) {
	s := harness.NewSession(t, "--pcap=run.pcap")
	paddedPingpong(s, s)
	s.Close()
	h := s.Host

	var psns []string
	for line := range strings.Lines(h.Run("sh", "-c", "editcap -F pcapng run.pcap - | gzip | rxed decode --json")) {
		var packet struct {
			PSN    int  `json:"psn"`
			ICRCOK bool `json:"icrc_ok"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &packet))
		assert.True(t, packet.ICRCOK, line)
		psns = append(psns, strconv.Itoa(packet.PSN))
	}
	var want []string
	for _, p := range dissect(t, h, "run.pcap") {
		want = append(want, p.psn)
	}
	assert.Equal(t, want, psns)

	cut := h.Try("sh", "-c", "head -c -1 run.pcap | rxed decode -")
	assert.Equal(t, len(want)-1, strings.Count(cut.Stdout, "\n"))
	assert.Contains(t, cut.Stderr, "cut off")
	assert.Equal(t, 1, cut.Code)
}

// libmlx5 itself dumps the CQE that rxed wrote.
func TestDecodeExplainsLibmlx5sDump(t *testing.T) {
	s := harness.NewSession(t)
	s.ExpectComplaints()
	out := s.Run("sh", "-c", `MLX5_DEBUG_FILE=log "$0" unknown_rkey >/dev/null && rxed decode --cqe log`,
		harness.Compile(t, "testdata/rc_errors.c"))
	assert.Regexp(t, `REQ_ERR on QP 0x\w+, WQE 0 \(RDMA_WRITE\): remote access error`, out)
	assert.Regexp(t, `vendor_err_synd +0x88 +the responder refused the rkey`, out)

	assert.Contains(t, s.Try("rxed", "decode", "log").Stderr, "give --wqe or --cqe")
}

package decode

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAgreesWithTshark(t *testing.T) {
	if _, err := exec.LookPath("tshark"); err != nil && os.Getenv("CI") == "" || testing.Short() {
		t.Skip("needs tshark")
	}
	paths, err := filepath.Glob(captures + "/*.pcap")
	require.NoError(t, err)
	merged, err := exec.CommandContext(t.Context(), "mergecap",
		append([]string{"-a", "-F", "pcapng", "-w", "-"}, paths...)...).Output()
	require.NoError(t, err)

	pairs := [][2]string{
		{"frame", "frame.number"}, {"src_port", "udp.srcport"},
		{"qp", "infiniband.bth.destqp"}, {"psn", "infiniband.bth.psn"}, {"pkey", "infiniband.bth.p_key"},
		{"src_qp", "infiniband.deth.srcqp"}, {"qkey", "infiniband.deth.q_key"},
		{"addr", "infiniband.reth.va"}, {"rkey", "infiniband.reth.r_key"}, {"dma_len", "infiniband.reth.dmalen"},
		{"syndrome", "infiniband.aeth.syndrome"}, {"msn", "infiniband.aeth.msn"},
		{"compare", "infiniband.atomiceth.cmpdt"}, {"swap", "infiniband.atomiceth.swapdt"},
		{"add", "infiniband.atomiceth.swapdt"},
		{"original", "infiniband.atomicacketh.origremdt"},
	}
	args := []string{"-r", "-", "--disable-protocol", "rpcordma", "-T", "fields", "-E", "occurrence=f"}
	var columns []string
	column := map[string]int{}
	for _, pair := range pairs {
		if _, ok := column[pair[1]]; !ok {
			column[pair[1]], columns, args = len(columns), append(columns, pair[1]), append(args, "-e", pair[1])
		}
	}
	tshark := exec.CommandContext(t.Context(), "tshark", args...)
	tshark.Stdin = bytes.NewReader(merged)
	out, err := tshark.Output()
	require.NoError(t, err)

	ours, theirs := objects(t, merged), strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	require.Len(t, ours, len(theirs))
	compared := map[string]bool{}
	for i, line := range theirs {
		values := strings.Split(line, "\t")
		for _, pair := range pairs {
			var got uint64
			switch v := ours[i][pair[0]].(type) {
			case nil:
				continue
			case float64:
				got = uint64(v)
			case string:
				got, err = strconv.ParseUint(v, 0, 64)
				require.NoError(t, err)
			}
			want, err := strconv.ParseUint(values[column[pair[1]]], 0, 64)
			require.NoError(t, err, "frame %d, %s", i+1, pair[0])
			assert.Equal(t, want, got, "frame %d, %s", i+1, pair[0])
			compared[pair[0]] = true
		}
	}
	assert.Len(t, compared, len(pairs))
}

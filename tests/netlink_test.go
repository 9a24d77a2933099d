package tests

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestNetlink(t *testing.T) {
	t.Parallel()
	newHost := func(t *testing.T) *harness.Host {
		h := harness.NewHost(t)
		h.AddEthernet()
		return h
	}
	harness.InBothModes(t, func(t *testing.T, files string) {
		checkNetlink(t, newHost(t).Session(files, "--devices=2"))
	})
	t.Run("attached", func(t *testing.T) {
		h := newHost(t)
		startDaemon(h, "--devices=2")
		checkNetlink(t, h.Session("--attach"))
	})
}

func checkNetlink(t *testing.T, s *harness.Session) {
	program := harness.Compile(t, "testdata/netlink.c")
	rdma := func(args string) string { return s.Run(append([]string{"rdma"}, strings.Fields(args)...)...) }
	holder := s.Start(program, "holds_objects")
	holder.UntilOutput("ready")
	var qpn, peer, rkey int
	_, err := fmt.Sscan(holder.State().Stdout, &qpn, &peer, &rkey)
	require.NoError(t, err)

	owner := fmt.Sprintf("pid %d comm netlink", holder.PID)
	for args, want := range map[string]string{
		"link":                `^link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev eth0 \nlink mlx5_1/1 `,
		"dev show mlx5_1":     `^1: mlx5_1: node_type ca fw \S+ node_guid 02ed:\S+ sys_image_guid 02ed:`,
		"system":              `^netns shared copy-on-fork on\n$`,
		"resource":            `^0: mlx5_0: pd 2 cq 2 qp 3 cm_id 1 mr 2501 ctx 1 srq 1 \n1: mlx5_1: pd 1 `,
		"resource show pd":    `users 2501 ctxn \d+ ` + owner,
		"resource show cq":    `cqe \d+ users 1 .*` + owner,
		"resource show ctx":   `dev mlx5_0 ctxn 0 ` + owner,
		"resource show srq":   `srqn \d+ type BASIC lqpn \d+-\d+ pdn \d+ pid ` + fmt.Sprint(holder.PID),
		"resource show cm_id": `link mlx5_0/1 cm-idn \d+ state LISTEN ps TCP ` + owner + ` src-addr 0.0.0.0:7000`,
		"statistic show":      `^link mlx5_0/1 .*out_of_buffer 0 `,
		"statistic qp mode":   `^link mlx5_0/1 mode qp auto off`,
		"statistic qp show":   `^$`,
		"resource show qp link mlx5_0/1 lqpn " + fmt.Sprint(qpn): fmt.Sprintf(
			`^link mlx5_0/1 lqpn %d rqpn %d type RC state RTS .*%s \n$`, qpn, peer, owner),
	} {
		assert.Regexp(t, want, rdma(args), args)
	}

	var regions []struct {
		RKey  string
		MRLen int
	}
	require.NoError(t, json.Unmarshal([]byte(rdma("-j resource show mr")), &regions))
	require.Len(t, regions, 2502)
	assert.Equal(t, fmt.Sprintf("%x", rkey), strings.TrimPrefix(regions[0].RKey, "0x"))
	assert.Equal(t, 77, regions[1000].MRLen)

	assert.Contains(t, s.Try("rdma", "dev", "set", "mlx5_0", "name", "other").Stderr, "netlink cannot change them")
	s.Run(program, "fork_init_is_unneeded")
	s.Run(program, "requests_come_by_any_call")
	s.Run(program, "devices_have_indices")
}

package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestDevinfo(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		h := harness.NewHost(t)
		h.AddEthernet()
		s := h.Session(files)
		assert.Regexp(t, `(?m)^\s+mlx5_0\s+[0-9a-f]{16}$`, s.Run("ibv_devices"))

		info := strings.Join(strings.Fields(s.Run("ibv_devinfo", "-v")), " ") + " "
		for _, want := range []string{
			"hca_id: mlx5_0", "vendor_id: 0x02c9", "vendor_part_id: 4119", "phys_port_cnt: 1",
			"max_qp_wr: 32768", "max_sge: 30", "max_cqe: 4194303", "max_qp_rd_atom: 16", "atomic_cap: ATOMIC_HCA",
			"state: PORT_ACTIVE", "max_mtu: 4096", "active_mtu: 4096", "link_layer: Ethernet",
			"max_msg_sz: 0x40000000", "gid_tbl_len: 255", "GID[ 3]: ::ffff:" + harness.HostIPv4 + ", RoCE v2",
		} {
			assert.Contains(t, info, want+" ")
		}
		assert.Regexp(t, `GID\[ 0\]: fe80:\S+ RoCE v1 GID\[ 1\]: fe80:\S+ RoCE v2 GID\[ 2\]: \S+ RoCE v1`, info)
	})
}

func TestMTUFlag(t *testing.T) {
	s := harness.NewSession(t, "--mtu=512")
	assert.Regexp(t, `active_mtu:\s+512 `, s.Run("ibv_devinfo"))
	harness.Pingpong(s.Side(3), s.Side(3), 10, "ibv_rc_pingpong", "-m", "512")
}

func TestPingpong(t *testing.T) {
	const iterations = 50
	harness.InBothModes(t, func(t *testing.T, files string) {
		for _, test := range []struct {
			gid     int
			command string
		}{
			{0, "ibv_rc_pingpong"},
			{1, "ibv_rc_pingpong"},
			{3, "ibv_rc_pingpong -c"},
			{3, "ibv_rc_pingpong -c -e"},
			{3, "ibv_rc_pingpong -c -N"},
			{3, "ibv_rc_pingpong -c -t"},
			{3, "ibv_rc_pingpong -c -j"},
			{3, "ibv_rc_pingpong -c -o"},
			{3, "ibv_rc_pingpong -c -s 1"},
			{3, "ibv_rc_pingpong -c -s 1025 -m 256 -r 2"},
			{3, "ibv_rc_pingpong -c -s 99999 -m 4096"},
			{3, "ibv_uc_pingpong -c -s 2501"},
			{3, "ibv_uc_pingpong -c -e"},
			{3, "ibv_ud_pingpong -c -s 1001"},
			{1, "ibv_ud_pingpong -c -e"},
			{3, "ibv_srq_pingpong -c -q 5"},
			{3, "ibv_srq_pingpong -c -e -s 2501"},
		} {
			t.Run(test.command, func(t *testing.T) {
				s := harness.NewSession(t, files)
				harness.Pingpong(s.Side(test.gid), s.Side(test.gid), iterations, strings.Fields(test.command)...)
				s.UntilCounter("mlx5_0", "counters/port_rcv_packets", 2*iterations)
			})
		}
	})
}

func TestXSRQPingpong(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		s := harness.NewSession(t, files)
		server := s.StartTCPServer(18515, "ibv_xsrq_pingpong", "-g", "3", "-n", "20", "-c", "2")
		client := []string{"ibv_xsrq_pingpong", "-g", "3", "-n", "20", "127.0.0.1"}
		for _, p := range []*harness.Process{s.Start(client...), s.Start(client...), server} {
			assert.Contains(t, p.Succeed(), "success")
		}
		s.UntilCounter("mlx5_0", "counters/port_rcv_data", 4*20*4096/4)
	})
}

func TestPerftest(t *testing.T) {
	const iterations = 100
	run := func(t *testing.T, command string, flags ...string) {
		t.Run(command, func(t *testing.T) {
			h := harness.NewHost(t)
			h.AddEthernet()
			s := h.Session(flags...)
			harness.Perftest(s.Side(-1), s.Side(-1), iterations, strings.Fields(command)...)
			s.UntilCounter("mlx5_0", "counters/port_rcv_packets", iterations)
		})
	}
	harness.InBothModes(t, func(t *testing.T, files string) {
		for _, operation := range []string{"send", "write", "read", "atomic"} {
			run(t, "ib_"+operation+"_bw", files)
			run(t, "ib_"+operation+"_lat", files)
		}
	})
	for _, command := range []string{
		"ib_write_bw --use_old_post_send -l 10 -Q 10 -s 100 -I 100",
		"ib_read_bw -b",
		"ib_send_lat -e",
		"ib_atomic_bw -A CMP_AND_SWAP",
		"ib_send_bw -c UC",
		"ib_write_lat -c UC",
		"ib_send_bw -c UD",
		"ib_send_lat -c UD",
		"ib_send_bw --use-srq",
		"ib_send_bw -c XRC",
	} {
		run(t, command)
	}
}

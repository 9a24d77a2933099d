package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestStrict(t *testing.T) {
	const warning = "with --strict"
	// The same sentence explains the refusal and the warning. A convenience has no warning.
	want := map[string]struct {
		sentence string
		warns    bool
	}{
		"roce_versions":       {"has index 2, which is IB/RoCE v1", true},
		"unreachable_gid":     {"no device has the dgid 192.0.2.99", true},
		"alternate_path":      {"RoCE has no alternate paths", true},
		"drain":               {"has no move to SQD", true},
		"controlled_qkey":     {"qkey is 0x80000001", true},
		"disk_file":           {`a shared mapping of "/var/tmp/`, true},
		"privileged_port":     {"the port is 1023", true},
		"no_scope":            {"is link-local, and names no interface", true},
		"zero_timeout":        {"timeout_ms is 0", true},
		"forked_child":        {"was created by another process", true},
		"changed_credentials": {"has changed its user, groups or capabilities", true},
		"memlock":             {"RLIMIT_MEMLOCK, which is 65536", false},
		"loopback":            {"127.0.0.1 is a loopback address", false},
		"wildcard_in_use":     {"rdma_bind_addr failed with EADDRNOTAVAIL", false},
		"failed_accept":       {"the rdma_accept of pid", false},
	}
	harness.Cases(t, "testdata/strict.c", func(t *testing.T, argv ...string) {
		t.Parallel()
		name := argv[1]
		require.Contains(t, want, name)
		var dir unix.Statfs_t
		switch {
		case name == "changed_credentials":
			harness.NeedUserNamespaces(t)
		case name == "disk_file" && (unix.Statfs("/var/tmp", &dir) != nil || dir.Type == unix.TMPFS_MAGIC):
			t.Skip("/var/tmp is not on a disk")
		}
		h := harness.NewHost(t)
		h.AddEthernet()

		strict := h.Session("--strict")
		strict.Run(append([]string{"env", "STRICT=1"}, argv...)...)
		said := strict.Complaints()
		assert.Contains(t, said, want[name].sentence)
		assert.NotContains(t, said, warning)

		lenient := h.Session()
		lenient.Run(argv...)
		said = lenient.Complaints()
		assert.Equal(t, want[name].warns, strings.Contains(said, warning), said)
		assert.Equal(t, want[name].warns, strings.Contains(said, want[name].sentence), said)
	})
}

// With only a loopback interface, the device must still have an address.
func TestStockProgramsAreStrict(t *testing.T) {
	s := harness.NewSession(t, "--strict")
	cmRping(t, s, s, "127.0.1.0")
	harness.Pingpong(s.Side(0), s.Side(0), 10, "ibv_rc_pingpong")
	harness.Pingpong(s.Side(3), s.Side(3), 10, "ibv_ud_pingpong")
	harness.Perftest(s.Side(-1), s.Side(-1), 10, "ib_read_bw", "-s", "1024")
}

func TestLikeLinux(t *testing.T) {
	harness.Cases(t, "testdata/like_linux.c", func(t *testing.T, argv ...string) {
		h := harness.NewHost(t)
		setSysctl(h, "ipv4/ip_default_ttl", "33")
		var flags []string
		if argv[1] == "rejected_when_established" {
			flags = []string{"--fault=drop,cm=rtu"}
		}
		s := h.Session(flags...)
		s.ExpectComplaints()
		s.Run(argv...)
	})
}

func TestCMExplanationsNameTheConnParam(t *testing.T) {
	want := map[string]string{
		"client_meets_rnr":    `rnr_retry_count in the rdma_accept of pid \d+\n  fix: .* to 7 in its rdma_accept\n`,
		"server_meets_rnr":    `rnr_retry_count in the rdma_connect of pid \d+\n  fix: .* to 7 in its rdma_connect\n`,
		"client_may_not_read": `initiator_depth was 0 in the rdma_connect .*\n  fix: set initiator_depth`,
		"server_may_not_read": `initiator_depth was 0 in the rdma_accept .*\n  fix: set initiator_depth`,
		"server_has_no_depth": `responder_resources in the rdma_accept .*\n  fix: raise responder_resources`,
	}
	harness.Cases(t, "testdata/cm_terms.c", func(t *testing.T, argv ...string) {
		require.Contains(t, want, argv[1])
		s := harness.NewSession(t)
		s.Run(argv...)
		said := s.Complaints()
		assert.Regexp(t, want[argv[1]], said)
		assert.NotContains(t, said, "qp_access_flags")
	})
}

func TestGIDHoles(t *testing.T) {
	s := harness.NewSession(t, "--gid-holes", "0-3, 6-7")
	for index, empty := range []bool{true, true, true, true, false, false, true, true, false, false} {
		gid := s.Run("cat", fmt.Sprint("/sys/class/infiniband/mlx5_0/ports/1/gids/", index))
		assert.Equal(t, empty, gid == strings.Repeat("0000:", 7)+"0000\n", "index %d is %s", index, gid)
	}
	harness.Pingpong(s.Side(9), s.Side(9), 10, "ibv_rc_pingpong")
	cmRping(t, s, s, "127.0.0.1")

	for holes, complaint := range map[string]string{
		"3": "such as 0-3", "3-0": "such as 0-3", "1-2": "start even and end odd",
		"0-255": "is 254", "0-253": "is full",
	} {
		result := s.Host.Try("rxed", "run", "--gid-holes", holes, "--", "true")
		assert.NotZero(t, result.Code, holes)
		assert.Contains(t, result.Stderr, complaint, holes)
	}
}

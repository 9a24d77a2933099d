package tests

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// TestDEVX checks firmware commands. rxed must name the field that is wrong in each
// bad one, and say nothing in the cases that make no mistake.
func TestDEVX(t *testing.T) {
	t.Parallel()
	explained := map[string][]string{
		"dct":               {"dctc.my_addr_index is 200"},
		"recovery":          {"remote access error"},
		"async_queries":     {"bytes of results", "the output has 16 bytes"},
		"bad_subscriptions": {"events_num has 0x99", "events_sz is 34", "not an eventfd"},
		"bad_fields": {
			"mlx5dv_devx_obj_create failed with EREMOTEIO", "CREATE_CQ gets the status BAD_PARAM_ERR (0x3)",
			"cqc.log_cq_size is 23, and must be from 0 to 22", "in create_cq_in.cq_umem_id, umem",
			"mlx5dv_devx_query_eqn", "the command needs 8192 from offset 0x0", "dbr_addr is 0x4",
		},
		"bad_calls": {
			"is in RESET, not RTR", "the input has 16 bytes", "which needs mlx5dv_devx_obj_modify",
			"names another object", "is still used by QP",
		},
		"other_context": {"in qpc.pd, this context has no", "qpc.cqn_snd", "qpc.uar_page", "create_qp_in.wq_umem_id"},
	}
	harness.Cases(t, "testdata/devx.c", func(t *testing.T, argv ...string) {
		s := harness.NewSession(t)
		s.Run(argv...)
		if wanted, ok := explained[filepath.Base(t.Name())]; ok {
			said := s.Complaints()
			for _, want := range wanted {
				assert.Contains(t, said, want)
			}
		}
	})
}

func TestDEVXObjectsShowAndGoWithTheirProcess(t *testing.T) {
	type objects struct {
		QPs, CQs, SRQs []struct{ DEVX bool }
		Umems          []struct{ PID, Length int }
	}
	s := harness.NewSession(t)
	look := func() objects {
		var status struct{ Devices []objects }
		s.Status(&status)
		return status.Devices[0]
	}
	p := s.Start("env", "LINGER=1", harness.Compile(t, "testdata/devx.c"), "linger")
	p.UntilOutput("ready")

	got := look()
	assert.Equal(t, []struct{ DEVX bool }{{false}, {true}}, got.QPs)
	assert.Equal(t, []struct{ DEVX bool }{{false}, {false}, {true}}, got.CQs)
	assert.Equal(t, []struct{ DEVX bool }{{true}}, got.SRQs)
	require.Len(t, got.Umems, 2)
	assert.Equal(t, struct{ PID, Length int }{p.PID, 4*32 + 8}, got.Umems[1])
	assert.Contains(t, s.Run("rxed", "status"), "UMEM")

	p.Signal(syscall.SIGKILL)
	s.Until("all of it to go", func() bool {
		left := look()
		return len(left.QPs)+len(left.CQs)+len(left.SRQs)+len(left.Umems) == 0
	})
}

func TestFaultRuleFailsADEVXCommand(t *testing.T) {
	s := harness.NewSession(t, "--fault", "fail,verb=devx_obj_modify,nth=2,errno=EREMOTEIO")
	result := s.Probe(harness.Compile(t, "testdata/devx.c"), "linger")
	assert.Contains(t, result.Stderr, "command 0x503 failed (Remote I/O error): status 0x1,")
	assert.Contains(t, s.Complaints(), "mlx5dv_devx_obj_modify")
}

func TestTraceNamesDEVXCommands(t *testing.T) {
	s := harness.NewSession(t)
	events := s.Start("rxed", "events", "--trace")
	program := harness.Compile(t, "testdata/devx.c")
	events.Until("a command in the trace", func() bool {
		s.Run(program, "linger") // the reader may not have been listening yet
		return strings.Contains(events.State().Stdout, "opcode=RTR2RTS_QP op_mod=0x0 obj=0x")
	})
}

func TestGPUExample(t *testing.T) {
	dispatch := harness.Compile(t, "../examples/gpu/dispatch.c")
	lossy := []string{"--fault", "drop,rate=0.02", "--seed", "1"}
	for name, flags := range map[string][]string{"clean": nil, "lossy": lossy} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, "1000 tokens arrived intact, in 1100 WQEs\n", harness.NewSession(t, flags...).Run(dispatch))
		})
	}
}

package fault_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

func TestFailuresNameTheirRuleAndTheRequestsFate(t *testing.T) {
	for spec, want := range map[string]string{
		"drop,opcode=ack":           "was executed; fault rule 1 (drop,opcode=ack) took its answers",
		"drop,opcode=write":         "was not executed; fault rule 1 (drop,opcode=write) took its packets",
		"corrupt,opcode=write_last": "was executed in part; fault rule 1 (corrupt,opcode=write_last) took its",
		"partition":                 "was not executed; fault rule 1 (partition) took its packets",
		"port-down,device=mlx5_0":   "was not executed; fault rule 1 (port-down,device=mlx5_0) asked for that",
		"port-down,device=mlx5_2":   "was not executed; fault rule 1 (port-down,device=mlx5_2) asked for that",
		"gid-change,device=mlx5_2":  "; fault rule 1 (gid-change,device=mlx5_2) asked for that",
		"complete,status=retry_exc_err": "(complete,status=retry_exc_err) asked for this, " +
			"and the request was not executed",
	} {
		r := newRig(t, spec)
		r.post(r.A, r.B, qp.Write, 5000)
		assert.ErrorContains(t, r.expect(r.A, cq.RetryExceeded).Err, want)
	}
}

func TestAnOldLossIsNotBlamed(t *testing.T) {
	r := newRig(t, "drop,nth=1")
	r.write(r.A, r.B, cq.Success)
	require.NoError(t, r.Sleep(r.ctx, time.Minute))
	require.NoError(t, r.B.Modify(qp.Attr{State: qp.Reset}, qp.AttrState))
	assert.NotContains(t, r.write(r.A, r.B, cq.RetryExceeded).Err.Error(), "fault rule")
}

func TestDeviceComesBackAndOldContextsStayDead(t *testing.T) {
	r := newRig(t, "device-fatal,device=mlx5_0,for=1s", "device-fatal,device=mlx5_0")
	old := r.Device(0)
	r.event(r.A, rxe.DeviceFatal)
	require.NoError(t, r.Sleep(r.ctx, 2*time.Second))
	_, err := old.Reopen()
	require.ErrorIs(t, err, syscall.EIO, "the second rule still holds it")

	require.NoError(t, r.RemoveFault(2))
	_, err = old.AllocPD()
	require.ErrorIs(t, err, syscall.EIO)
	require.NoError(t, r.A.Modify(qp.Attr{State: qp.Reset}, qp.AttrState))
	require.ErrorIs(t, rxe.Connect(r.A.QP, r.NewEnd(1, qp.RC).QP), syscall.EIO)

	fresh, err := old.Reopen()
	require.NoError(t, err)
	pd, err := fresh.AllocPD()
	require.NoError(t, err)
	completions, err := fresh.CreateCQ(1)
	require.NoError(t, err)
	q, err := pd.CreateQP(rxe.QPConfig{Type: qp.RC, SendCQ: completions, Caps: qp.Caps{SendWRs: 1}})
	require.NoError(t, err)
	require.NoError(t, rxe.Connect(q, r.NewEnd(1, qp.RC).QP))
	require.NoError(t, q.PostSend(qp.SendWR{Opcode: qp.Write, Signaled: true}))
	_, err = completions.Wait(r.ctx)
	assert.NoError(t, err)
}

package check_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/rxe/rxetest"
)

// These are the checks as a Go program meets them. Those of C programs are in tests/check_test.go.

type rig struct {
	*rxetest.Pair
	t *testing.T
}

func (r rig) post(op qp.Opcode, sge qp.SGE, fenced bool) {
	wr := qp.SendWR{Opcode: op, Signaled: true, Fence: fenced, SGEs: []qp.SGE{sge}, Remote: r.B.MR.Remote(0)}
	if op == qp.Write {
		wr.Remote = r.B.MR.Remote(4096)
	}
	require.NoError(r.t, r.A.PostSend(wr))
}

func (r rig) recv(sge qp.SGE) { require.NoError(r.t, r.B.PostRecv(qp.RecvWR{SGEs: []qp.SGE{sge}})) }

func (r rig) wait(e *rxetest.End, n int) {
	for range n {
		_, err := e.CQ.Wait(r.t.Context())
		require.NoError(r.t, err)
	}
}

func (r rig) sleep(d time.Duration) { require.NoError(r.t, r.Sleep(r.t.Context(), d)) }

var twins = map[rxe.Reason]func(r rig, bug bool){
	"send_buffer_changed": func(r rig, bug bool) {
		r.post(qp.Write, r.A.MR.SGE(0, 100), false)
		r.sleep(time.Second) // the completion is there, but has not been polled
		if bug {
			r.A.MR.Bytes()[99]++
		}
		r.wait(r.A, 1)
		r.A.MR.Bytes()[99]++
	},
	"missing_fence": func(r rig, bug bool) {
		r.post(qp.Read, r.A.MR.SGE(0, 100), false)
		r.post(qp.Write, r.A.MR.SGE(99, 100), !bug)
		r.wait(r.A, 2)
	},
	"buffers_overlap": func(r rig, bug bool) {
		r.recv(r.B.MR.SGE(0, 100))
		r.recv(r.B.MR.SGE(map[bool]int{true: 99, false: 100}[bug], 100))
		r.post(qp.Send, r.A.MR.SGE(0, 8), false)
		r.post(qp.Send, r.A.MR.SGE(0, 8), false)
		r.wait(r.B, 2)
	},
	"deregistered_in_use": func(r rig, bug bool) {
		mr, err := r.B.PD.Register(make([]byte, 100), qp.LocalWrite)
		require.NoError(r.t, err)
		r.recv(r.B.MR.SGE(0, 100))
		if bug {
			r.recv(mr.SGE(0, 100))
		}
		require.NoError(r.t, mr.Close())
		r.post(qp.Send, r.A.MR.SGE(0, 8), false)
		r.wait(r.B, 1)
	},
	"receiver_never_ready": func(r rig, bug bool) {
		r.post(qp.Send, r.A.MR.SGE(0, 8), false)
		r.sleep(map[bool]time.Duration{true: 3 * time.Second, false: time.Second}[bug])
		r.recv(r.B.MR.SGE(0, 100))
		r.wait(r.A, 1)
	},
	"cq_too_small": func(r rig, bug bool) {
		small, err := r.B.Device().CreateCQ(3)
		require.NoError(r.t, err)
		q, err := r.B.PD.CreateQP(rxe.QPConfig{Type: qp.RC, SendCQ: small, Caps: qp.Caps{RecvWRs: 64, RecvSGEs: 1}})
		require.NoError(r.t, err)
		require.NoError(r.t, rxe.Connect(q, r.NewEnd(0, qp.RC).QP))
		require.NoError(r.t, q.PostRecv(make([]qp.RecvWR, map[bool]int{true: 5, false: 3}[bug])...))
		require.NoError(r.t, errors.Join(q.Close(), small.Close()))
	},
}

func TestBugsAndTheirTwins(t *testing.T) {
	for reason, run := range twins {
		t.Run(string(reason), func(t *testing.T) {
			correct := rig{rxetest.NewPair(t, rxe.Config{VirtualClock: true, Check: true}), t}
			run(correct, false)
			assert.Empty(t, correct.Findings())

			unchecked := rig{rxetest.NewPair(t, rxe.Config{VirtualClock: true}), t}
			run(unchecked, true)
			assert.Empty(t, unchecked.Findings())

			buggy := rig{rxetest.NewPair(t, rxe.Config{VirtualClock: true, Check: true}), t}
			buggy.Allow(reason)
			run(buggy, true)
			require.Len(t, buggy.Findings(), 1)
			assert.ErrorIs(t, buggy.Findings()[0], reason)
		})
	}
}

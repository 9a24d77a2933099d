package rxe_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

// A mistake changes a good WRITE, or the attributes of the two ends.
type mistake struct {
	tune      func(a, b *qp.Attr)
	make      func(a, b *end, wr *qp.SendWR)
	status    cq.Status
	vendor    mlx5.VendorSyndrome
	responder qp.State
}

var mistakes = map[rxe.Reason]mistake{
	"key_unknown": {nil, func(_, _ *end, wr *qp.SendWR) { wr.SGEs[0].LKey = 5 }, 4, 0x52, qp.RTS},
	"key_out_of_range": {nil, func(_, b *end, wr *qp.SendWR) {
		wr.Remote = b.mr.Remote(len(b.mr.Bytes()) - 1)
	}, 10, 0x88, qp.Error},
	"key_stale": {nil, func(_, b *end, _ *qp.SendWR) { check(b.mr.Close()) }, 10, 0x88, qp.Error},
	"key_lacks_access": {nil, func(a, _ *end, wr *qp.SendWR) {
		wr.Opcode, wr.SGEs = qp.Read, []qp.SGE{must(a.pd.Register(make([]byte, 8), 0)).SGE(0, 8)}
	}, 4, 0x33, qp.RTS},
	"qp_lacks_access":   {func(_, b *qp.Attr) { b.Access = qp.RemoteRead }, nil, 9, 0x8a, qp.Error},
	"path_mtu_mismatch": {func(_, b *qp.Attr) { b.PathMTU = roce.MTU1024 }, nil, 9, 0x8a, qp.Error},
	"read_depth_exceeded": {
		func(_, b *qp.Attr) { b.ResponderDepth = 0 },
		func(_, _ *end, wr *qp.SendWR) { wr.Opcode = qp.Read }, 9, 0x8a, qp.Error,
	},
	"atomic_unaligned": {nil, func(a, b *end, wr *qp.SendWR) {
		wr.Opcode, wr.SGEs, wr.Remote = qp.FetchAdd, a.sges(0, 8), b.mr.Remote(4)
	}, 9, 0x8a, qp.Error},
	"receive_too_small": {nil, func(_, b *end, wr *qp.SendWR) {
		wr.Opcode = qp.Send
		b.recv(1)
	}, 9, 0x8a, qp.Error},
	"key_wrong_pd": {nil, func(_, b *end, wr *qp.SendWR) {
		wr.Opcode = qp.Send
		other := newEnd(b.t, b.Device(), rxe.QPConfig{})
		check(b.PostRecv(qp.RecvWR{SGEs: other.sges(0, 8192)}))
	}, 11, 0x89, qp.Error},
	"receiver_not_ready": {
		func(a, _ *qp.Attr) { a.RNRRetry = 2 },
		func(_, _ *end, wr *qp.SendWR) { wr.Opcode = qp.Send }, 13, 0x87, qp.RTS,
	},

	"no_such_address":          {func(a, _ *qp.Attr) { a.Address.GID[15] = 99 }, nil, 12, 0x81, qp.RTS},
	"no_such_qp":               {func(a, _ *qp.Attr) { a.DestQP++ }, nil, 12, 0x81, qp.RTS},
	"psn_mismatch":             {func(a, _ *qp.Attr) { a.SendPSN = 100 }, nil, 12, 0x81, qp.RTS},
	"peer_connected_elsewhere": {func(_, b *qp.Attr) { b.DestQP++ }, nil, 12, 0x81, qp.RTS},
	"peer_not_ready":           {nil, func(_, b *end, _ *qp.SendWR) { b.moveTo(qp.Reset) }, 12, 0x81, qp.Reset},
	"peer_in_error":            {nil, func(_, b *end, _ *qp.SendWR) { b.moveTo(qp.Error) }, 12, 0x81, qp.Error},
	"peer_destroyed":           {nil, func(_, b *end, _ *qp.SendWR) { check(b.Close()) }, 12, 0x81, qp.Reset},
}

func TestEachMistakeHasItsReason(t *testing.T) {
	for reason, m := range mistakes {
		t.Run(string(reason), func(t *testing.T) {
			a, b := pair(t, virtual(t, 2), m.tune)
			wr := qp.SendWR{ID: 1, Opcode: qp.Write, SGEs: a.sges(0, 5000), Remote: b.mr.Remote(0)}
			if m.make != nil {
				m.make(a, b, &wr)
			}
			require.NoError(t, a.PostSend(wr, qp.SendWR{ID: 2, Opcode: qp.Nop}))

			failed, flushed := a.expect(m.status), a.expect(cq.Flushed)
			require.ErrorIs(t, failed.Err, reason)
			assert.Equal(t, []uint64{1, 2}, []uint64{failed.ID, flushed.ID})
			assert.Equal(t, []mlx5.VendorSyndrome{m.vendor, 0xf9},
				[]mlx5.VendorSyndrome{failed.VendorErr, flushed.VendorErr})
			assert.Equal(t, []qp.State{qp.Error, m.responder}, []qp.State{a.Query().State, b.Query().State})
		})
	}
}

func TestADeadPeerTakesTheNominalTime(t *testing.T) {
	for _, scale := range []float64{1, 0.25} {
		f := open(t, rxe.Config{Devices: 2, VirtualClock: true, TimeScale: scale})
		a, b := pair(t, f, func(a, _ *qp.Attr) { a.RetryCount = 3 })
		require.NoError(t, b.Close())
		a.send(qp.SendWR{Opcode: qp.Send})
		a.expect(cq.RetryExceeded)
		assert.InEpsilon(t, scale*4*4096*(1<<14), float64(f.Now()), 1e-6)
		assert.EqualValues(t, 4, a.Device().Counters()["local_ack_timeout_err"])
	}
}

func TestRNRRetrySevenWaitsForEver(t *testing.T) {
	f := virtual(t, 2)
	a, b := pair(t, f, func(_, b *qp.Attr) { b.MinRNRTimer = 0 })
	a.send(qp.SendWR{Opcode: qp.Send})
	require.NoError(t, f.Sleep(t.Context(), time.Minute))
	a.expectNothing()
	assert.EqualValues(t, 92, b.Device().Counters()["out_of_buffer"], "one try, and one each 655 ms")

	b.recv(0)
	a.expect(cq.Success)
}

func TestAnAccessErrorIsAnEventAtTheResponder(t *testing.T) {
	a, b := pair(t, virtual(t, 2), nil)
	b.recv(8)
	a.send(qp.SendWR{Opcode: qp.Read, SGEs: a.sges(0, 8), Remote: qp.Remote{RKey: 7}})
	event := b.expectEvent(rxe.QPAccessError)
	assert.Same(t, b.QP, event.QP)
	require.ErrorIs(t, event.Err, rxe.Reason("key_unknown"))

	b.expect(cq.Flushed)
	b.recv(8)
	assert.ErrorContains(t, b.expect(cq.Flushed).Err, "rkey 0x7 was never issued")
}

func TestAnOverrunBreaksTheCQAndItsQPs(t *testing.T) {
	d := virtual(t, 1).Device(0)
	e := &end{t: t, pd: must(d.AllocPD()), cq: must(d.CreateCQ(3))}
	e.QP = must(e.pd.CreateQP(rxe.QPConfig{SendCQ: e.cq, Caps: roomy}))
	require.NoError(t, e.BringUp(e.attrTo(e)))
	for range 5 {
		e.send(qp.SendWR{Opcode: qp.Nop})
	}
	require.ErrorIs(t, e.expectEvent(rxe.CQError).Err, rxe.Reason("cq_overrun"))
	e.expectEvent(rxe.QPFatal)

	done := make([]cq.Completion, 8)
	assert.Equal(t, 4, must(e.cq.Poll(done)), "nothing was overwritten")
	_, err := e.cq.Poll(done)
	assert.ErrorIs(t, err, rxe.Reason("cq_overrun"))
}

func TestAWindowOpensOnlyItsRangeUntilItIsShut(t *testing.T) {
	for _, shutByPeer := range []bool{false, true} {
		a, b := pair(t, virtual(t, 2), nil)
		mw := must(b.pd.AllocMW())
		rkey := mw.NextRKey()
		b.send(qp.SendWR{
			Opcode: qp.BindWindow, Binding: qp.Binding{
				RKey: rkey, Region: b.mr.SGE(100, 4), Access: qp.RemoteWrite | qp.ZeroBased,
			},
		})
		assert.Equal(t, cq.BindWindow, b.expect(cq.Success).Opcode)
		require.ErrorIs(t, b.mr.Close(), rxe.Reason("object_in_use"))

		write := qp.SendWR{Opcode: qp.Write, Inline: []byte("ab"), Remote: qp.Remote{Addr: 2, RKey: rkey}}
		a.send(write)
		a.expect(cq.Success)
		assert.Equal(t, "ab", string(b.mr.Bytes()[102:104]))

		if shutByPeer {
			b.recv(0)
			a.send(qp.SendWR{Opcode: qp.SendInvalidate, InvalidateRKey: rkey})
			a.expect(cq.Success)
			assert.Equal(t, rkey, b.expect(cq.Success).InvalidatedRKey)
		} else {
			b.send(qp.SendWR{Opcode: qp.LocalInvalidate, InvalidateRKey: rkey})
			assert.Equal(t, cq.LocalInvalidate, b.expect(cq.Success).Opcode)
		}
		a.send(write)
		require.ErrorIs(t, a.expect(cq.RemoteAccessError).Err, rxe.Reason("key_stale"))
		require.NoError(t, b.mr.Close())
	}
}

func TestSRQEvents(t *testing.T) {
	f := virtual(t, 2)
	srq := must(must(f.Device(1).AllocPD()).CreateSRQ(rxe.SRQConfig{WRs: 3}))
	a, b := newEnd(t, f.Device(0), rxe.QPConfig{}), newEnd(t, f.Device(1), rxe.QPConfig{SRQ: srq})
	require.NoError(t, rxe.Connect(a.QP, b.QP))
	require.NoError(t, srq.PostRecv(qp.RecvWR{ID: 1}, qp.RecvWR{ID: 2}, qp.RecvWR{ID: 3}))
	require.NoError(t, srq.Arm(2))
	a.send(qp.SendWR{Opcode: qp.Send})
	a.send(qp.SendWR{Opcode: qp.Send})
	assert.Same(t, srq, b.expectEvent(rxe.SRQLimitReached).SRQ)

	b.moveTo(qp.Error)
	b.expectEvent(rxe.LastWQEReached)
	assert.Equal(t, []uint64{1, 2}, []uint64{b.expect(cq.Success).ID, b.expect(cq.Success).ID})
	b.expectNothing()
}

// A card keeps a killed process's pages until its QPs are gone, so the peer hears
// nothing, and never of an access or operation error.
func TestADyingProcessSendsNoNAK(t *testing.T) {
	for _, op := range []qp.Opcode{qp.Send, qp.Read, qp.FetchAdd} {
		t.Run(op.String(), func(t *testing.T) {
			a, b := pair(t, virtual(t, 2), nil)
			a.send(qp.SendWR{Opcode: op, SGEs: a.sges(0, 8), Remote: must(b.Orphan())})
			assert.ErrorContains(t, a.expect(cq.RetryExceeded).Err, "exited")
		})
	}
}

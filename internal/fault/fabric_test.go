package fault_test

import (
	"bytes"
	"context"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/rxe/rxetest"
)

// rig is a pair, on the first and last of three devices with a virtual clock.
type rig struct {
	*rxetest.Pair
	t   *testing.T
	ctx context.Context
}

func newRig(t *testing.T, specs ...string) *rig { return newRigWith(t, rxe.Config{}, specs...) }

func newRigWith(t *testing.T, config rxe.Config, specs ...string) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	config.Devices, config.VirtualClock = 3, true
	r := &rig{rxetest.NewPair(t, config), t, ctx}
	for _, spec := range specs {
		r.Inject(spec)
	}
	return r
}

func (r *rig) post(from, to *rxetest.End, op qp.Opcode, size int) {
	r.t.Helper()
	wr := qp.SendWR{Opcode: op, Signaled: true, SGEs: []qp.SGE{from.MR.SGE(0, size)}, Remote: to.MR.Remote(0)}
	require.NoError(r.t, from.PostSend(wr))
}

func (r *rig) recv(e *rxetest.End) {
	r.t.Helper()
	require.NoError(r.t, e.PostRecv(qp.RecvWR{SGEs: []qp.SGE{e.MR.SGE(0, 64)}}))
}

func (r *rig) expect(e *rxetest.End, statuses ...cq.Status) (last cq.Completion) {
	r.t.Helper()
	for _, want := range statuses {
		var err error
		last, err = e.CQ.Wait(r.ctx)
		require.Equal(r.t, last.Err, err)
		require.Equal(r.t, want, last.Status, "%v", err)
	}
	return last
}

func (r *rig) write(from, to *rxetest.End, want cq.Status) cq.Completion {
	r.t.Helper()
	r.post(from, to, qp.Write, 8)
	return r.expect(from, want)
}

func (r *rig) event(e *rxetest.End, want rxe.EventType) rxe.Event {
	r.t.Helper()
	event, err := e.Device().NextEvent(r.ctx)
	require.NoError(r.t, err)
	require.Equal(r.t, want, event.Type)
	return event
}

func (r *rig) sleep(d time.Duration) { require.NoError(r.t, r.Sleep(r.ctx, d)) }

func (r *rig) fired() (counts []int) {
	for _, rule := range r.Faults() {
		counts = append(counts, rule.Fired)
	}
	return counts
}

func TestPacketSelectors(t *testing.T) {
	// A writes 3 packets to B, and reads 2; then mlx5_1 writes 1 to itself.
	for spec, want := range map[string]int{
		"": 9, ",device=mlx5_0": 7, ",device=mlx5_2": 7, ",device=mlx5_1": 2,
		",qp=0x101": 7, ",qp=0x2101": 7, ",qp=0x1102": 2, ",device=mlx5_1,qp=0x101": 0,
		",opcode=write": 4, ",opcode=write_last": 1, ",opcode=read": 1, ",opcode=read_response": 2,
		",opcode=ack": 2, ",opcode=ack,qp=0x101": 1, ",opcode=nak": 0, ",opcode=send": 0, ",cm=req": 0,
	} {
		r := newRig(t, "delay,time=1us"+spec)
		r.post(r.A, r.B, qp.Write, 3*4096)
		r.expect(r.A, cq.Success)
		r.post(r.A, r.B, qp.Read, 2*4096)
		r.expect(r.A, cq.Success)
		c, d := r.Connect(1, 1)
		r.write(c, d, cq.Success)
		assert.Equal(t, want, r.Faults()[0].Matched, spec)
	}
}

func TestPacketFaultsShowInTheCounters(t *testing.T) {
	for spec, counter := range map[string]string{
		"drop,nth=2": "out_of_sequence", "reorder,nth=2": "out_of_sequence",
		"duplicate,nth=3": "duplicate_request", "corrupt,nth=2": "rx_icrc_encapsulated",
	} {
		r := newRig(t, spec)
		const size = 3 * 4096
		copy(r.A.MR.Bytes(), bytes.Repeat([]byte("rdma!"), size))
		r.post(r.A, r.B, qp.Write, size)
		r.expect(r.A, cq.Success)
		assert.Equal(t, r.A.MR.Bytes()[:size], r.B.MR.Bytes()[:size], spec)
		assert.EqualValues(t, 1, r.B.Device().Counters()[counter], spec)
	}
}

func TestALostLastPacketIsSentAgainEarly(t *testing.T) {
	for _, spec := range []string{"drop,opcode=write,nth=1", "drop,opcode=ack,nth=1"} {
		r := newRig(t, spec)
		r.write(r.A, r.B, cq.Success)
		assert.InDelta(t, 2*time.Millisecond, r.Now(), float64(time.Microsecond))
	}
}

func TestALostCMMessageIsSentAgain(t *testing.T) {
	r := newRig(t, "drop,cm=req,nth=1", "drop,cm=rej,nth=1", "drop,opcode=send")
	nobody := netip.AddrPortFrom(r.Device(1).GID().Addr(), 1)
	_, err := rxe.Dial(r.ctx, r.NewEnd(0, qp.RC).QP, nobody, rxe.ConnConfig{})
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	assert.Equal(t, []int{1, 1, 0}, r.fired())
	assert.Less(t, r.Now(), time.Second)
}

func TestAVirtualClockReplaysToTheByte(t *testing.T) {
	capture := func(seed uint64) []byte {
		var file bytes.Buffer
		r := newRigWith(t, rxe.Config{Seed: seed, Capture: &file},
			"drop,rate=0.03", "duplicate,rate=0.02", "reorder,rate=0.02", "corrupt,rate=0.01",
			"delay,time=300us,rate=0.1")
		for range 50 {
			r.post(r.A, r.B, qp.Write, 20000)
			r.post(r.B, r.A, qp.Read, 20000)
			r.expect(r.A, cq.Success)
			r.expect(r.B, cq.Success)
		}
		assert.NotContains(t, r.fired(), 0)
		return bytes.Clone(file.Bytes())
	}
	first := capture(7)
	assert.True(t, bytes.Equal(first, capture(7)))
	assert.False(t, bytes.Equal(first, capture(8)))
}

func TestFailCountsAcrossDevices(t *testing.T) {
	r := newRig(t, "fail,verb=reg_mr,nth=2,errno=ENOMEM", "fail,verb=reg_mr,device=mlx5_2,nth=2")
	for i, c := range []struct {
		end  *rxetest.End
		want error
	}{{r.A, nil}, {r.B, syscall.ENOMEM}, {r.A, nil}, {r.B, syscall.EIO}, {r.B, nil}} {
		mr, err := c.end.PD.Register(make([]byte, 8), 0)
		require.ErrorIs(t, err, c.want, i)
		if err == nil {
			require.NoError(t, mr.Close())
		} else {
			assert.ErrorIs(t, err, rxe.Reason("injected"))
		}
	}
}

func TestAFailedVerbChangesNothing(t *testing.T) {
	r := newRig(t, "fail,verb=modify_qp,qp=0x101", "fail,verb=destroy_qp")
	require.ErrorContains(t, r.A.Modify(qp.Attr{State: qp.Error}, qp.AttrState),
		"fault rule 1 (fail,qp=0x101,verb=modify_qp)")
	require.ErrorIs(t, r.A.Close(), syscall.EIO)
	r.write(r.A, r.B, cq.Success)
	require.NoError(t, r.B.Modify(qp.Attr{State: qp.Error}, qp.AttrState))
}

func TestCompleteFailsOneRequestAndFlushesTheRest(t *testing.T) {
	r := newRig(t, "complete,status=retry_exc_err,nth=3")
	r.recv(r.A)
	r.recv(r.B)
	r.post(r.A, r.B, qp.Send, 8) // its receive is not counted
	for range 3 {
		r.post(r.A, r.B, qp.Write, 8)
	}
	failed := r.expect(r.A, cq.Success, cq.Success, cq.RetryExceeded)
	r.expect(r.A, cq.Flushed, cq.Flushed)
	assert.EqualValues(t, 0x81, failed.VendorErr)
	assert.Equal(t, qp.Error, r.A.Query().State)
	assert.Equal(t, qp.RTS, r.B.Query().State)
	assert.EqualValues(t, 1, r.A.Device().Counters()["req_transport_retries_exceeded"])
}

func TestCompleteGivesEachStatus(t *testing.T) {
	for status := cq.LocalLengthError; status <= cq.GeneralError; status++ {
		r := newRig(t)
		if _, err := r.AddFault(rxe.Fault{Kind: rxe.FaultComplete, Status: status}); err == nil {
			r.write(r.A, r.B, status)
		} else {
			assert.Zero(t, status.Syndrome(), "a card can give %v", status)
		}
	}
}

func TestAFailedReceiveFailsItsSender(t *testing.T) {
	r := newRig(t, "complete,status=loc_len_err,opcode=recv")
	r.recv(r.B)
	r.post(r.A, r.B, qp.Send, 8)
	r.expect(r.B, cq.LocalLengthError)
	r.expect(r.A, cq.RemoteInvalidRequestError)
}

func TestADatagramNeverRunsOutOfRetries(t *testing.T) {
	r := newRig(t, "complete,status=retry_exc_err", "duplicate,qp=0x1101")
	e := r.NewEnd(1, qp.UD)
	require.NoError(t, e.BringUp(e.Device().DefaultAttr(e.Device().GID(), 0)))
	to := qp.Destination{Address: e.Device().AddressTo(r.Device(0).GID()), QPN: 9}
	require.NoError(t, e.PostSend(qp.SendWR{Opcode: qp.Send, Signaled: true, To: to}))
	r.expect(e, cq.Success)
	assert.Equal(t, []int{0, 1}, r.fired())
}

func TestQPError(t *testing.T) {
	r := newRig(t, "qp-error,qp=0x2101,after=1s")
	r.recv(r.B)
	r.write(r.A, r.B, cq.Success)
	event := r.event(r.B, rxe.QPFatal)
	assert.Equal(t, time.Second, r.Now())
	assert.Same(t, r.B.QP, event.QP)
	assert.ErrorContains(t, event.Err, "fault rule 1")
	r.expect(r.B, cq.Flushed)
	assert.ErrorIs(t, r.write(r.A, r.B, cq.RetryExceeded).Err, rxe.Reason("peer_in_error"))
}

func TestAnIncidentWaitsForItsRequest(t *testing.T) {
	r := newRig(t, "qp-error,opcode=read,nth=2", "qp-error,device=mlx5_1")
	for _, op := range []qp.Opcode{qp.Read, qp.Write, qp.Write} {
		r.post(r.A, r.B, op, 8)
		r.expect(r.A, cq.Success)
	}
	r.post(r.A, r.B, qp.Read, 8)
	r.expect(r.A, cq.Flushed)
	assert.Equal(t, []int{1, 0}, r.fired())

	c, d := r.Connect(1, 1)
	r.write(d, c, cq.Flushed)
	assert.Equal(t, qp.RTS, c.Query().State)
}

func TestCQOverrun(t *testing.T) {
	for _, spec := range []string{"cq-overrun,device=mlx5_0", "cq-overrun,nth=1"} {
		r := newRig(t)
		r.Inject(spec)
		_ = r.A.PostSend(qp.SendWR{Opcode: qp.Write})
		event := r.event(r.A, rxe.CQError)
		assert.Same(t, r.A.CQ, event.CQ)
		assert.ErrorIs(t, event.Err, rxe.Reason("cq_overrun"))
		r.event(r.A, rxe.QPFatal)
		assert.Equal(t, qp.Error, r.A.Query().State)
		assert.Equal(t, qp.RTS, r.B.Query().State)
	}
}

func TestAShortPortDownLosesNothing(t *testing.T) {
	r := newRig(t, "port-down,device=mlx5_2,after=2s,for=100ms")
	r.event(r.B, rxe.PortError)
	assert.Equal(t, 2*time.Second, r.Now())
	r.post(r.A, r.B, qp.Write, 8)
	r.event(r.B, rxe.PortActive)
	assert.Equal(t, 2100*time.Millisecond, r.Now())
	r.expect(r.A, cq.Success)
	assert.EqualValues(t, 1, r.B.Device().Counters()["link_downed"])
	assert.Zero(t, r.A.Device().Counters()["link_downed"])
}

func TestAPortIsDownWhileAnyRuleHoldsIt(t *testing.T) {
	r := newRig(t, "port-down,for=1ms", "port-down,device=mlx5_0")
	assert.ErrorIs(t, r.write(r.A, r.B, cq.RetryExceeded).Err, rxe.Reason("port_down"))
	require.NoError(t, r.RemoveFault(2))
	r.event(r.A, rxe.PortError)
	r.event(r.A, rxe.PortActive)
	a, b := r.Connect(0, 2)
	r.write(a, b, cq.Success)
}

func TestForCountsFromTheRequestThatPullsTheCable(t *testing.T) {
	r := newRig(t, "port-down,nth=2,for=50ms")
	r.write(r.A, r.B, cq.Success)
	r.sleep(time.Second)
	r.post(r.A, r.B, qp.Write, 8)
	r.event(r.A, rxe.PortError)
	r.event(r.A, rxe.PortActive)
	assert.InDelta(t, 1050*time.Millisecond, r.Now(), float64(time.Microsecond))
	r.expect(r.A, cq.Success)
}

func TestPartition(t *testing.T) {
	type cut = map[[2]int]bool
	for spec, want := range map[string]cut{
		"partition,device=mlx5_0,peer=mlx5_2":    {{0, 2}: true, {2, 0}: true},
		"partition,device=mlx5_0,peer=127.0.1.2": {{0, 2}: true, {2, 0}: true},
		"partition,peer=192.0.2.1":               {},
		"partition,device=mlx5_2":                {{0, 2}: true, {2, 0}: true, {1, 2}: true, {2, 1}: true},
	} {
		r := newRig(t, spec)
		for i := range 9 {
			status := cq.Success
			if want[[2]int{i / 3, i % 3}] {
				status = cq.RetryExceeded
			}
			a, b := r.Connect(i/3, i%3)
			r.write(a, b, status)
		}
		assert.Zero(t, r.A.Device().Counters()["link_downed"])
		require.NoError(t, r.RemoveFault(1))
		r.write(r.A, r.B, cq.Success)
	}
}

func TestPartitionSplitsAGroup(t *testing.T) {
	group := roce.GIDFromAddr(netip.MustParseAddr("239.0.0.1"))
	for spec, want := range map[string][]uint64{
		"partition,device=mlx5_0,peer=mlx5_2": {1, 1, 0},
		"partition,device=mlx5_1":             {1, 0, 1},
		"partition,device=mlx5_0":             {1, 0, 0},
	} {
		r := newRig(t, spec)
		var members []*rxetest.End
		for i, d := range r.Devices() {
			e := r.NewEnd(i, qp.UD)
			require.NoError(t, e.BringUp(d.DefaultAttr(d.GID(), 0)))
			require.NoError(t, e.Attach(group))
			members = append(members, e)
		}
		to := qp.Destination{Address: r.Device(0).AddressTo(group), QPN: roce.MulticastQPN, QKey: rxe.DefaultQKey}
		require.NoError(t, members[0].PostSend(qp.SendWR{Opcode: qp.Send, To: to}))
		r.sleep(time.Millisecond)
		for i, e := range members {
			assert.Equal(t, want[i], e.Device().Counters()["multicast_rcv_packets"], "%s: member %d", spec, i)
			require.NoError(t, e.Detach(group))
		}
	}
}

func TestGIDChange(t *testing.T) {
	r := newRig(t)
	before := r.B.Device().GIDs()
	r.Inject("gid-change,device=mlx5_2,to=192.0.2.9,for=1h")
	r.event(r.B, rxe.GIDChange)
	assert.Equal(t, "192.0.2.9", r.B.Device().GID().String())
	r.write(r.A, r.B, cq.RetryExceeded)
	a, b := r.Connect(0, 2)
	r.write(a, b, cq.Success)
	r.sleep(time.Hour)
	assert.Equal(t, before, r.B.Device().GIDs())

	r.Inject("gid-change,from=::1")
	assert.Len(t, r.A.Device().GIDs(), 4)
}

func TestDeviceFatal(t *testing.T) {
	r := newRig(t, "device-fatal,device=mlx5_0,after=1s")
	r.recv(r.A)
	assert.ErrorContains(t, r.event(r.A, rxe.DeviceFatal).Err, "fault rule 1")
	r.expect(r.A, cq.Flushed)
	_, err := r.Device(0).AllocPD()
	require.ErrorIs(t, err, syscall.EIO)
	r.write(r.B, r.A, cq.RetryExceeded)
}

func TestRulesAreCheckedAgainstTheFabric(t *testing.T) {
	r := newRig(t)
	for spec, want := range map[string]string{
		"drop,device=mlx5_3":                `unknown device "mlx5_3"; the valid ones are mlx5_0, mlx5_1, mlx5_2`,
		"partition,peer=mlx5_9":             `unknown device "mlx5_9"`,
		"gid-change,device=mlx5_1,from=::1": `unknown address "::1"; the valid ones are fe80::`,
		"gid-change,to=127.0.1.1":           "mlx5_1 has the address 127.0.1.1 already",
	} {
		rule, err := rxe.ParseFault(spec)
		require.NoError(t, err)
		_, err = r.AddFault(rule)
		assert.ErrorContains(t, err, want)
	}
}

func TestTimeScaleShortensTimeoutsButNotRules(t *testing.T) {
	elapsed := func(scale float64) (transport, cm time.Duration) {
		r := newRigWith(t, rxe.Config{TimeScale: scale}, "drop,after=1s")
		r.sleep(time.Second - time.Millisecond)
		r.write(r.A, r.B, cq.Success)
		r.sleep(time.Millisecond)
		start := r.Now()
		r.write(r.A, r.B, cq.RetryExceeded)
		transport = r.Now() - start
		nobody := netip.AddrPortFrom(r.Device(1).GID().Addr(), 1)
		_, err := rxe.Dial(r.ctx, r.NewEnd(0, qp.RC).QP, nobody, rxe.ConnConfig{})
		require.ErrorIs(t, err, syscall.ETIMEDOUT)
		return transport, r.Now() - start - transport
	}
	transport, cm := elapsed(1)
	for _, scale := range []float64{0.01, 10} {
		scaledTransport, scaledCM := elapsed(scale)
		assert.InEpsilon(t, scale*transport.Seconds(), scaledTransport.Seconds(), 0.01)
		assert.InEpsilon(t, scale*cm.Seconds(), scaledCM.Seconds(), 0.01)
	}
}

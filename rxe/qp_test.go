package rxe_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

func counting(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(i + i>>8 + 1)
	}
	return b
}

func TestInlineIsCheckedAgainstTheGrant(t *testing.T) {
	const largest = 988
	for _, asked := range []int{44, 400, largest} {
		f := virtual(t, 1)
		a := newEnd(t, f.Device(0), rxe.QPConfig{Caps: qp.Caps{SendWRs: 2, Inline: asked}})
		b := newEnd(t, f.Device(0), rxe.QPConfig{})
		require.NoError(t, rxe.Connect(a.QP, b.QP))
		granted := a.Caps().Inline
		require.GreaterOrEqual(t, granted, asked)

		// The one-block WQEs make the long ones start at every block, and so wrap.
		for range 32 {
			for _, n := range []int{44, granted} {
				b.recv(n)
				a.send(qp.SendWR{Opcode: qp.Send, Inline: counting(n)})
				a.expect(cq.Success)
				require.Equal(t, counting(n), b.mr.Bytes()[:b.expect(cq.Success).Len])
				clear(b.mr.Bytes()[:n])
			}
		}
		require.ErrorIs(t, a.PostSend(qp.SendWR{Opcode: qp.Send, Inline: counting(granted + 1)}), qp.ErrInvalidRequest)
	}
	pd := must(virtual(t, 1).Device(0).AllocPD())
	_, err := pd.CreateQP(rxe.QPConfig{Caps: qp.Caps{Inline: largest + 1}})
	require.EqualError(t, err, "Caps.Inline is 989, and must be from 0 to 988")
}

func TestCountersAndPSNsWrap(t *testing.T) {
	a, b := pair(t, virtual(t, 2), func(a, b *qp.Attr) { a.SendPSN, b.RecvPSN = 0xff_ff00, 0xff_ff00 })
	const batch, total = 32, 1<<16 + 320
	var sends []qp.SendWR
	var recvs []qp.RecvWR
	done := make([]cq.Completion, batch)
	for n := 0; n < total; n += batch {
		sends, recvs = sends[:0], recvs[:0]
		for i := n; i < n+batch; i++ {
			sends = append(sends, qp.SendWR{Opcode: qp.SendImm, Imm: uint32(i), Signaled: i == n+batch-1})
			recvs = append(recvs, qp.RecvWR{ID: uint64(i)})
		}
		require.NoError(t, b.PostRecv(recvs...))
		require.NoError(t, a.PostSend(sends...))
		a.expect(cq.Success)
		require.Equal(t, batch, must(b.cq.Poll(done)))
		for i, c := range done {
			require.True(t, int(c.ID) == n+i && int(c.Imm) == n+i, "%+v", c)
		}
	}
	assert.EqualValues(t, total-0x100, a.Query().SendPSN)
}

func TestAPostIsAllOrNothing(t *testing.T) {
	a, b := pair(t, virtual(t, 2), nil)
	good := qp.SendWR{Opcode: qp.Write, Inline: []byte{1}, Remote: b.mr.Remote(0), Signaled: true}
	require.ErrorContains(t, a.PostSend(good, qp.SendWR{Opcode: qp.FetchAdd}), "request 1: ")
	require.ErrorIs(t, a.PostSend(make([]qp.SendWR, a.Caps().SendWRs+1)...), syscall.ENOMEM)
	require.ErrorIs(t, b.PostRecv(make([]qp.RecvWR, b.Caps().RecvWRs+1)...), syscall.ENOMEM)
	a.expectNothing()
	assert.Zero(t, b.mr.Bytes()[0])

	a.send(good)
	a.expect(cq.Success)
	assert.EqualValues(t, 1, b.mr.Bytes()[0])
}

func TestModifyNamesWhatIsWrong(t *testing.T) {
	f := virtual(t, 1)
	for want, spoil := range map[string]func(*qp.Attr){
		"port_num is 2, and must be from 1 to 1":             func(a *qp.Attr) { a.Port = 2 },
		"pkey_index is 1, and must be from 0 to 0":           func(a *qp.Attr) { a.PKeyIndex = 1 },
		"max_rd_atomic is 17, and must be from 0 to 16":      func(a *qp.Attr) { a.InitiatorDepth = 17 },
		"max_dest_rd_atomic is 17, and must be from 0 to 16": func(a *qp.Attr) { a.ResponderDepth = 17 },
		"sgid_index 9 is an empty entry":                     func(a *qp.Attr) { a.Address.GIDIndex = 9 },
		"index 3 would reach 127.0.0.1":                      func(a *qp.Attr) { a.Address.GIDIndex = 1 },
		"dgid is all zeros":                                  func(a *qp.Attr) { a.Address = qp.Address{} },
	} {
		e := newEnd(t, f.Device(0), rxe.QPConfig{})
		attr := e.attrTo(e)
		spoil(&attr)
		err := e.BringUp(attr)
		errno := syscall.EINVAL
		if attr.Address.GIDIndex == 9 {
			errno = syscall.ENODATA
		}
		require.ErrorIs(t, err, errno, want)
		require.ErrorContains(t, err, want)
	}
	e := newEnd(t, f.Device(0), rxe.QPConfig{})
	require.ErrorContains(t, e.Modify(qp.Attr{State: qp.RTS}, qp.AttrState), "cannot move from RESET to RTS")
	require.ErrorContains(t, e.Modify(qp.Attr{State: qp.Init, Port: 1}, qp.AttrState|qp.AttrPort|qp.AttrAccess),
		"lacks IBV_QP_PKEY_INDEX,")
	assert.Equal(t, qp.Attr{}, e.Query())
}

func TestAResetQPStartsAfresh(t *testing.T) {
	a, b := pair(t, virtual(t, 2), nil)
	for round := range uint32(3) {
		b.recv(0)
		b.recv(0) // never used
		a.send(qp.SendWR{Opcode: qp.SendImm, Imm: round})
		a.moveTo(qp.Reset)
		b.moveTo(qp.Reset)
		assert.Equal(t, round, b.expect(cq.Success).Imm, "what was posted before the reset has run")
		a.expect(cq.Success)
		require.NoError(t, rxe.Connect(a.QP, b.QP))
	}
}

func TestSQDHoldsNewRequests(t *testing.T) {
	f := virtual(t, 2)
	a, b := pair(t, f, nil)
	a.send(qp.SendWR{ID: 1, Opcode: qp.Send})
	require.NoError(t, a.Modify(qp.Attr{State: qp.SQD, NotifyDrained: true}, qp.AttrState|qp.AttrNotifyDrained))
	a.send(qp.SendWR{ID: 2, Opcode: qp.Send})
	b.recv(0)
	b.recv(0)
	a.expectEvent(rxe.SQDrained)
	assert.EqualValues(t, 1, a.expect(cq.Success).ID)
	require.NoError(t, f.Sleep(t.Context(), time.Second))
	a.expectNothing()

	a.moveTo(qp.RTS)
	assert.EqualValues(t, 2, a.expect(cq.Success).ID)
}

func TestObjectsInUseAreBusy(t *testing.T) {
	e := newEnd(t, virtual(t, 1).Device(0), rxe.QPConfig{})
	require.EqualError(t, e.pd.Close(), "protection domain 1 is still used by QP 0x101, memory region 0x100000")
	require.ErrorIs(t, e.cq.Close(), syscall.EBUSY)
	for _, closer := range []func() error{e.Close, e.mr.Close, e.cq.Close, e.pd.Close} {
		require.NoError(t, closer())
		require.ErrorIs(t, closer(), rxe.Reason("object_destroyed"))
	}
}

func TestMemlockCountsPages(t *testing.T) {
	pd := must(open(t, rxe.Config{Memlock: 1 << 20}).Device(0).AllocPD())
	first := must(pd.Register(make([]byte, 1<<20-1), 0))
	_, err := pd.Register(make([]byte, 1), 0)
	require.ErrorIs(t, err, syscall.ENOMEM)
	require.NoError(t, first.Close())
	must(pd.Register(make([]byte, 1<<20), 0))
}

func TestManyGoroutinesOnARealClock(t *testing.T) {
	f := open(t, rxe.Config{Devices: 2})
	shared := newEnd(t, f.Device(1), rxe.QPConfig{})
	const workers, adds = 4, 200
	var group sync.WaitGroup
	for range workers {
		a, b := newEnd(t, f.Device(0), rxe.QPConfig{}), must(shared.pd.CreateQP(rxe.QPConfig{SendCQ: shared.cq}))
		require.NoError(t, rxe.Connect(a.QP, b))
		group.Go(func() {
			for range adds {
				assert.NoError(t, a.PostSend(qp.SendWR{
					Opcode: qp.FetchAdd, Add: 1, SGEs: a.sges(0, 8), Remote: shared.mr.Remote(0), Signaled: true,
				}))
				_, err := a.cq.Wait(t.Context())
				assert.NoError(t, err)
			}
		})
	}
	group.Wait()
	assert.EqualValues(t, workers*adds, binary.NativeEndian.Uint64(shared.mr.Bytes()))
}

func TestALongMessageGoesOnWhileNobodyPolls(t *testing.T) {
	a, b := pair(t, open(t, rxe.Config{Devices: 2}), nil)
	const size = 4 << 20
	from, to := must(a.pd.Register(counting(size), 0)), must(b.pd.Register(make([]byte, size), everyRight))
	b.recv(0)
	a.send(qp.SendWR{Opcode: qp.WriteImm, SGEs: []qp.SGE{from.SGE(0, size)}, Remote: to.Remote(0)})
	assert.EqualValues(t, size, b.expect(cq.Success).Len)
	assert.True(t, bytes.Equal(from.Bytes(), to.Bytes()))
}

func TestWaitEndsWithItsContextOrItsFabric(t *testing.T) {
	for _, clock := range []bool{false, true} {
		f := open(t, rxe.Config{VirtualClock: clock})
		queue := must(f.Device(0).CreateCQ(1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, err := queue.Wait(ctx)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)

		time.AfterFunc(time.Millisecond, func() { _ = f.Close() })
		_, err = queue.Wait(bounded(t))
		require.ErrorIs(t, err, rxe.Reason("device_shut_down"))
	}
}

func TestTheDataPathAllocatesNothing(t *testing.T) {
	a, b := pair(t, virtual(t, 2), nil)
	recvs, done := []qp.RecvWR{{SGEs: b.sges(0, 20000)}}, make([]cq.Completion, 1)
	sends := []qp.SendWR{
		{Opcode: qp.Send, SGEs: a.sges(0, 20000)},
		{Opcode: qp.Write, SGEs: a.sges(0, 20000), Remote: b.mr.Remote(0)},
		{Opcode: qp.FetchAdd, SGEs: a.sges(0, 8), Remote: b.mr.Remote(0)},
		{Opcode: qp.Read, SGEs: a.sges(0, 20000), Remote: b.mr.Remote(0), Signaled: true},
	}
	assert.Zero(t, testing.AllocsPerRun(50, func() {
		check(b.PostRecv(recvs...))
		check(a.PostSend(sends...))
		if must(a.cq.Poll(done))+must(b.cq.Poll(done)) != 2 {
			t.Error("the work has not completed")
		}
	}))
}

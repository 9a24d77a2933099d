package rxe_test

import (
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

var someGroup = roce.GIDFromAddr(netip.MustParseAddr("239.1.2.3"))

func TestEitherOfTwoClosesLeavesThePortFree(t *testing.T) {
	config := rxe.Config{UDP: []netip.Addr{netip.MustParseAddr("127.91.47.14")}}
	for range 30 {
		f := must(rxe.Open(config))
		member := newEnd(t, f.Device(0), rxe.QPConfig{Type: qp.UD})
		require.NoError(t, member.Attach(someGroup))

		var calls sync.WaitGroup
		closed := make(chan error, 2)
		calls.Go(func() { closed <- f.Close() })
		calls.Go(func() { closed <- f.Close() })
		calls.Go(func() { _ = member.Detach(someGroup) }) // it uses the link too, which -race would see
		require.NoError(t, <-closed)
		next, err := rxe.Open(config)
		calls.Wait()
		require.NoError(t, err)
		require.NoError(t, <-closed)
		require.NoError(t, next.Close())
	}
}

func TestSleepEndsWithItsFabric(t *testing.T) {
	const shutDown = rxe.Reason("device_shut_down")
	for _, virtualClock := range []bool{false, true} {
		f := open(t, rxe.Config{VirtualClock: virtualClock})
		require.NoError(t, f.Close())
		assert.ErrorIs(t, f.Sleep(bounded(t), time.Hour), shutDown, "virtual clock: %v", virtualClock)
	}

	f, slept := open(t, rxe.Config{}), make(chan error)
	go func() { slept <- f.Sleep(bounded(t), time.Hour) }()
	require.NoError(t, f.Sleep(bounded(t), time.Millisecond))
	require.NoError(t, f.Close())
	assert.ErrorIs(t, <-slept, shutDown)
}

func TestClosedObjectsAreRefused(t *testing.T) {
	const destroyed = rxe.Reason("object_destroyed")
	e := newEnd(t, virtual(t, 1).Device(0), rxe.QPConfig{Type: qp.UD})
	srq := must(e.pd.CreateSRQ(rxe.SRQConfig{WRs: 4}))
	require.NoError(t, e.Attach(someGroup))
	require.NoError(t, e.Detach(someGroup))
	require.NoError(t, srq.Arm(1))

	require.NoError(t, e.Close())
	require.NoError(t, srq.Close())
	assert.ErrorIs(t, e.Attach(someGroup), destroyed)
	assert.ErrorIs(t, e.Detach(someGroup), destroyed)
	assert.ErrorIs(t, srq.Arm(1), destroyed)
}

package mkey

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

func TestRegions(t *testing.T) {
	f := newFixture(t)
	gone, foreign, lazy := f.register(1, 0), f.register(2, qp.RemoteRead), f.register(1, qp.OnDemand)
	f.Remove(gone, "deregistered")
	lazy.Len = math.MaxUint32

	f.expect(Request{f.region, 5, 16*page - 5, qp.LocalWrite}, span{5, 16*page - 5})
	f.expect(Request{lazy.Value, 8, 8, 0}, span{8, 8})
	for _, c := range []struct {
		Request
		reason *diag.Reason
		words  string
	}{
		{Request{1, 0, 1, 0}, ErrUnknown, "lkey 0x1 was never issued"},
		{Request{NullKey, 0, 1, qp.RemoteRead}, ErrUnknown, "rkey 0x700 was never issued"},
		{Request{f.region + 1, 0, 1, 0}, ErrUnknown, "differs in its low byte"},
		{Request{gone.Value, 0, 1, 0}, ErrStale, "was deregistered"},
		{Request{foreign.Value, 0, 1, qp.RemoteRead}, ErrPD, "belongs to protection domain 2"},
		{Request{f.region, 0, 1, qp.RemoteWrite}, ErrAccess, "lacks IBV_ACCESS_REMOTE_WRITE"},
		{Request{f.region, 16*page - 1, 4, 0}, ErrRange, "run past their end by 3"},
		{Request{f.region, math.MaxUint64, 2, 0}, ErrRange, "covers 65536 bytes"},
		{Request{lazy.Value, 16 * page, 1, 0}, ErrFault, "not mapped"},
	} {
		f.refuses(c.Request, c.reason, c.words)
	}
}

func TestResolvingARegionAllocatesNothing(t *testing.T) {
	f, extents := newFixture(t), make([]Extent, 0, 1)
	assert.Zero(t, testing.AllocsPerRun(10, func() { _, _ = f.Resolve(extents, Request{f.region, 0, 8, 0}, us) }))
}

func TestASlotRestsAndComesBackWithAnotherTag(t *testing.T) {
	f := newFixture(t)
	first := f.register(1, 0)
	f.Remove(first, "deregistered")
	for range restingSlots {
		k := f.register(1, 0)
		require.NotEqual(t, Index(first.Value), Index(k.Value))
		f.Remove(k, "deregistered")
	}
	assert.Equal(t, first.Value+1, f.register(1, 0).Value)
}

func TestWindows(t *testing.T) {
	f := newFixture(t)
	w, err := f.Add(WindowType2, Mapping{PD: 1}, 0)
	require.NoError(t, err)
	bind := func(tag uint8, region uint32, length uint32) *diag.Failure {
		return f.ChangeWindow(w.Value, &mlx5.UMR{
			CheckFree: true, Tag: tag, QPN: uint32(us.QPN), Access: mlx5.UMRRemoteWrite,
			Start: 1000, Len: uint64(length),
			Region: mlx5.Data{Len: length, LKey: region, Addr: 64},
		}, us)
	}
	write := func(tag uint32) Request { return Request{w.Value&^0xff | tag, 1010, 8, qp.RemoteWrite} }

	f.refuses(write(0), ErrStale, "has never been bound")
	f.failed(bind(1, f.region, 16*page), ErrRange, "run past their end by 64")
	f.failed(bind(1, f.register(1, 0).Value, 100), ErrAccess, "a writable window needs")
	f.failed(bind(1, f.define(List, 0, nil).Value, 100), errWindow, "only to a region from ibv_reg_mr")
	f.failed(f.ChangeWindow(w.Value, &mlx5.UMR{}, us), errWindow, "one range of a region")
	f.failed(f.ChangeWindow(f.region, &mlx5.UMR{Free: true}, us), errWindow, "does not name a memory window")

	require.Nil(t, bind(1, f.region, 100))
	f.expect(write(1), span{74, 8})
	f.failed(bind(2, f.region, 100), errWindow, "still bound")
	f.refuses(Request{w.Value, 1000, 1, 0}, ErrUnknown, "has only an rkey")
	_, failure := f.Resolve(nil, write(1), User{PD: 1, QPN: 0x200})
	f.failed(failure, ErrQP, "bound through QP")

	require.Nil(t, f.Invalidate(w.Value, us))
	f.refuses(write(1), ErrStale, "invalidated by the peer")
	require.Nil(t, bind(2, f.region, 100))
	f.refuses(write(1), ErrStale, "has been bound again since")
	f.refuses(write(3), ErrUnknown, "differs in its low byte")
	f.failed(f.Invalidate(f.region, us), errWindow, "not a type 2 window")
}

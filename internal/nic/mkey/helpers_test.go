package mkey

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

const (
	page      = 4096
	allRights = mlx5.UMRLocalRead | mlx5.UMRLocalWrite | mlx5.UMRRemoteRead | mlx5.UMRRemoteWrite | mlx5.UMRAtomic

	// The masks of Linux's UMRs.
	fastRegistration mlx5.KeyMask = 0x209e2143
	userRegistration mlx5.KeyMask = 0x203e20c3
)

var us = User{PD: 1, QPN: 0x100}

// fixture is a table over 16 pages of memory, all of which region covers from address 0.
type fixture struct {
	*testing.T
	*Table
	heap   *mem.Heap
	base   uint64
	region uint32
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, Table: NewTable(new(timer.Queue)), heap: new(mem.Heap)}
	f.base = f.heap.Map(make([]byte, 16*page))
	f.region = f.register(us.PD, qp.LocalWrite).Value
	return f
}

func (f *fixture) register(pd PD, access qp.Access) *Key {
	k, err := f.Add(Region, Mapping{PD: pd, Space: f.heap, Addr: f.base, Len: 16 * page, Access: access}, 0)
	require.NoError(f, err)
	return k
}

func (f *fixture) definition(kind Kind, length uint64, entries []byte) *Definition {
	return &Definition{
		Kind: kind, Space: f.heap, AllowsUMR: true, Room: 2 * mlx5.BlockSize, Entries: entries,
		KeyContext: mlx5.KeyContext{
			PD: uint32(us.PD), QPN: mlx5.AnyQP, Len: length, LogPageSize: 12, Access: allRights,
		},
	}
}

func (f *fixture) define(kind Kind, length uint64, entries []byte, changes ...func(*Definition)) *Key {
	d := f.definition(kind, length, entries)
	for _, change := range changes {
		change(d)
	}
	k, err := f.Define(d, 0)
	require.NoError(f, err)
	return k
}

func free(d *Definition) { d.Free = true }

func klms(entries ...mlx5.KLM) []byte { return (&mlx5.KLMList{Entries: entries}).Append(nil) }

// mtts lists pages of the fixture's memory, with the flags that Linux sets.
func (f *fixture) mtts(pages ...uint64) (b []byte) {
	for _, n := range pages {
		b = binary.BigEndian.AppendUint64(b, f.base+n*page|3)
	}
	return b
}

// span is an offset in the fixture's memory, and a length.
type span [2]uint64

func (f *fixture) expect(r Request, want ...span) {
	f.Helper()
	extents, failure := f.Resolve(nil, r, us)
	require.Nil(f, failure)
	got := make([]span, len(extents))
	for i, e := range extents {
		got[i] = span{e.Addr - f.base, e.Len}
	}
	assert.Equal(f, want, got)
}

func (f *fixture) refuses(r Request, reason *diag.Reason, words string) {
	f.Helper()
	_, failure := f.Resolve(nil, r, us)
	f.failed(failure, reason, words)
}

func (f *fixture) failed(failure *diag.Failure, reason *diag.Reason, words string) {
	f.Helper()
	require.NotNil(f, failure, words)
	assert.Equal(f, reason.Name, failure.Reason.Name)
	assert.ErrorContains(f, failure, words)
}

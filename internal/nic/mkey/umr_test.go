package mkey

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

var invalidate = mlx5.KeyChange{Mask: mlx5.KeyFree, Context: mlx5.KeyContext{Free: true}}

func TestFastRegistration(t *testing.T) {
	f := newFixture(t)
	k := f.define(Pages, 0, nil, free)
	register := func(tag uint8, pages ...uint64) *diag.Failure {
		return f.Change(withTag(k.Value, tag), &mlx5.KeyChange{
			Flags: mlx5.UMRCheckFree, Mask: fastRegistration,
			Context: mlx5.KeyContext{
				Tag: tag, Start: 0x10, Len: page, LogPageSize: 12, Access: allRights, RemoteInvalidate: true,
			},
		}, f.mtts(pages...), us)
	}
	read := func(tag uint8) Request { return Request{withTag(k.Value, tag), 0x10, page, qp.RemoteRead} }

	f.refuses(read(0), ErrStale, "no UMR has filled it")
	require.Nil(t, register(1, 5, 1))
	f.expect(read(1), span{5*page + 0x10, page - 0x10}, span{page, 0x10})
	f.failed(register(2, 7, 8), errInUse, "still valid, for 4096 bytes at 0x10")

	require.Nil(t, f.Change(k.Value, &invalidate, nil, us))
	f.refuses(read(1), ErrStale, "was invalidated (")
	require.Nil(t, register(2, 7, 8))
	f.expect(read(2), span{7*page + 0x10, page})
	f.refuses(read(1), ErrStale, "has been registered again since")

	require.Nil(t, f.Invalidate(k.Value, us))
	f.failed(f.Invalidate(k.Value, us), ErrStale, "invalidated by the peer")
	require.Nil(t, f.Change(k.Value, &invalidate, nil, us), "a free key may be invalidated again")
	require.Nil(t, register(3, 0))
	f.refuses(read(3), errNoEntry, "need page 1")
}

// Linux fills a program's key in parts, and enables it with the last.
func TestRegistrationByTheKernel(t *testing.T) {
	f, kernel := newFixture(t), User{PD: 9, QPN: 5, Privileged: true}
	var moves []PD
	k := f.define(Pages, 0, nil, free, func(d *Definition) {
		d.PD, d.OnNewPD = 9, func(to PD) *diag.Failure { moves = append(moves, to); return nil }
	})
	require.Nil(t, f.Change(k.Value, &mlx5.KeyChange{Flags: mlx5.UMRCheckFree}, f.mtts(4, 2), kernel))
	last := mlx5.KeyChange{
		Flags: mlx5.UMRCheckFree | mlx5.UMROffset, Offset: 16, Mask: userRegistration,
		Context: mlx5.KeyContext{PD: 1, Len: 3 * page, LogPageSize: 12, Access: allRights},
	}
	f.failed(f.Change(k.Value, &last, f.mtts(0, 0), User{PD: 9}), errUMR, "only a kernel's UMR QP")
	require.Nil(t, f.Change(k.Value, &last, f.mtts(0, 0), kernel))
	f.expect(Request{k.Value, 0, 3 * page, 0}, span{4 * page, page}, span{2 * page, page}, span{0, page})

	revoke := mlx5.KeyChange{Mask: mlx5.KeyFree | mlx5.KeyPD, Context: mlx5.KeyContext{Free: true, PD: 9}}
	require.Nil(t, f.Change(k.Value, &revoke, nil, kernel))
	assert.Equal(t, []PD{1, 9}, moves)
}

func TestAUMRChangesOnlyWhatItNames(t *testing.T) {
	f := newFixture(t)
	entry := func(addr uint64) mlx5.KLM { return mlx5.KLM{Len: 10, Key: f.region, Addr: addr} }
	k := f.define(List, 30, klms(entry(0), entry(100), entry(200)))
	require.Nil(t, f.Change(k.Value, &mlx5.KeyChange{
		Flags: mlx5.UMROffset | mlx5.UMRCheckQPN | mlx5.UMRCheckInUse, Offset: 16, Mask: mlx5.KeyRemoteWrite,
		Context: mlx5.KeyContext{Free: true, Tag: 9, Start: 77},
	}, klms(entry(500))[:16], us))
	f.expect(Request{k.Value, 0, 30, qp.RemoteRead}, span{0, 10}, span{500, 10}, span{200, 10})
	f.refuses(Request{k.Value, 0, 1, qp.RemoteWrite}, ErrAccess, "lacks IBV_ACCESS_REMOTE_WRITE")
}

func TestRefusedUMRsChangeNothing(t *testing.T) {
	f := newFixture(t)
	_, err := f.AddPSVs(2, 1)
	require.NoError(t, err)
	same := func(*Definition) {}
	signed := (&mlx5.BSF{Wire: mlx5.SignatureDomain{Type: mlx5.SignatureCRC32, BlockSize: 512, PSV: 1}}).Append(nil)
	interleaved := (&mlx5.KLMList{Interleaved: true, Rounds: 1}).Append(nil)
	for _, c := range []struct {
		key    func(*Definition)
		change mlx5.KeyChange
		list   []byte
		reason *diag.Reason
		words  string
	}{
		{func(d *Definition) { d.PD = 2 }, invalidate, nil, ErrPD, "protection domain 2"},
		{func(d *Definition) { d.AllowsUMR = false }, invalidate, nil, errUMR, "without umr_en"},
		{free, mlx5.KeyChange{Flags: mlx5.UMRCheckInUse}, nil, ErrStale, "to be valid"},
		{func(d *Definition) { d.QPN = 7 }, mlx5.KeyChange{Flags: mlx5.UMRCheckQPN}, nil, ErrQP, "is tied to QP"},
		{same, invalidate, make([]byte, 3*mlx5.BlockSize), ErrContext, "12 entries with its padding"},
		{same, mlx5.KeyChange{Offset: 1 << 50}, make([]byte, 16), ErrContext, "room for 8"},
		{same, mlx5.KeyChange{Offset: 16}, interleaved, ErrContext, "changes only whole"},
		{same, invalidate, append([]byte{0xff}, make([]byte, 15)...), ErrContext, "past the limit of 2 GiB"},
		{same, mlx5.KeyChange{BSF: signed}, nil, ErrContext, "no room for block signatures"},
		{func(d *Definition) { d.HasBSF = true }, mlx5.KeyChange{BSF: signed}, nil, errPSV, "has no PSV 0x1"},
		{
			func(d *Definition) { d.Kind = Region },
			mlx5.KeyChange{Mask: mlx5.KeyLen, Context: mlx5.KeyContext{Len: 9}}, nil, errUMR, "cannot lengthen it",
		},
	} {
		k := f.define(List, 8, nil, c.key)
		before := *k.defined
		f.failed(f.Change(k.Value, &c.change, c.list, us), c.reason, c.words)
		assert.Equal(t, before, *k.defined, c.words)
	}
}

func TestOnlyKeysThatAllowItAreInvalidatedByAPeer(t *testing.T) {
	f := newFixture(t)
	f.failed(f.Invalidate(f.define(List, 0, nil).Value, us), errNoRemoteInvalidate, "lacks en_rinval")
}

func TestADestroyedKeyCannotBeRevived(t *testing.T) {
	f := newFixture(t)
	k := f.define(List, 0, nil)
	require.True(t, f.IsDefined(k.Value))
	f.Remove(k, "destroyed")
	assert.False(t, f.IsDefined(k.Value))
}

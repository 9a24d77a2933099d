package dma

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// fixture is an engine over one buffer, all of which region covers from address 0.
type fixture struct {
	Engine
	t          *testing.T
	origin     Origin
	heap       mem.Heap
	buf        []byte
	base       uint64
	region     uint32
	mismatches []mlx5.SignatureError
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, buf: make([]byte, 4096)}
	f.origin = Origin{Keys: mkey.NewTable(new(timer.Queue)), QPN: 0x123}
	f.origin.OnBadSignature = func(_ Access, e mlx5.SignatureError) { f.mismatches = append(f.mismatches, e) }
	f.base = f.heap.Map(f.buf)
	f.region = f.register(0, qp.LocalWrite|qp.RemoteWrite)
	return f
}

func (f *fixture) register(iova uint64, access qp.Access) uint32 {
	mapping := mkey.Mapping{Space: &f.heap, Addr: f.base, IOVA: iova, Len: 4096, Access: access}
	k, err := f.origin.Keys.Add(mkey.Region, mapping, 0)
	require.NoError(f.t, err)
	return k.Value
}

func (f *fixture) list(l *mlx5.KLMList) uint32 {
	const rights = mlx5.UMRLocalRead | mlx5.UMRLocalWrite | mlx5.UMRAtomic
	k, err := f.origin.Keys.Define(&mkey.Definition{
		Kind: mkey.List, KeyContext: mlx5.KeyContext{Len: l.Len(), QPN: mlx5.AnyQP, Access: rights},
		AllowsUMR: true, HasBSF: true, Room: mlx5.BlockSize, Entries: l.Append(nil),
	}, 0)
	require.NoError(f.t, err)
	return k.Value
}

func (f *fixture) pieces(entries ...mlx5.KLM) uint32 { return f.list(&mlx5.KLMList{Entries: entries}) }

func (f *fixture) access(role Role, key uint32, addr uint64) *Access {
	return &Access{By: &f.origin, Role: role, WQE: 7, Key: key, Addr: addr}
}

func TestAccessesWaitForFillAndCommit(t *testing.T) {
	f, got := newFixture(t), make([]byte, 3)
	require.Nil(t, f.Write(f.access(Scatter, f.region, 6), []byte("abc"), true))
	assert.Equal(t, []byte{0, 0, 0}, f.buf[6:9])
	f.Commit()
	assert.False(t, f.Dirty())

	require.Nil(t, f.Read(f.access(Gather, f.region, 6), got))
	dropped, before := []byte{9}, f.Reads()
	require.Nil(t, f.Read(f.access(Gather, f.region, 6), dropped))
	f.DropReads(before)
	now := make([]byte, 1)
	require.Nil(t, f.ReadNow(f.access(Gather, f.region, 7), now))
	assert.Equal(t, "b\x00\x00\x00", string(now)+string(got))
	_, err := f.Fill()
	require.NoError(t, err)
	assert.Equal(t, "abc\x09", string(got)+string(dropped))
}

func TestEachRoleNeedsItsRight(t *testing.T) {
	f := newFixture(t)
	for role, right := range map[Role]qp.Access{
		Scatter: qp.LocalWrite, RemoteRead: qp.RemoteRead, RemoteWrite: qp.RemoteWrite, Atomic: qp.RemoteAtomic,
	} {
		assert.Nil(t, f.Check(f.access(role, f.register(0, right), 0), 8))
		allOthers := f.register(0, (qp.LocalWrite|qp.RemoteAccess)&^right)
		assert.ErrorIs(t, f.Check(f.access(role, allOthers, 0), 8), mkey.ErrAccess)
	}
}

func TestAnAccessIsQueuedWholeOrNotAtAll(t *testing.T) {
	f := newFixture(t)
	var seen []Transfer
	f.Transfers.Subscribe(func(t Transfer) { seen = append(seen, t) })
	key := f.pieces(mlx5.KLM{Len: 2, Key: f.region, Addr: 10},
		mlx5.KLM{Len: 2, Key: f.region}, mlx5.KLM{Len: 1, Key: 5})
	assert.ErrorIs(t, f.Write(f.access(Scatter, key, 0), []byte("abcde"), true), mkey.ErrUnknown)
	assert.ErrorIs(t, f.Read(f.access(Gather, key, 0), make([]byte, 5)), mkey.ErrUnknown)
	assert.False(t, f.Dirty() || f.Reads() > 0 || len(seen) > 0)

	require.Nil(t, f.Write(f.access(Scatter, key, 0), []byte("abcd"), true))
	f.Commit()
	assert.Equal(t, "cd ab", string(f.buf[:2])+" "+string(f.buf[10:12]))
	require.Len(t, seen, 2)
	assert.Equal(t, Transfer{
		*f.access(Scatter, key, 2), mkey.Extent{Space: &f.heap, Addr: f.base, Len: 2}, true,
	}, seen[1])
}

func TestCheckingALongAccessDoesNotWalkItsList(t *testing.T) {
	f := newFixture(t)
	key := f.list(&mlx5.KLMList{Interleaved: true, Rounds: 1 << 30, Entries: []mlx5.KLM{{Len: 1, Key: f.region}}})
	assert.Nil(t, f.Check(f.access(Gather, key, 0), 1<<30))
	assert.Empty(t, f.extents)
}

func TestOnlyUntranslatedAddressesAreLeftToTheDriver(t *testing.T) {
	f := newFixture(t)
	plain := f.register(f.base, qp.LocalWrite)
	assert.True(t, f.Delegate(f.access(Scatter, plain, f.base), 8, &f.heap))
	assert.False(t, f.Delegate(f.access(Scatter, plain, f.base), 8, new(mem.Heap)))
	assert.False(t, f.Delegate(f.access(Scatter, f.region, 0), 8, &f.heap))
	assert.False(t, f.Delegate(f.access(Scatter, f.pieces(mlx5.KLM{Len: 8, Key: f.region}), 0), 8, &f.heap))
}

func TestALostWriteNamesItsQPAndKey(t *testing.T) {
	f := newFixture(t)
	var lost []string
	f.OnLostWrite = func(by *Origin, why *diag.Failure) { lost = append(lost, by.QPN.String()+": "+why.Error()) }
	other, ring := f.origin, make([]byte, 1)
	other.QPN = 0x456
	require.Nil(t, f.Write(f.access(Scatter, f.region, 0), []byte("ab"), false))
	f.WriteRing(&f.origin, &f.heap, f.heap.Map(ring), []byte{1}, true)
	require.Nil(t, f.Write(&Access{By: &other, Role: RemoteWrite, Key: f.region, Addr: 8}, []byte("c"), true))
	f.heap.Unmap(f.base)
	f.Commit()
	assert.Equal(t, []string{
		f.origin.QPN.String() + ": the 2 bytes at 0x1000000000, under lkey 0x100000 of WQE 7, are not mapped",
		other.QPN.String() + ": the 1 bytes at 0x1000000008, under rkey 0x100000, are not mapped",
	}, lost)
	assert.Equal(t, []byte{1}, ring, "the other writes are still made")
}

var crc = mlx5.SignatureDomain{Type: mlx5.SignatureCRC32C, BlockSize: 512, SeedOnes: true}

// sign gives a key block signatures, and has its next mismatch reported if count is new.
func (f *fixture) sign(key uint32, bsf mlx5.BSF, count uint8) uint32 {
	psvs, err := f.origin.Keys.AddPSVs(0, 1)
	require.NoError(f.t, err)
	bsf.Memory.PSV, bsf.Wire.PSV = psvs[0], psvs[0]
	require.Nil(f.t, f.origin.Keys.Change(key, &mlx5.KeyChange{
		Mask: mlx5.KeySignatures | mlx5.KeySignatureErrors, BSF: bsf.Append(nil),
		Context: mlx5.KeyContext{Signatures: true, SignatureErrors: count},
	}, nil, mkey.User{}))
	return key
}

func TestSignaturesAreAddedAndStripped(t *testing.T) {
	f := newFixture(t)
	for i := range 1024 {
		f.buf[i] = byte(i * 7 >> 3)
	}
	bsf := mlx5.BSF{Wire: crc, CheckMask: 0xff}
	from := f.sign(f.pieces(mlx5.KLM{Len: 1024, Key: f.region}), bsf, 1)
	to := f.sign(f.pieces(mlx5.KLM{Len: 1024, Key: f.region, Addr: 2048}), bsf, 1)

	wire := make([]byte, 1032)
	for _, cut := range [][2]int{{514, 1032}, {0, 300}, {300, 514}} { // as resends would
		require.Nil(t, f.Read(f.access(Gather, from, uint64(cut[0])), wire[cut[0]:cut[1]]))
	}
	assert.Equal(t, f.buf[512:1024], wire[516:1028])
	for _, cut := range [][2]int{{0, 513}, {513, 1030}, {1030, 1032}} {
		require.Nil(t, f.Write(f.access(Scatter, to, uint64(cut[0])), wire[cut[0]:cut[1]], cut[1] == 1032))
	}
	f.Commit()
	assert.Equal(t, append(bytes.Clone(f.buf[:1024]), 0), f.buf[2048:][:1025])
	assert.Empty(t, f.mismatches)

	assert.ErrorContains(t, f.Check(f.access(Gather, from, 0), 1033), "covers 1032 bytes")
	assert.ErrorIs(t, f.Check(f.access(Atomic, from, 0), 8), mkey.ErrAccess)
	assert.ErrorIs(t, f.Write(f.access(Scatter, to, 100), []byte{1}, true), errMidBlock)
	outer := f.pieces(mlx5.KLM{Len: 8, Key: from})
	assert.ErrorContains(t, f.Read(f.access(Gather, outer, 0), wire[:8]), "cannot lie within another key")
}

func TestAMismatchIsReportedOnceForEachArming(t *testing.T) {
	f, bsf := newFixture(t), mlx5.BSF{Memory: crc, CheckMask: 0xff}
	key := f.pieces(mlx5.KLM{Len: 1032, Key: f.region})
	for armings, count := range []uint8{1, 0, 1} {
		f.sign(key, bsf, count)
		require.Nil(t, f.Read(f.access(Gather, key, 0), make([]byte, 511)))
		assert.Len(t, f.mismatches, armings, "the block has not ended")
		for range 2 {
			require.Nil(t, f.Read(f.access(Gather, key, 511), make([]byte, 513)))
		}
		require.Len(t, f.mismatches, armings+1)
	}
	got := f.mismatches[0]
	assert.Equal(t, mlx5.SignatureError{
		Key: key, Syndrome: mlx5.BadGuard, Offset: 515, InMemory: true, Expected: got.Expected,
	}, got)
}

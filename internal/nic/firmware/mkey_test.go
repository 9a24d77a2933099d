package firmware

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// ramHost is a kernel that needs no queues.
type ramHost struct {
	Host
	ram mem.Heap
}

func (h *ramHost) Memory() mem.Space { return &h.ram }

type keyCaller struct {
	Caller
	t  *testing.T
	pd *nic.PD
}

func newKeyCaller(t *testing.T, host Host) *keyCaller {
	card, err := nic.New(0, nic.Config{MTU: roce.MTU1024}, transport.NewEngine(nil), nil)
	require.NoError(t, err)
	c := &keyCaller{Caller: Caller{Card: card, Owner: new(nic.Owner), Commands: Commands(), Host: host}, t: t}
	c.pd = c.newPD()
	return c
}

func (c *keyCaller) newPD() *nic.PD {
	pd, err := c.Card.CreatePD(c.Owner)
	require.NoError(c.t, err)
	return pd
}

func (c *keyCaller) run(op ifc.Opcode, in []byte) (out []byte, err error) {
	out = make([]byte, ifc.QueryMKeyOut.Size)
	ifc.In.Opcode.Set(in, uint64(op))
	_, err = c.Execute(in, out)
	return out, err
}

func (c *keyCaller) runOn(op ifc.Opcode, number uint32) (out []byte, err error) {
	in := make([]byte, ifc.In.Size)
	ifc.Object.Number.Set(in, uint64(number))
	return c.run(op, in)
}

// create makes a key that may be read, with room for eight pages unless fields say otherwise.
func (c *keyCaller) create(mode ifc.AccessMode, entries []byte, fields ...fieldValue) (index uint32, err error) {
	f, in := ifc.MKC, append(make([]byte, ifc.CreateMKeyIn.Size), entries...)
	fill(ifc.CreateMKeyIn.MKC.Bytes(in), append([]fieldValue{
		{f.AccessModeLow, uint64(mode)}, {f.PD, uint64(c.pd.Number)}, {f.QPN, mlx5.AnyQP}, {f.LR, 1},
		{f.LogPageSize, 12}, {f.TranslationsOctwordSize, 4},
	}, fields...))
	ifc.CreateMKeyIn.TranslationsOctwordActualSize.Set(in, uint64((len(entries)+15)/mlx5.SegmentSize))
	out, err := c.run(ifc.OpCreateMKey, in)
	return ifc.Object.Number.Get32(out), err
}

func TestAKernelsKeyFromCreationToDestruction(t *testing.T) {
	f, host := ifc.MKC, new(ramHost)
	c, base := newKeyCaller(t, host), host.ram.Map(make([]byte, 3*4096))
	pages := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, base+8192|3), base|3)
	fields := []fieldValue{{f.StartAddr, 0x5ff8}, {f.Len, 16}, {f.Tag, 0x42}, {f.UMREn, 1}, {f.EnRinval, 1}, {f.RW, 1}}
	index, err := c.create(ifc.ModeMTT, pages, fields...)
	require.NoError(t, err)

	key := index<<8 | 0x42
	extents, failure := c.Card.Keys.Resolve(nil, mkey.Request{Key: key, Addr: 0x5ff8, Len: 16},
		mkey.User{PD: c.pd.Number})
	require.Nil(t, failure)
	assert.Equal(t, []mkey.Extent{
		{Space: &host.ram, Addr: base + 8192 + 0xff8, Len: 8}, {Space: &host.ram, Addr: base, Len: 8},
	}, extents)
	out, err := c.runOn(ifc.OpQueryMKey, index)
	require.NoError(t, err)
	for _, want := range append(fields, fieldValue{f.AccessModeLow, uint64(ifc.ModeMTT)}, fieldValue{f.RR, 0}) {
		assert.Equal(t, want.value, want.field.Get(ifc.QueryMKeyOut.MKC.Bytes(out)), want.field.String())
	}

	other := c.newPD()
	move := &mlx5.KeyChange{Mask: mlx5.KeyPD, Context: mlx5.KeyContext{PD: 99}}
	assert.ErrorIs(t, c.Card.Keys.Change(key, move, nil, mkey.User{Privileged: true}), nic.ErrNoObject)
	move.Context.PD = uint32(other.Number)
	require.Nil(t, c.Card.Keys.Change(key, move, nil, mkey.User{Privileged: true}))
	require.NoError(t, c.Card.Destroy(c.Owner, c.pd))
	assert.ErrorIs(t, c.Card.Destroy(c.Owner, other), nic.ErrInUse)

	stranger := *c
	stranger.Owner = new(nic.Owner)
	_, err = stranger.runOn(ifc.OpDestroyMKey, index)
	assert.ErrorIs(t, err, nic.ErrNoObject)
	_, err = c.runOn(ifc.OpDestroyMKey, index)
	require.NoError(t, err)
	assert.NoError(t, c.Card.Destroy(c.Owner, other))
}

func TestKeysThatAProgramCannotCreate(t *testing.T) {
	f, c := ifc.MKC, newKeyCaller(t, nil)
	for words, field := range map[string]fieldValue{
		"only a kernel may use": {f.AccessModeLow, uint64(ifc.ModePhysical)},
		"only modes 0 to 3":     {f.AccessModeHigh, 1},
		"no encryption":         {f.CryptoEn, 1},
		"in mkc.pd":             {f.PD, 99},
		"the limit is 65536":    {f.TranslationsOctwordSize, 1<<32 - 1},
	} {
		_, err := c.create(ifc.ModeKLM, nil, field)
		assert.ErrorContains(t, err, words)
	}
	_, err := c.create(ifc.ModeKLM, make([]byte, 20))
	assert.ErrorContains(t, err, "32 bytes of entries, and the input has 20")
}

func TestRoomForEntriesIsLimitedAndComesBack(t *testing.T) {
	c, largest := newKeyCaller(t, nil), fieldValue{ifc.MKC.TranslationsOctwordSize, mkey.MaxListEntries}
	var last uint32
	for range 512 {
		index, err := c.create(ifc.ModeKLM, nil, largest)
		require.NoError(t, err)
		last = index
	}
	_, err := c.create(ifc.ModeKLM, nil)
	require.ErrorIs(t, err, nic.ErrTooMany)
	_, err = c.runOn(ifc.OpDestroyMKey, last)
	require.NoError(t, err)
	_, err = c.create(ifc.ModeKLM, nil, largest)
	assert.NoError(t, err)
}

func TestOnlyAKernelCreatesTwoPSVsAtOnce(t *testing.T) {
	in := make([]byte, ifc.CreatePSVIn.Size)
	fill(in, []fieldValue{{ifc.CreatePSVIn.NumPSV, 2}, {ifc.CreatePSVIn.PD, 1}})
	_, err := newKeyCaller(t, nil).run(ifc.OpCreatePSV, in)
	assert.ErrorContains(t, err, "num_psv is 2, and must be 1")

	c := newKeyCaller(t, new(ramHost))
	out, err := c.run(ifc.OpCreatePSV, in)
	require.NoError(t, err)
	for _, index := range []ifc.Field{ifc.CreatePSVOut.PSV0Index, ifc.CreatePSVOut.PSV1Index} {
		assert.ErrorIs(t, c.Card.Destroy(c.Owner, c.pd), nic.ErrInUse)
		_, err = c.runOn(ifc.OpDestroyPSV, index.Get32(out))
		require.NoError(t, err)
	}
	assert.NoError(t, c.Card.Destroy(c.Owner, c.pd))
}

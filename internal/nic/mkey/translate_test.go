package mkey

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

func TestPhysicalKeys(t *testing.T) {
	f := newFixture(t)
	all := f.define(Physical, 0, nil, func(d *Definition) { d.Length64, d.Tag = true, 0x5a }).Value
	assert.EqualValues(t, 0x5a, all&0xff)
	f.expect(Request{all, f.base + 7, 100, qp.LocalWrite}, span{7, 100})
	f.refuses(Request{all, 0x1000, 8, 0}, ErrUnreachable, "physical address 0x1000")

	part := f.define(Physical, 100, nil, func(d *Definition) { d.Start, d.Access = f.base+8, mlx5.UMRLocalWrite }).Value
	f.expect(Request{part, f.base + 8, 100, qp.LocalWrite}, span{8, 100})
	f.refuses(Request{part, f.base, 8, qp.LocalWrite}, ErrRange, "start before them by 8")
	f.refuses(Request{part, f.base + 8, 8, 0}, ErrAccess, "lr is 0")
}

func TestPageLists(t *testing.T) {
	f := newFixture(t)
	const start = 0x7000_0100
	key := f.define(Pages, 5*page, f.mtts(9, 2, 3, 99), func(d *Definition) { d.Start = start }).Value
	f.expect(Request{key, start, 2 * page, 0}, span{9*page + 0x100, page - 0x100}, span{2 * page, page + 0x100})
	f.refuses(Request{key, start + 3*page, 1, 0}, ErrUnreachable, "not mapped")
	f.refuses(Request{key, start + 4*page, 1, 0}, errNoEntry, "need page 4")
}

func TestListsOfKeys(t *testing.T) {
	f := newFixture(t)
	readOnly := f.register(1, 0)
	key := f.define(List, 100, klms(
		mlx5.KLM{Len: 10, Key: f.region, Addr: 500}, mlx5.KLM{Len: 20, Key: f.region, Addr: 100},
		mlx5.KLM{Len: 5, Key: readOnly.Value, Addr: 300}, mlx5.KLM{Len: 5, Key: f.register(2, 0).Value},
	)).Value
	f.expect(Request{key, 4, 28, qp.RemoteRead}, span{504, 6}, span{100, 20}, span{300, 2})
	f.expect(Request{key, 10, 20, qp.RemoteWrite}, span{100, 20})
	f.refuses(Request{key, 29, 2, qp.RemoteWrite}, ErrAccess, "in entry 2 of KLM key")
	f.refuses(Request{key, 35, 1, 0}, ErrPD, "in entry 3")
	f.refuses(Request{key, 40, 1, 0}, errNoEntry, "no entry of its list covers byte 40")
	f.refuses(Request{key, 99, 2, 0}, ErrRange, "covers 100 bytes")
	f.Remove(readOnly, "deregistered")
	f.refuses(Request{key, 30, 1, 0}, ErrStale, "was deregistered")
}

func TestInterleavedLists(t *testing.T) {
	f := newFixture(t)
	list := mlx5.KLMList{Interleaved: true, Rounds: 3, Entries: []mlx5.KLM{
		{Len: 8, Stride: 10, Key: f.region}, {Key: 1}, {Len: 2, Stride: 4, Key: f.region, Addr: 1000},
	}}
	key := f.define(List, 31, list.Append(nil)).Value
	f.expect(Request{key, 7, 23, 0}, span{7, 1}, span{1000, 2}, span{10, 8}, span{1004, 2}, span{20, 8}, span{1008, 2})
	f.refuses(Request{key, 30, 1, 0}, errNoEntry, "covers byte 30")
}

// UCX's keys have entries of 2 GiB that start below their region, and shift its addresses.
func TestFixedLists(t *testing.T) {
	f := newFixture(t)
	const twoGiB, shift = 1 << 31, 0x48
	region := f.register(1, qp.LocalWrite)
	region.IOVA = 3*twoGiB - page
	entries := klms(mlx5.KLM{Key: region.Value, Addr: 2 * twoGiB}, mlx5.KLM{Key: region.Value, Addr: 3 * twoGiB})
	key := f.define(FixedList, twoGiB+15*page, entries, func(d *Definition) {
		d.Start, d.LogPageSize = 2*twoGiB+shift, 31
	}).Value
	f.expect(Request{key, region.IOVA + shift + 8, 2 * page, qp.RemoteAtomic}, span{8, 2 * page})
	f.refuses(Request{key, region.IOVA, 8, qp.RemoteAtomic}, ErrRange, "start before them by 72")
}

func TestNesting(t *testing.T) {
	f := newFixture(t)
	key := f.region
	for depth := range uint64(MaxIndirection) {
		key = f.define(List, 100-depth, klms(mlx5.KLM{Len: 100, Key: key, Addr: 1})).Value
		f.expect(Request{key, 0, 8, 0}, span{depth + 1, 8})
	}
	key = f.define(List, 8, klms(mlx5.KLM{Len: 8, Key: key})).Value
	f.refuses(Request{key, 0, 8, 0}, errNesting, "nest only 4 deep")

	itself := key + 1<<tagBits
	assert.Equal(t, itself, f.define(List, 8, klms(mlx5.KLM{Len: 8, Key: itself})).Value)
	f.refuses(Request{itself, 0, 8, 0}, errNesting, "nest only 4 deep")
}

func TestImpossibleDefinitions(t *testing.T) {
	f := newFixture(t)
	for words, change := range map[string]func(*Definition){
		"only a physical key":          func(d *Definition) { d.Length64 = true },
		"only an indirect key":         func(d *Definition) { d.Signatures = true },
		"no room for block signatures": func(d *Definition) { d.Kind, d.Signatures = List, true },
		"runs past the last address":   func(d *Definition) { d.Start = math.MaxUint64 },
		"log_page_size is 3":           func(d *Definition) { d.LogPageSize = 3 },
		"which cover 65535":            func(d *Definition) { d.Start, d.Len = 1, 16*page },
		"the limit is 65536":           func(d *Definition) { d.Kind, d.Room = List, 2<<20 },
		"was created with room for 16": func(d *Definition) { d.Entries = make([]byte, 17*mlx5.MTTSize) },
		"key has no translation table": func(d *Definition) { d.Kind, d.Entries = Physical, make([]byte, 16) },
	} {
		d := f.definition(Pages, page, nil)
		change(d)
		_, err := f.Define(d, 0)
		assert.ErrorIs(t, err, ErrContext)
		assert.ErrorContains(t, err, words)
	}
}

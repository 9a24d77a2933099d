package mlx5_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/mlx5"
)

// Pieces of WQEs, written out from the structs of libmlx5, UCX and Linux.
const (
	zeros      = " 00000000 00000000 00000000 00000000 "
	raddr      = " 00000000 00001000 00100300 00000000 "
	pointerSeg = " 00000008 00100200 00007f00 11223344 "

	twoKLMs     = "00000200 00000a01 00000000 00010000  00000008 00000b01 00000000 00020000" + zeros + zeros
	interleaved = `00000208 00000400 00000003 00000002  02040200 00000a01 00000000 00010000
		00080008 00000b01 00000000 00020000` + zeros
	// T10-DIF in both domains, on blocks of 512 bytes.
	difBSF = `90ff3f01 ffffffff 00000007 00000006` + zeros +
		`c0005678 f0debc9a 02800000 0041ffff  c0005678 f0debc9a 01880000 0002ffff`
	// CRC32 on the wire alone, on blocks of 4096 bytes, with a seed of 0.
	crcBSF = "80f00300 ffffffff 23000007 00000000" + zeros + zeros + zeros
)

func ctrl(op mlx5.Opcode, opMod, size uint8) mlx5.Ctrl {
	return mlx5.Ctrl{Opcode: op, OpMod: opMod, QPN: 0x11a, Size: size}
}

func umrCtrl(size uint8) mlx5.Ctrl {
	return mlx5.Ctrl{Opcode: mlx5.OpUMR, QPN: 0x11a, Size: size, Imm: 0xc01}
}

func init() {
	maps.Copy(samples, map[string]sample{
		"DC write on a stream": {
			mlx5.Dynamic,
			`00000008 00011a06 00000300 00000000  00000000 ffeeddcc 8000c0de 0000c001
			 00000000 02010203 04050040 00300000  00000000 00000000 0000ffff c0000201` + raddr + pointerSeg,
			mlx5.SendWQE{
				Ctrl: mlx5.Ctrl{Opcode: mlx5.OpWrite, QPN: 0x11a, Size: 6, Stream: 3},
				AV: mlx5.AV{
					DCKey: 0xffeeddcc, DestQP: 0xc0de, SrcPort: 0xc001, MAC: [6]byte{2, 1, 2, 3, 4, 5},
					HopLimit: 64, GIDIndex: 3, GID: [16]byte{10: 0xff, 0xff, 192, 0, 2, 1},
				},
				RemoteAddr: 0x1000, RKey: 0x100300, Data: pointer,
			},
		},
		"masked compare-and-swap of 4 bytes": {
			mlx5.Connected,
			"08000014 00011a04 00000000 00000000" + raddr + "00000001 00000002 00000003 00000004" + pointerSeg,
			mlx5.SendWQE{
				Ctrl: ctrl(mlx5.OpMaskedCompareSwap, mlx5.OpModAtomic4, 4), RemoteAddr: 0x1000, RKey: 0x100300,
				SwapAdd: 1, Compare: 2, SwapAddMask: 3, CompareMask: 4, Data: pointer,
			},
		},
		"masked compare-and-swap of 8 bytes": {
			mlx5.Connected,
			"09000014 00011a05 00000000 00000000" + raddr +
				"00000001 00000000 00000000 00000002  00000000 00000003 00000000 00000004" + pointerSeg,
			mlx5.SendWQE{
				Ctrl: ctrl(mlx5.OpMaskedCompareSwap, mlx5.OpModAtomic8, 5), RemoteAddr: 0x1000, RKey: 0x100300,
				SwapAdd: 1 << 32, Compare: 2, SwapAddMask: 3, CompareMask: 4, Data: pointer,
			},
		},
		"masked fetch-and-add of 4 bytes": {
			mlx5.Connected,
			"08000015 00011a04 00000000 00000000" + raddr + "00000001 80008000 00000000 00000000" + pointerSeg,
			mlx5.SendWQE{
				Ctrl: ctrl(mlx5.OpMaskedFetchAdd, mlx5.OpModAtomic4, 4), RemoteAddr: 0x1000, RKey: 0x100300,
				SwapAdd: 1, SwapAddMask: 0x80008000, Data: pointer,
			},
		},
		"DUMP has no address vector": {
			mlx5.Dynamic, "00000023 00011a02 00000000 00000000" + pointerSeg,
			mlx5.SendWQE{Ctrl: ctrl(mlx5.OpDump, 0, 2), Data: pointer},
		},
		"memcpy": {
			mlx5.Connected,
			`0100002f 00011a04 00000000 00000000  00000000 00000001 00000000 00001000
			 00000040 00000002 00000000 00002000  00000040 00000003 00000000 00003000`,
			mlx5.SendWQE{
				Ctrl: ctrl(mlx5.OpMMO, mlx5.OpModMemcpy, 4),
				Memcpy: mlx5.Memcpy{
					Len: 64, ScratchKey: 1, Scratch: 0x1000, SrcKey: 2, Src: 0x2000, DstKey: 3, Dst: 0x3000,
				},
			},
		},
		"SET_PSV": {
			mlx5.Connected, "00000020 00011a02 00000000 00000000  00000007 00000000 ffff5678 f0debc9a",
			mlx5.SendWQE{Ctrl: ctrl(mlx5.OpSetPSV, 0, 2), PSV: mlx5.SetPSV{Index: 7, Seed: 0xffff5678f0debc9a}},
		},
		"libmlx5 configures a signature key": {
			mlx5.Dynamic,
			"00000025 00011a10 00000000 00000c01  80000000 00040004 00000000 203c3201" + zeros + zeros +
				"00003800 ffffff01 00000000 44000000  00000000 00000000 00000000 00000618" + zeros + zeros +
				interleaved + difBSF,
			mlx5.SendWQE{Ctrl: umrCtrl(16), Change: mlx5.KeyChange{
				Flags: mlx5.UMRInline,
				Mask: mlx5.KeyLen | mlx5.KeySignatureErrors | mlx5.KeySignatures | mlx5.KeyTag | mlx5.KeyFree |
					mlx5.KeyLocalWrite | mlx5.KeyRemoteRead | mlx5.KeyRemoteWrite | mlx5.KeyAtomic,
				Context: mlx5.KeyContext{
					Access: mlx5.UMRLocalWrite | mlx5.UMRRemoteRead | mlx5.UMRRemoteWrite, QPN: mlx5.AnyQP, Tag: 1,
					Signatures: true, SignatureErrors: 1, Len: 3 * 520,
				},
				List: mlx5.Data{Len: 64, Inline: unhex(interleaved)}, BSF: unhex(difBSF),
			}},
		},
		"Linux fills the middle of a page list": {
			mlx5.Connected,
			`00000025 00011a09 00000000 00000c01  30000000 00080010 00000000 000001c3
			 00000001 00000000 00000000 00000000` + zeros +
				"00000000 00000000 00000000 01000011  00007f00 00000123 00000000 0000f000" + zeros +
				"00000000 00000000 0000000c 00000000  00000080 00000200 00000001 00000000",
			mlx5.SendWQE{Ctrl: umrCtrl(9), Change: mlx5.KeyChange{
				Flags: mlx5.UMRCheckFree | mlx5.UMROffset, Offset: 0x10010 * 16,
				Mask: mlx5.KeyLen | mlx5.KeyPageSize | mlx5.KeyStart | mlx5.KeyPD | mlx5.KeyRemoteInvalidate,
				Context: mlx5.KeyContext{
					PD: 0x11, RemoteInvalidate: true, Start: 0x7f0000000123, Len: 0xf000, LogPageSize: 12,
				},
				List: mlx5.Data{Len: 128, LKey: 0x200, Addr: 1 << 32},
			}},
		},
		"LSO with inline headers": {
			mlx5.Ethernet,
			"0000000e 00011a04 00000000 00000000  00000000 c00005a8 00000000 000e0102" +
				"03040506 0708090a 0b0c0800 00000000" + pointerSeg,
			mlx5.SendWQE{Ctrl: ctrl(mlx5.OpLSO, 0, 4), Data: pointer, Ethernet: mlx5.EthernetSegment{
				IPChecksum: true, L4Checksum: true, MSS: 1448, Headers: unhex("010203040506 0708090a0b0c 0800"),
			}},
		},
		"a frame with a VLAN tag to insert": {
			mlx5.Ethernet, "0000000a 00011a03 00000000 00000000  00000000 00000000 00000000 80000064" + pointerSeg,
			mlx5.SendWQE{
				Ctrl: ctrl(mlx5.OpSend, 0, 3), Data: pointer,
				Ethernet: mlx5.EthernetSegment{InsertVLAN: true, VLAN: 100},
			},
		},
	})
}

func TestOnlyAWindowsUMRIsShownAsOne(t *testing.T) {
	decode := func(c mlx5.KeyChange) mlx5.UMR {
		w := mlx5.SendWQE{Ctrl: umrCtrl(0), Change: c}
		require.NoError(t, w.Decode(w.Append(nil, mlx5.Connected), mlx5.Connected))
		return w.UMR
	}
	c := mlx5.KeyChange{Flags: mlx5.UMRInline, Mask: mlx5.KeyFree | mlx5.KeyLen, Context: mlx5.KeyContext{Len: 8}}
	assert.Zero(t, decode(c), "it has no list")
	c.List.Inline = unhex(twoKLMs)
	assert.Zero(t, decode(c), "it has two regions")
	c.List.Inline = unhex(pointerSeg + zeros + zeros + zeros)
	assert.Equal(t, mlx5.UMR{QPN: mlx5.AnyQP, Len: 8, Region: pointer[0]}, decode(c))
	c.Mask |= mlx5.KeyPD
	assert.Zero(t, decode(c), "a window cannot change its protection domain")
}

func TestKeyMaskAccess(t *testing.T) {
	mask := mlx5.KeyQPN | mlx5.KeyLocalRead | mlx5.KeyRemoteWrite | mlx5.KeyAtomic | mlx5.KeyFree
	assert.Equal(t, mlx5.UMRLocalRead|mlx5.UMRRemoteWrite|mlx5.UMRAtomic, mask.Access())
}

func TestKLMListLayout(t *testing.T) {
	for words, want := range map[string]mlx5.KLMList{
		twoKLMs: {Entries: []mlx5.KLM{{Len: 512, Key: 0xa01, Addr: 0x10000}, {Len: 8, Key: 0xb01, Addr: 0x20000}}},
		interleaved: {Interleaved: true, Rounds: 3, Entries: []mlx5.KLM{
			{Len: 512, Key: 0xa01, Addr: 0x10000, Stride: 516}, {Len: 8, Key: 0xb01, Addr: 0x20000, Stride: 8},
		}},
	} {
		var got mlx5.KLMList
		require.NoError(t, got.Decode(unhex(words)))
		assert.Equal(t, want, got)
		assert.Equal(t, 520*uint64(max(want.Rounds, 1)), got.Len())
		assert.Equal(t, unhex(words), want.Append(nil))
	}
	var l mlx5.KLMList
	assert.ErrorContains(t, l.Decode(unhex(interleaved)[:32]), "num_ent is 2, but klm_octowords leaves room for 1")
	assert.ErrorContains(t, l.Decode(unhex(strings.Replace(interleaved, "208", "209", 1))), "add up to 520")
	assert.Equal(t, []uint64{0x1000, 0}, mlx5.DecodeMTTs(nil, unhex("00000000 00001003 00000000 00000000")))
}

func TestBSFLayout(t *testing.T) {
	dif := mlx5.SignatureDomain{BlockSize: 512, AppTag: 0x5678, AppTagMask: 0xffff, RefTag: 0xf0debc9a}
	memory, wire := dif, dif
	memory.Type, memory.PSV, memory.SeedOnes, memory.AppRefEscape = mlx5.SignatureDIFCRC, 6, true, true
	wire.Type, wire.PSV, wire.Remap, wire.AppEscape = mlx5.SignatureDIFChecksum, 7, true, true
	for words, want := range map[string]mlx5.BSF{
		difBSF: {Memory: memory, Wire: wire, CheckMask: 0xff, CopyMask: 0x3f},
		crcBSF: {Wire: mlx5.SignatureDomain{Type: mlx5.SignatureCRC32, BlockSize: 4096, PSV: 7}, CheckMask: 0xf0},
	} {
		var got mlx5.BSF
		require.NoError(t, got.Decode(unhex(words)))
		assert.Equal(t, want, got)
		assert.Equal(t, unhex(words), want.Append(nil))
	}
	for change, want := range map[[2]string]string{
		{"80f003", "81f003"}: "bsf_size_sbs", {"80f003", "80f005"}: "bs_selector is 5", {"2300", "5300"}: "bfs_psv",
	} {
		assert.ErrorContains(t, new(mlx5.BSF).Decode(unhex(strings.Replace(crcBSF, change[0], change[1], 1))), want)
	}
}

func TestBadWQEsOfOtherLayouts(t *testing.T) {
	const umr = "00000025 00011a08 00000000 00000000 "
	context := strings.Repeat(zeros, 6)
	for _, c := range []struct {
		layout      mlx5.Layout
		words, want string
	}{
		{mlx5.Connected, "0a000015 00011a04 00000000 00000000" + raddr + zeros + pointerSeg, "opmod is 10"},
		{mlx5.Connected, "09000014 00011a03 00000000 00000000" + raddr + zeros, "too small for the atomic"},
		{mlx5.Connected, "0200002f 00011a04 00000000 00000000" + zeros + zeros + zeros, "opmod is 2"},
		{mlx5.Connected, "0100002f 00011a04 00000000 00000000" + zeros + zeros + pointerSeg, "of the destination is 8"},
		{mlx5.Connected, "0000000e 00011a02 00000000 00000000" + zeros, "opcode TSO is not supported"},
		{mlx5.Connected, umr + zeros + context, "changes nothing"},
		{mlx5.Connected, umr + "80000000 00080000 00000000 00000001" + context, "too small for the KLM"},
		{mlx5.Connected, umr + "80000000 00000004 00000000 00000001" + context, "too small for the BSF"},
		{mlx5.Connected, umr + "00000000 00040000 00000000 00000001" + context, "too small for the data"},
		{mlx5.Dynamic, "0000000a 00011a02 00000000 00000000" + zeros, "dqp_dct lacks"},
		{mlx5.Ethernet, "0000000e 00011a02 00000000 00000000" + zeros, "mss is 0"},
		{mlx5.Ethernet, "0000000a 00011a02" + zeros + "00000000 00120000", "inline_hdr_sz is 18"},
	} {
		assert.ErrorContains(t, new(mlx5.SendWQE).Decode(unhex(c.words), c.layout), c.want)
	}
}

func FuzzKLMList(f *testing.F) {
	f.Add(unhex(twoKLMs))
	f.Add(unhex(interleaved))
	f.Fuzz(func(t *testing.T, b []byte) {
		require.Len(t, mlx5.DecodeMTTs(nil, b), len(b)/mlx5.MTTSize)
		var first, second mlx5.KLMList
		if first.Decode(b) != nil {
			return
		}
		require.NoError(t, second.Decode(first.Append(nil)))
		// An entry of 2 GiB at address 0 of key 0 can be spelled so that it looks like padding.
		if n := len(first.Entries); n == 0 || first.Entries[n-1] != (mlx5.KLM{Len: 1 << 31}) {
			require.Equal(t, first, second)
		}
	})
}

func FuzzBSF(f *testing.F) {
	f.Add(unhex(difBSF))
	f.Add(unhex(crcBSF))
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second mlx5.BSF
		if first.Decode(b) != nil {
			return
		}
		require.NoError(t, second.Decode(first.Append(nil)))
		require.Equal(t, first, second)
	})
}

func FuzzCQE(f *testing.F) {
	for words := range cqeSamples {
		f.Add(unhex(words))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second mlx5.CQE
		first.Decode(append(b, make([]byte, mlx5.CQESize)...))
		second.Decode(first.Append(nil))
		require.Equal(t, first, second)
	})
}

func BenchmarkWrite(b *testing.B) {
	var w mlx5.SendWQE
	raw := unhex(samples["write with immediate"].words)
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			_ = w.Decode(raw, mlx5.Connected)
		}
	})
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			w.Append(raw[:0], mlx5.Connected)
		}
	})
	c, room := mlx5.CQE{WQEOpcode: mlx5.OpWrite, QPN: 0x11a}, make([]byte, mlx5.CQESize)
	b.Run("complete", func(b *testing.B) {
		for b.Loop() {
			c.Decode(c.Append(room[:0]))
		}
	})
}

package mlx5_test

import (
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/mlx5"
)

func unhex(words string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(words), ""))
	if err != nil {
		panic(err)
	}
	return b
}

var pointer = []mlx5.Data{{Len: 8, LKey: 0x100200, Addr: 0x7f0011223344}}

type sample struct {
	layout mlx5.Layout
	words  string
	want   mlx5.SendWQE
}

// These follow the structs of mlx5dv.h word by word, not this package's encoder.
var samples = map[string]sample{
	"write with immediate": {
		mlx5.Connected,
		`00123409 00011a03 0000000a deadbeef  00007f00 aabbccdd 00100300 00000000  00000008 00100200 00007f00 11223344`,
		mlx5.SendWQE{
			Ctrl: mlx5.Ctrl{
				Index: 0x1234, Opcode: mlx5.OpWriteImm, QPN: 0x11a, Size: 3,
				Flags: mlx5.CtrlSignaled | mlx5.CtrlSolicited, Imm: 0xdeadbeef,
			},
			RemoteAddr: 0x7f00aabbccdd, RKey: 0x100300, Data: pointer,
		},
	},
	"44 inline bytes fill one block": {
		mlx5.Connected,
		`00ffff0a 00011a04 00000000 00000000  8000002c` + strings.Repeat("61", 44),
		mlx5.SendWQE{
			Ctrl: mlx5.Ctrl{Index: 0xffff, Opcode: mlx5.OpSend, QPN: 0x11a, Size: 4},
			Data: []mlx5.Data{{Len: 44, Inline: []byte(strings.Repeat("a", 44))}},
		},
	},
	"fenced compare-and-swap on XRC": {
		mlx5.Extended,
		`00000111 00011a05 00000088 00000000  00000042 00000000 00000000 00000000  00000000 00001000 00100300 00000000
		 00000000 00000002 00000000 00000001  00000008 00100200 00007f00 11223344`,
		mlx5.SendWQE{
			Ctrl: mlx5.Ctrl{
				Index: 1, Opcode: mlx5.OpCompareSwap, QPN: 0x11a, Size: 5, Flags: mlx5.CtrlSignaled | mlx5.CtrlFence,
			},
			SRQ: 0x42, RemoteAddr: 0x1000, RKey: 0x100300, SwapAdd: 2, Compare: 1, Data: pointer,
		},
	},
	"datagram": {
		mlx5.Datagram,
		`0000000a 00011a05 00000000 00000000  11111111 00000000 8000011b 0600c001  00000000 00000000 00006840 00312345
		 00000000 00000000 0000ffff c0000201  00000008 00100200 00007f00 11223344`,
		mlx5.SendWQE{
			Ctrl: mlx5.Ctrl{Opcode: mlx5.OpSend, QPN: 0x11a, Size: 5},
			AV: mlx5.AV{
				QKey: 0x11111111, DestQP: 0x11b, SL: 3, SrcPort: 0xc001, TrafficClass: 0x68, HopLimit: 64, GIDIndex: 3,
				FlowLabel: 0x12345,
				GID:       [16]byte{10: 0xff, 0xff, 192, 0, 2, 1},
			},
			Data: pointer,
		},
	},
}

func TestSendWQELayout(t *testing.T) {
	for name, sample := range samples {
		t.Run(name, func(t *testing.T) {
			var got mlx5.SendWQE
			require.NoError(t, got.Decode(unhex(sample.words), sample.layout))
			assert.Equal(t, sample.want, got)
			assert.Equal(t, unhex(sample.words), sample.want.Append(nil, sample.layout))
		})
	}
}

func TestBadWQENamesItsField(t *testing.T) {
	for _, c := range []struct{ words, want string }{
		{"0000000a 00011a00 00000000 00000000", "ds is 0"},
		{"0000000a 00011a41 00000000 00000000", "ds is 65, past the limit of 64"},
		{"0000000a 00011a02 00000000 00000000", "ds is 2 (32 bytes), but only 16"},
		{"0000007f 00011a01 00000000 00000000", "opcode 0x7f is not supported"},
		{"00000008 00011a01 00000000 00000000", "ds is 1, too small for the remote address"},
		{"00000012 00011a03 00000000 00000000" + zeros + zeros, "ds is 3, too small for the data"},
		{"00000025 00011a02 00000000 00000000" + zeros, "ds is 2, too small for the UMR"},
		{
			"0000000a 00011a02 00000000 00000000 8000000d 00000000 00000000 00000000",
			"byte_count of data segment 0 is 13 inline bytes, but ds 2 leaves room for 12",
		},
		{
			"00000010 00011a03 00000000 00000000" + zeros + "80000004 00000000 00000000 00000000",
			"byte_count of data segment 0 has MLX5_INLINE_SEG",
		},
	} {
		var field *mlx5.FieldError
		require.ErrorAs(t, new(mlx5.SendWQE).Decode(unhex(c.words), mlx5.Connected), &field, c.want)
		assert.Contains(t, field.Error(), c.want)
	}
}

func TestDecodingAllocatesNothing(t *testing.T) {
	var w mlx5.SendWQE
	for name, sample := range samples {
		b := unhex(sample.words)
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			_ = w.Decode(b, sample.layout)
			w.Append(b[:0], sample.layout)
		}), name)
	}
}

func FuzzSendWQE(f *testing.F) {
	for _, sample := range samples {
		f.Add(unhex(sample.words), uint8(sample.layout))
	}
	bind := mlx5.SendWQE{
		Ctrl: mlx5.Ctrl{Opcode: mlx5.OpUMR}, UMR: mlx5.UMR{
			CheckFree: true, Tag: 1, QPN: 0x11a, Len: 8, Region: pointer[0],
		},
	}
	f.Add(bind.Append(nil, mlx5.Connected), uint8(mlx5.Connected))
	f.Fuzz(func(t *testing.T, b []byte, n uint8) {
		layout := mlx5.Layout(n % uint8(mlx5.Ethernet+1))
		var first, second mlx5.SendWQE
		if err := first.Decode(b, layout); err != nil {
			_, named := errors.AsType[*mlx5.FieldError](err)
			require.True(t, named)
			return
		}
		require.NoError(t, second.Decode(first.Append(nil, layout), layout))
		// Padding is not kept, and a window's UMR is written as libmlx5 writes it.
		second.Size = first.Size
		if !reflect.ValueOf(first.UMR).IsZero() {
			second.Change = first.Change
		}
		require.Equal(t, first, second)
	})
}

func FuzzRecvWQE(f *testing.F) {
	f.Add(unhex("00000008 00100200 00007f00 11223344  00000000 00000100 00000000 00000000"))
	f.Fuzz(func(t *testing.T, b []byte) {
		first, err := mlx5.DecodeRecv(nil, b)
		if err != nil {
			return
		}
		again := make([]byte, len(b)/mlx5.SegmentSize*mlx5.SegmentSize)
		mlx5.PutRecv(again, first)
		second, err := mlx5.DecodeRecv(nil, again)
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}

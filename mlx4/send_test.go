package mlx4_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/mlx4"
)

// posted returns, by name, what mlx4_post_send of rdma-core 44 wrote into a ring.
func posted(t testing.TB) map[string][]byte {
	file, err := os.ReadFile("testdata/libmlx4.txt")
	require.NoError(t, err)
	wqes := map[string][]byte{}
	for line := range strings.Lines(string(file)) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		wqes[name], err = hex.DecodeString(text)
		require.NoError(t, err)
	}
	return wqes
}

const remote, rkey, local, lkey = 0x7f0000002000, 0x8010300, 0x7f0000001000, 0x8010200

func TestInlineChainsAreLibmlx4s(t *testing.T) {
	wqes := posted(t)
	av := mlx4.AV{
		PortPD: 1<<24 | 5, GSLID: 0x80, DLID: 7, GIDIndex: 2, StaticRate: 3, HopLimit: 64,
		SLTClassFlowLabel: 0x16812345,
		GID:               [16]byte{10: 255, 255, 192, 0, 2, 2}, DestQP: 0x49, QKey: 0x11111111, VLAN: 0xffff,
		MAC: [6]byte{2, 5: 9},
	}
	for _, size := range []int{1, 12, 28, 29, 44, 45, 60, 61, 104, 105, 400} {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(i + 1)
		}
		for kind, c := range map[string]struct {
			layout mlx4.Layout
			wqe    mlx4.SendWQE
		}{
			"send": {mlx4.Connected, mlx4.SendWQE{Ctrl: mlx4.Ctrl{Opcode: mlx4.OpSend}}},
			"write": {
				mlx4.Connected, mlx4.SendWQE{Ctrl: mlx4.Ctrl{Opcode: mlx4.OpWrite}, RemoteAddr: remote, RKey: rkey},
			},
			"ud": {mlx4.Datagram, mlx4.SendWQE{Ctrl: mlx4.Ctrl{Opcode: mlx4.OpSend}, AV: av}},
		} {
			name := fmt.Sprintf("%s-inline-%d", kind, size)
			c.wqe.Data = []mlx4.Data{{Inline: data}}
			b, err := c.wqe.Append([]byte("odd"), c.layout)
			require.NoError(t, err)
			assert.Equal(t, wqes[name], b[len("odd"):], name)

			var got mlx4.SendWQE
			require.NoError(t, got.Decode(wqes[name], c.layout), name)
			var joined []byte
			for _, d := range got.Data {
				joined = append(joined, d.Inline...)
			}
			got.Data = []mlx4.Data{{Inline: joined}}
			assert.Equal(t, c.wqe, got, name)
		}
	}
}

func TestOtherOpcodesAreLibmlx4s(t *testing.T) {
	wqes, sge := posted(t), mlx4.Data{Len: 8, LKey: lkey, Addr: local}
	for name, want := range map[string]mlx4.SendWQE{
		"send-imm": {
			Ctrl: mlx4.Ctrl{
				Owner: 1, Opcode: mlx4.OpSendImm, Fence: true, SRQ: 0x77, Flags: mlx4.CtrlSignaled | mlx4.CtrlSolicited,
				Imm: 0x1234,
			},
			Data: []mlx4.Data{sge, {Inline: []byte{}}},
		},
		"read-blueflame": {
			Ctrl: mlx4.Ctrl{Opcode: mlx4.OpRead, Index: 2, QPN: 0x48}, RemoteAddr: remote, RKey: rkey,
			Data: []mlx4.Data{sge},
		},
		"compare-swap": {
			Ctrl: mlx4.Ctrl{Opcode: mlx4.OpCompareSwap}, RemoteAddr: remote, RKey: rkey, Compare: 1, SwapAdd: 2,
			Data: []mlx4.Data{sge},
		},
		"local-invalidate": {Ctrl: mlx4.Ctrl{Opcode: mlx4.OpLocalInvalidate, Flags: mlx4.CtrlStrongOrder}, RKey: rkey},
		"bind": {
			Ctrl: mlx4.Ctrl{Opcode: mlx4.OpBind, Flags: mlx4.CtrlStrongOrder},
			Bind: mlx4.Bind{Flags1: 1 << 30, Flags2: 1 << 31, NewRKey: rkey, LKey: lkey, Addr: local, Len: 4096},
		},
	} {
		b, err := want.Append(nil, mlx4.Connected)
		require.NoError(t, err)
		assert.Equal(t, wqes[name], b, name)
		var got mlx4.SendWQE
		require.NoError(t, got.Decode(wqes[name], mlx4.Connected), name)
		assert.Equal(t, want, got, name)
	}
}

func TestErrorsNameTheField(t *testing.T) {
	good := posted(t)["send-inline-45"]
	with := func(at int, v ...byte) []byte { b := bytes.Clone(good); copy(b[at:], v); return b }
	for want, b := range map[string][]byte{
		"45 inline bytes, which cross a 64-byte line": with(19, 45), // as mlx5 would have it
		"never published":                with(64, 0xff, 0xff, 0xff, 0xff),
		"leaves room for 12":             with(67, 13),
		"counts its own control":         with(7, 0x40),
		"opcode Opcode(0x1e)":            with(3, 0x1e),
		"only 64 are there":              good[:64],
		"ctrl needs 16":                  good[:15],
		"too few for the segments":       with(3, byte(mlx4.OpFetchAdd), 0, 0, 0, 2),
		"RDMA_READ cannot carry inline ": append(with(3, byte(mlx4.OpRead), 0, 0, 0, 3)[:32], good[64:]...),
	} {
		assert.ErrorContains(t, new(mlx4.SendWQE).Decode(b, mlx4.Connected), want)
	}

	const most = 44 + 14*60 + 44
	w := mlx4.SendWQE{Ctrl: mlx4.Ctrl{Opcode: mlx4.OpSend}, Data: []mlx4.Data{{Inline: make([]byte, most)}}}
	_, err := w.Append(nil, mlx4.Connected)
	require.NoError(t, err)
	w.Data[0].Inline = make([]byte, most+1)
	_, err = w.Append(nil, mlx4.Connected)
	assert.ErrorContains(t, err, "past the limit of 1008")
}

func FuzzDecode(f *testing.F) {
	for name, b := range posted(f) {
		f.Add(b, strings.HasPrefix(name, "ud"))
	}
	f.Fuzz(func(t *testing.T, b []byte, datagram bool) {
		layout := mlx4.Connected
		if datagram {
			layout = mlx4.Datagram
		}
		var w, again mlx4.SendWQE
		if w.Decode(b, layout) != nil || w.Opcode == mlx4.OpNop {
			return
		}
		ctrl := w.Ctrl
		b, err := w.Append(nil, layout)
		require.NoError(t, err)
		require.NoError(t, again.Decode(b, layout))
		require.Equal(t, ctrl, again.Ctrl)
		require.Len(t, again.Data, len(w.Data))
	})
}

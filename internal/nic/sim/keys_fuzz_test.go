package sim

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

// loop is a QP that is connected to itself, with a region from address 0.
type loop struct {
	*rxe.QP
	cq *rxe.CQ
	mr *rxe.MR
}

func newLoop(t testing.TB, d *rxe.Device, kind qp.Type) loop {
	pd, l := must(d.AllocPD()), loop{cq: must(d.CreateCQ(1023))}
	l.QP = must(pd.CreateQP(rxe.QPConfig{Type: kind, SendCQ: l.cq, Caps: qp.Caps{SendWRs: 64, SendSGEs: 1}}))
	l.mr = must(pd.Register(make([]byte, 2*pageSize), everyRight|qp.ZeroBased))
	attr := d.DefaultAttr(d.GID(), l.Number())
	attr.RNRRetry = 1
	require.NoError(t, l.BringUp(attr))
	return l
}

// bench is a loop with one key of each kind that a UMR can fill. The numbers are the same
// on every fresh fabric, so seeds can hold them.
type bench struct {
	*driver
	loop                              loop
	fabric                            *rxe.Fabric
	region, list, fixed, pages, psvID uint32
}

func newBench(t testing.TB, kind qp.Type) *bench {
	b := &bench{fabric: must(rxe.Open(rxe.Config{Devices: 1, VirtualClock: true, MTU: roce.MTU256}))}
	t.Cleanup(func() { b.fabric.Close() })
	b.loop = newLoop(t, b.fabric.Device(0), kind)
	b.driver, b.region = driverOf(b.fabric, b.loop.QP), b.loop.mr.SGE(0, 0).LKey
	b.list, b.fixed, b.pages = b.define(mkey.List, 0, nil), b.define(mkey.FixedList,
		0, nil), b.define(mkey.Pages, 0, nil)
	b.psvID = b.createPSV()
	b.qp.SetSignaturePipelining(true)
	return b
}

func (b *bench) seeds() (seeds [][]byte) {
	ctrl := func(op mlx5.Opcode) mlx5.Ctrl { return mlx5.Ctrl{Opcode: op, Flags: mlx5.CtrlFence} }
	plain := &mlx5.KLMList{Entries: []mlx5.KLM{{Len: 600, Key: b.region, Addr: 256}, {Len: 500, Key: b.region}}}
	interleaved := &mlx5.KLMList{
		Interleaved: true, Rounds: 400, Entries: []mlx5.KLM{{Len: 3, Stride: 5, Key: b.region}},
	}
	dif := mlx5.SignatureDomain{Type: mlx5.SignatureDIFCRC, BlockSize: 512, PSV: b.psvID}
	crc := mlx5.SignatureDomain{Type: mlx5.SignatureCRC32, BlockSize: 520, PSV: b.psvID}
	armed := configure(b.list, plain, &mlx5.BSF{Memory: dif, Wire: dif, CheckMask: 0xff, CopyMask: 0x0f})
	armed.Change.Mask, armed.Change.Context.SignatureErrors = armed.Change.Mask|mlx5.KeySignatureErrors, 1
	pointer := configure(b.pages, plain, nil)
	pointer.Change.Flags, pointer.Change.List = 0, mlx5.Data{Len: mlx5.BlockSize, LKey: b.region}

	for _, umr := range []mlx5.SendWQE{
		configure(b.list, plain, nil), configure(b.list, interleaved, nil), configure(b.fixed, plain, nil),
		configure(b.pages, plain, nil), configure(b.list, plain, &mlx5.BSF{Memory: dif, Wire: crc}), armed, pointer,
	} {
		data, key := []mlx5.Data{{Len: 1000, LKey: umr.Imm}}, umr.Imm
		copyWQE := mlx5.SendWQE{Ctrl: ctrl(mlx5.OpMMO), Memcpy: mlx5.Memcpy{Len: 700, SrcKey: key, DstKey: key}}
		copyWQE.OpMod = mlx5.OpModMemcpy
		seeds = append(seeds, b.encode(umr,
			mlx5.SendWQE{Ctrl: ctrl(mlx5.OpSetPSV), PSV: mlx5.SetPSV{Index: b.psvID, Seed: 1}},
			mlx5.SendWQE{Ctrl: ctrl(mlx5.OpWrite), RKey: key, Data: data},
			mlx5.SendWQE{Ctrl: ctrl(mlx5.OpRead), RKey: key, Data: data},
			mlx5.SendWQE{Ctrl: ctrl(mlx5.OpDump), Data: data}, copyWQE))
	}
	return seeds
}

// asksTooMuch reports whether a ring might move megabytes, which is correct but slow.
func asksTooMuch(ring []byte) bool {
	const most = 1 << 16
	for ; len(ring) >= mlx5.BlockSize; ring = ring[mlx5.BlockSize:] {
		var w mlx5.SendWQE
		if w.Decode(ring, mlx5.Connected) != nil {
			continue
		}
		for _, d := range append(w.Data, mlx5.Data{Len: w.Memcpy.Len}) {
			if d.Len > most {
				return true
			}
		}
	}
	return false
}

// FuzzKeyWQEs has the card execute any UMR, SET_PSV, DUMP and memcpy, and transfers through
// the keys that they leave. Another protection domain's memory and QP must be untouched.
func FuzzKeyWQEs(f *testing.F) {
	for _, seed := range newBench(f, qp.RC).seeds() {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, ring []byte) {
		if len(ring) > 32*mlx5.BlockSize || asksTooMuch(ring) {
			return
		}
		b := newBench(t, qp.RC)
		bystander := newLoop(t, b.fabric.Device(0), qp.RC)
		b.post(ring)
		require.NoError(t, b.fabric.Sleep(t.Context(), time.Second))

		memory := bystander.mr.Bytes()
		require.Equal(t, len(memory), bytes.Count(memory, []byte{0}))
		write := qp.SendWR{Opcode: qp.Write, Inline: []byte{1}, Remote: bystander.mr.Remote(0), Signaled: true}
		require.NoError(t, bystander.PostSend(write))
		require.NoError(t, b.fabric.Sleep(t.Context(), time.Second))
		var done [1]cq.Completion
		require.Equal(t, 1, must(bystander.cq.Poll(done[:])))
		require.Equal(t, cq.Success, done[0].Status)
	})
}

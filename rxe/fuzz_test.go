package rxe_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

var fuzzedTypes = [...]qp.Type{qp.RC, qp.UC, qp.UD}

// These are the same on every fresh fabric, so seeds can hold them.
const (
	fuzzedQPN = 0x101
	fuzzedKey = 0x100000
)

// besideABystander lets abuse loose on a QP that is connected to itself. Another
// connection on the same device must come through untouched.
func besideABystander(t *testing.T, kind qp.Type, abuse func(f *rxe.Fabric, e *end)) {
	t.Helper()
	f := open(t, rxe.Config{Devices: 2, VirtualClock: true, MTU: roce.MTU256})
	e := &end{t: t, pd: must(f.Device(0).AllocPD()), cq: must(f.Device(0).CreateCQ(255))}
	e.QP = must(e.pd.CreateQP(rxe.QPConfig{Type: kind, SendCQ: e.cq, Caps: roomy}))
	e.mr = must(e.pd.Register(make([]byte, 4096), everyRight|qp.ZeroBased))
	must(e.pd.AllocMW())
	attr := e.attrTo(e)
	attr.RNRRetry = 1
	require.NoError(t, e.BringUp(attr))
	for range 4 {
		e.recv(600)
	}
	a, b := pair(t, f, nil)

	abuse(f, e)
	require.NoError(t, f.Sleep(t.Context(), time.Second))

	require.Equal(t, len(a.mr.Bytes()), bytes.Count(a.mr.Bytes(), []byte{0}))
	b.send(qp.SendWR{Opcode: qp.Write, Inline: []byte{1}, Remote: a.mr.Remote(0)})
	b.expect(cq.Success)
}

func FuzzSendRing(f *testing.F) {
	for _, wr := range []qp.SendWR{
		{Opcode: qp.Send, Inline: []byte("inline")},
		{Opcode: qp.WriteImm, SGEs: []qp.SGE{{Len: 700, LKey: fuzzedKey}}, Remote: qp.Remote{Addr: 8, RKey: fuzzedKey}},
		{Opcode: qp.Read, SGEs: []qp.SGE{{Len: 700, LKey: fuzzedKey}}, Remote: qp.Remote{Addr: 8, RKey: fuzzedKey}},
		{Opcode: qp.FetchAdd, SGEs: []qp.SGE{{Len: 8, LKey: fuzzedKey}}, Remote: qp.Remote{Addr: 8, RKey: fuzzedKey}},
		{Opcode: qp.BindWindow, Binding: qp.Binding{RKey: fuzzedKey + 0x101, Region: qp.SGE{Len: 8, LKey: fuzzedKey}}},
	} {
		for i, kind := range fuzzedTypes {
			var w mlx5.SendWQE
			if wr.Encode(&w, fuzzedQPN, kind, roomy) == nil {
				f.Add(uint8(i), w.Append(nil, kind.Layout()), uint16(w.Blocks()+1))
			}
		}
	}
	f.Add(uint8(0), []byte{}, uint16(0x8000))
	f.Fuzz(func(t *testing.T, kind uint8, wqes []byte, blocks uint16) {
		// The null key would let a WQE send a gigabyte, correctly but slowly.
		if bytes.Contains(wqes, []byte{0, 0, 7, 0}) {
			return
		}
		besideABystander(t, fuzzedTypes[int(kind)%len(fuzzedTypes)], func(_ *rxe.Fabric, e *end) {
			e.PostRaw(wqes, blocks)
		})
	})
}

// FuzzPeer plays a peer that sends any packets with a good ICRC, while the QP has
// requests of its own in flight.
func FuzzPeer(f *testing.F) {
	separator := []byte("next")
	packet := func(op roce.Opcode, psn roce.PSN, payload int) []byte {
		p := roce.Transport{
			BTH:  roce.BTH{Opcode: op, PSN: psn},
			RETH: roce.RETH{RKey: fuzzedKey, Len: 300}, AtomicETH: roce.AtomicETH{RKey: fuzzedKey},
			DETH: roce.DETH{QKey: rxe.DefaultQKey},
		}
		return append(p.AppendHeaders(nil, payload), make([]byte, payload+roce.ICRCLen)...)
	}
	for i, kind := range fuzzedTypes {
		for op := range roce.SendOnlyInvalidate {
			first, second := kind.Service().Opcode(op), kind.Service().Opcode(op+1)
			if first.Valid() && second.Valid() {
				f.Add(uint8(i), bytes.Join([][]byte{
					packet(first, 0, 256), packet(first, 0, 0), packet(second, 1, 44),
				}, separator))
			}
		}
	}
	f.Fuzz(func(t *testing.T, n uint8, packets []byte) {
		kind := fuzzedTypes[int(n)%len(fuzzedTypes)]
		besideABystander(t, kind, func(fabric *rxe.Fabric, e *end) {
			h, gid := host.Of(fabric), e.Device().GID()
			if kind == qp.RC {
				// The QP's own packets are lost, so that only the fuzzer answers.
				must(fabric.AddFault(rxe.Fault{Kind: rxe.FaultDrop, Count: 4}))
				e.send(qp.SendWR{Opcode: qp.Read, SGEs: e.sges(0, 300), Remote: e.mr.Remote(0)})
				e.send(qp.SendWR{Opcode: qp.Send, SGEs: e.sges(0, 300)})
				e.send(qp.SendWR{Opcode: qp.FetchAdd, SGEs: e.sges(0, 8), Remote: e.mr.Remote(0)})
				e.expectNothing()
			}
			for raw := range bytes.SplitSeq(packets, separator) {
				p := roce.Packet{Route: roce.Route{Src: gid, Dst: gid}}
				if p.Transport.Decode(raw) != nil || len(raw) > 8192 {
					continue
				}
				p.DestQP, p.PKey = e.Number(), roce.DefaultPKey
				h.Lock()
				h.Send(&h.Devices()[0].Port, &p)
				if p.AckReq {
					h.RunPending() // otherwise it arrives in one batch with the next
				}
				h.Unlock()
			}
		})
	})
}

package transport

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// A wire packet is what these tests say of one: its operation, how far its PSN is past
// the first, and its syndrome or its length.
type wire struct {
	op       roce.Operation
	psn      int
	syndrome roce.Syndrome
	size     int // of the payload, or that a READ asks for
}

func (w wire) String() string { return fmt.Sprintf("%v %d %v %d", w.op, w.psn, w.syndrome, w.size) }

func ack(psn int) wire { return wire{roce.Ack, psn, roce.AckNoCredits, 0} }

func nak(psn int, why roce.Syndrome) wire { return wire{roce.Ack, psn, why, 0} }

func data(op roce.Operation, psn, size int) wire { return wire{op: op, psn: psn, size: size} }

func (q *testQP) packetOf(w wire) *roce.Packet {
	p := &roce.Packet{Route: roce.Route{Src: q.Attr.Address.GID, Dst: q.host.gid}}
	p.BTH = roce.BTH{
		Opcode: q.Type.Service().Opcode(w.op), PKey: roce.DefaultPKey, DestQP: q.Number, PSN: firstPSN.Add(w.psn),
	}
	p.AETH.Syndrome, p.RETH = w.syndrome, roce.RETH{RKey: q.host.key, Len: uint32(w.size)}
	p.AtomicETH = roce.AtomicETH{RKey: q.host.key, SwapAdd: 1}
	if w.op.HasPayload() {
		p.Payload = make([]byte, w.size)
	}
	return p
}

// exchange hands q some packets, and returns what it sends next.
func (q *testQP) exchange(in ...wire) (out []wire) {
	for _, w := range in {
		q.host.receive(q.packetOf(w))
	}
	for _, p := range q.host.transmit() {
		w := data(p.Opcode.Operation(), p.PSN.Sub(firstPSN), len(p.Payload))
		switch w.op {
		case roce.Ack:
			w.syndrome = p.AETH.Syndrome
		case roce.ReadRequest:
			w.size = int(p.RETH.Len)
		}
		out = append(out, w)
	}
	return out
}

type step struct{ in, out []wire }

func TestResponder(t *testing.T) {
	rnr := roce.NakRNR(12)
	for name, c := range map[string]struct {
		recvs []int // their sizes
		steps []step
		cqes  []cq.Status
	}{
		"one ACK covers a burst": {[]int{4096}, []step{{
			[]wire{data(roce.SendFirst, 0, testMTU), data(roce.SendMiddle, 1, testMTU), data(roce.SendLast, 2, 1)},
			[]wire{ack(2)},
		}}, []cq.Status{cq.Success}},
		"a gap draws one NAK": {nil, []step{
			{[]wire{data(roce.WriteOnly, 1, 8)}, []wire{nak(0, roce.NakSequence)}},
			{[]wire{data(roce.WriteOnly, 2, 8)}, nil},
			{[]wire{data(roce.WriteOnly, 0, 8)}, []wire{ack(0)}},
		}, nil},
		"a duplicate SEND takes no receive": {[]int{8, 8}, []step{
			{[]wire{data(roce.SendOnly, 0, 8)}, []wire{ack(0)}},
			{[]wire{data(roce.SendOnly, 0, 8)}, []wire{ack(0)}},
		}, []cq.Status{cq.Success}},
		"no receive": {nil, []step{{[]wire{data(roce.SendOnly, 0, 8)}, []wire{nak(0, rnr)}}}, nil},
		"a receive that is too small": {[]int{4, 8}, []step{
			{[]wire{data(roce.SendOnly, 0, 8)}, []wire{nak(0, roce.NakInvalidRequest)}},
		}, []cq.Status{cq.LocalLengthError, cq.Flushed}},
		"a middle with no first": {nil, []step{
			{[]wire{data(roce.WriteMiddle, 0, testMTU)}, []wire{nak(0, roce.NakInvalidRequest)}},
		}, nil},
		"an ACK waits for the READ before it": {nil, []step{{
			[]wire{data(roce.ReadRequest, 0, testMTU+1), data(roce.WriteOnly, 2, 8)},
			[]wire{data(roce.ReadResponseFirst, 0, testMTU), data(roce.ReadResponseLast, 1, 1), ack(2)},
		}}, nil},
		"a READ is answered again from the middle": {nil, []step{
			{[]wire{data(roce.ReadRequest, 0, 2*testMTU)},
				[]wire{data(roce.ReadResponseFirst, 0, testMTU), data(roce.ReadResponseLast, 1, testMTU)}},
			{[]wire{data(roce.ReadRequest, 1, testMTU)}, []wire{data(roce.ReadResponseOnly, 1, testMTU)}},
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			q := newTestHost(t, 1, 0).newQP(qp.RC, 0, gidOf(2))
			for _, size := range c.recvs {
				q.postRecv(size)
			}
			for i, s := range c.steps {
				assert.Equal(t, s.out, q.exchange(s.in...), "step %d", i)
			}
			assert.Equal(t, c.cqes, q.host.completions())
		})
	}
}

func TestABadRKeyFailsTheReceiveThatItTook(t *testing.T) {
	for op, status := range map[roce.Operation]cq.Status{
		roce.WriteOnlyImm: cq.LocalAccessError, roce.SendOnlyInvalidate: cq.WindowBindError,
	} {
		q := newTestHost(t, 1, 0).newQP(qp.RC, 0, gidOf(2))
		q.postRecv(8)
		q.postRecv(8)
		p := q.packetOf(data(op, 0, 8))
		p.RETH.RKey++
		q.host.receive(p)
		assert.Equal(t, []wire{nak(0, roce.NakRemoteAccess)}, q.exchange(), op)
		assert.Equal(t, []cq.Status{status, cq.Flushed}, q.host.completions(), op)
	}
}

func TestADuplicateAtomicIsNotExecuted(t *testing.T) {
	q := newTestHost(t, 1, 0).newQP(qp.RC, 0, gidOf(2))
	for range 2 {
		q.host.receive(q.packetOf(data(roce.FetchAdd, 0, 0)))
		answers := q.host.transmit()
		require.Len(t, answers, 1)
		assert.Zero(t, answers[0].Original)
	}
	assert.Equal(t, uint64(1), binary.NativeEndian.Uint64(q.host.memory))
}

func TestRequester(t *testing.T) {
	type request struct {
		op   mlx5.Opcode
		size int
	}
	write3 := []wire{data(roce.WriteFirst, 0, testMTU), data(roce.WriteMiddle, 1, testMTU), data(roce.WriteLast, 2, 1)}
	for name, c := range map[string]struct {
		requests []request
		steps    []step // one with nothing in waits for a timer, unless it is the first
		cqes     []cq.Status
	}{
		"an ACK covers all before it": {[]request{{mlx5.OpSend, 8}, {mlx5.OpWrite, 8}}, []step{
			{nil, []wire{data(roce.SendOnly, 0, 8), data(roce.WriteOnly, 1, 8)}},
			{[]wire{ack(1)}, nil},
		}, []cq.Status{cq.Success, cq.Success}},
		"a NAK sends it back once": {[]request{{mlx5.OpWrite, 2*testMTU + 1}}, []step{
			{nil, write3},
			{[]wire{nak(1, roce.NakSequence)}, write3[1:]},
			{[]wire{nak(1, roce.NakSequence)}, nil},
			{[]wire{ack(2)}, nil},
		}, []cq.Status{cq.Success}},
		"silence sends it back": {[]request{{mlx5.OpWrite, 2*testMTU + 1}}, []step{
			{nil, write3}, {[]wire{ack(0)}, nil}, {[]wire{ack(-1)}, nil}, {nil, write3[1:]},
		}, nil},
		"after an RNR NAK it tries one packet": {[]request{{mlx5.OpSend, 2 * testMTU}}, []step{
			{nil, []wire{data(roce.SendFirst, 0, testMTU), data(roce.SendLast, 1, testMTU)}},
			{[]wire{nak(0, roce.NakRNR(1))}, nil},
			{nil, []wire{data(roce.SendFirst, 0, testMTU)}},
			{[]wire{ack(0)}, []wire{data(roce.SendLast, 1, testMTU)}},
		}, nil},
		"an ACK past a READ means that its response is lost": {[]request{{mlx5.OpRead, 2 * testMTU}, {mlx5.OpWrite, 8}},
			[]step{
				{nil, []wire{data(roce.ReadRequest, 0, 2*testMTU), data(roce.WriteOnly, 2, 8)}},
				{[]wire{data(roce.ReadResponseFirst, 0, testMTU), ack(2)},
					[]wire{data(roce.ReadRequest, 1, testMTU), data(roce.WriteOnly, 2, 8)}},
				{[]wire{data(roce.ReadResponseOnly, 1, testMTU), ack(2)}, nil},
			}, []cq.Status{cq.Success, cq.Success}},
		"a fatal NAK blames one request": {[]request{{mlx5.OpWrite, 8}, {mlx5.OpWrite, 8}, {mlx5.OpWrite, 8}}, []step{
			{nil, []wire{data(roce.WriteOnly, 0, 8), data(roce.WriteOnly, 1, 8), data(roce.WriteOnly, 2, 8)}},
			{[]wire{nak(1, roce.NakRemoteAccess)}, nil},
		}, []cq.Status{cq.Success, cq.RemoteAccessError, cq.Flushed}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newTestHost(t, 1, 0)
			q := h.newQP(qp.RC, 0, gidOf(2))
			for _, r := range c.requests {
				q.post(h.request(r.op, r.size))
			}
			for i, s := range c.steps {
				if i > 0 && s.in == nil {
					h.nextTimer()
				}
				assert.Equal(t, s.out, q.exchange(s.in...), "step %d", i)
			}
			assert.Equal(t, c.cqes, h.completions())
		})
	}
}

func TestMaskedAtomics(t *testing.T) {
	const before = 0x1122334455667788
	for name, c := range map[string]struct {
		op                                 mlx5.Opcode
		size                               int
		swapAdd, mask, compare, comparison uint64
		after                              uint64 // of the word
	}{
		"swap some bits": {mlx5.OpMaskedCompareSwap, 8, 0xaaaa, 0xff00, 0, 0, 0x112233445566aa88},
		"compared bits match": {
			mlx5.OpMaskedCompareSwap, 8, 0, 0xff, 0x1100000000000000, 0xff << 56, 0x1122334455667700,
		},
		"compared bits differ":     {mlx5.OpMaskedCompareSwap, 8, 0, 0xff, 0, 0xff << 56, before},
		"no carry leaves a field":  {mlx5.OpMaskedFetchAdd, 8, 0x80, 0x80, 0, 0, 0x1122334455667708},
		"with every boundary, XOR": {mlx5.OpMaskedFetchAdd, 8, 0xffff, 1<<64 - 1, 0, 0, before ^ 0xffff},
		"four bytes wrap":          {mlx5.OpMaskedFetchAdd, 4, 0xb0000000, 0, 0, 0, 0x05667788},
		"four bytes swap":          {mlx5.OpMaskedCompareSwap, 4, 7, 1<<32 - 1, 0x55667788, 1<<32 - 1, 7},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newTestHost(t, 1, 0), newTestHost(t, 2, 0)
			q := a.newQP(qp.RC, 0, b.gid)
			b.newQP(qp.RC, 0, a.gid)
			word := b.memory[c.size:][:c.size]
			storeWord(word, before)
			w := a.request(c.op, c.size)
			w.OpMod, w.RemoteAddr = mlx5.OpModAtomic4+uint8(c.size/8), uint64(c.size)
			w.SwapAdd, w.SwapAddMask, w.Compare, w.CompareMask = c.swapAdd, c.mask, c.compare, c.comparison
			q.post(w)
			b.receive(a.transmit()[0])
			a.receive(b.transmit()[0])

			require.Equal(t, []cq.Status{cq.Success}, a.completions())
			assert.Equal(t, c.after, loadWord(word))
			assert.Zero(t, b.memory[2*c.size], "the next word")
			if c.size == 4 {
				assert.Equal(t, []byte{0x55, 0x66, 0x77, 0x88, 0}, a.memory[:5])
			} else {
				assert.Equal(t, uint64(before), binary.NativeEndian.Uint64(a.memory))
			}
		})
	}
}

func TestAFailedQPFlushesLateReceivesAndThenRests(t *testing.T) {
	h := newTestHost(t, 1, 0)
	var q *testQP
	for range 100 {
		q = h.newQP(qp.RC, 0, gidOf(2))
		q.Fail(errMovedToError.Because("for the test"))
	}
	timers := 0
	for ; h.Timers.Now().Seconds() < 10; timers++ {
		h.nextTimer()
	}
	assert.Less(t, timers, 100, "the QPs are not polled together")
	q.postRecv(8)
	h.nextTimer()
	assert.Equal(t, []cq.Status{cq.Flushed}, h.completions())
}

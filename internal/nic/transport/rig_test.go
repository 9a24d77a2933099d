package transport

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

const (
	testMTU   = 1024
	testPD    = 1
	ringDepth = 64
	// firstPSN is just short of the wrap.
	firstPSN roce.PSN = 1<<24 - 2
)

// testHost is an engine with one port, one region and one CQ, and nothing around it.
type testHost struct {
	*Engine
	t    *testing.T
	port Port
	gid  roce.GID
	heap mem.Heap
	qps  map[roce.QPN]*testQP

	memory []byte
	key    uint32 // of memory, which requests see at address 0
	cq     *ring.CQ
	polled *cq.Ring
}

func gidOf(n int) roce.GID { return roce.GIDFromAddr(netip.AddrFrom4([4]byte{192, 0, 2, byte(n)})) }

// newTestHost returns host n. With a window, all other hosts are outside its fabric.
func newTestHost(t *testing.T, n, window int) *testHost {
	h := &testHost{
		t: t, gid: gidOf(n), qps: map[roce.QPN]*testQP{}, memory: make([]byte, 4<<20), polled: cq.NewRing(1023),
	}
	h.Engine = NewEngine(h)
	h.Window = window
	h.port = Port{GIDs: h, MTU: roce.MTU1024, PKeys: []roce.PKey{roce.DefaultPKey}, Keys: mkey.NewTable(&h.Timers)}
	region, err := h.port.Keys.Add(mkey.Region, mkey.Mapping{
		PD: testPD, Space: &h.heap, Addr: h.heap.Map(h.memory), Len: uint64(len(h.memory)),
		Access: qp.LocalWrite | qp.RemoteAccess,
	}, 0)
	require.NoError(t, err)
	h.key = region.Value
	cqes, record := h.polled.Memory()
	m := ring.Memory{Space: &h.heap, Buffer: h.heap.Map(cqes), Record: h.heap.Map(record), Shape: h.polled.Shape()}
	h.cq, err = ring.NewCQ(m, new(dma.Origin), h.Writer, &h.Timers, nil)
	require.NoError(t, err)
	return h
}

func (h *testHost) Source(uint8, roce.GID) (roce.GID, *diag.Failure) { return h.gid, nil }
func (h *testHost) Has(gid roce.GID) bool                            { return gid == h.gid }
func (h *testHost) IsOutside(roce.GID) bool                          { return h.Window > 0 }
func (h *testHost) IsAnswering(Path, roce.QPN) bool                  { return false }

// transmit returns the packets of one round.
func (h *testHost) transmit() (packets []*roce.Packet) {
	h.Transmit()
	for _, raw := range h.Out.Packets() {
		p := new(roce.Packet)
		require.NoError(h.t, p.Decode(bytes.Clone(raw)))
		packets = append(packets, p)
	}
	h.Out.Taken(len(packets))
	h.Commit()
	return packets
}

func (h *testHost) receive(p *roce.Packet) {
	q := h.qps[p.DestQP]
	switch {
	case p.Opcode == roce.CNP:
		q.HandleCNP(p)
	case p.Opcode.Service() == roce.DC && !p.Opcode.Operation().IsResponse():
		h.qps[p.DC.Target].Receive(p, nil)
	default:
		q.Receive(p, nil)
	}
	h.Commit()
}

// nextTimer lets time pass until one fires.
func (h *testHost) nextTimer() {
	due, ok := h.Timers.Next()
	require.True(h.t, ok, "no timer runs")
	h.Timers.Advance(due)
	h.Timers.Fire()
	h.Commit()
}

// completions returns the statuses of the CQEs that have arrived.
func (h *testHost) completions() (statuses []cq.Status) {
	for e := new(mlx5.CQE); h.polled.Next(e); {
		statuses = append(statuses, cq.FromCQE(e).Status)
	}
	return statuses
}

// testQP is a QP and the driver's side of its queues.
type testQP struct {
	*QP
	host         *testHost
	sends, recvs []byte
	record       *mlx5.DoorbellRecord
}

// newQP returns a QP of process pid that is ready, and connected to the QP of the same number at peer.
func (h *testHost) newQP(t qp.Type, pid int, peer roce.GID, tune ...func(*qp.Attr)) *testQP {
	q := &testQP{
		host: h, record: new(mlx5.DoorbellRecord),
		sends: make([]byte, ringDepth*mlx5.BlockSize), recvs: make([]byte, ringDepth*mlx5.SegmentSize),
	}
	record := h.heap.Map(q.record[:])
	at := func(buffer []byte, stride int) ring.Memory {
		return ring.Memory{
			Space: &h.heap, Buffer: h.heap.Map(buffer), Record: record, Shape: mlx5.NewRing(ringDepth, stride),
		}
	}
	number := roce.QPN(0x100 + len(h.qps))
	q.QP = h.NewQP(&h.port, pid, Config{
		Number: number, Type: t, PD: testPD, SendCQ: h.cq, Polled: true, OnEvent: func(diag.Async) {},
		SendQueue: ring.NewSendQueue(at(q.sends, mlx5.BlockSize), &h.DMA),
		Receiver: &Receiver{
			Queue: ring.NewRecvQueue(at(q.recvs, mlx5.SegmentSize), &h.DMA, false), PD: testPD, CQ: h.cq,
		},
	})
	h.qps[number] = q
	attr := qp.Attr{
		Access: qp.RemoteAccess, Address: qp.Address{GID: peer}, DestQP: number, PathMTU: roce.MTU1024,
		SendPSN: firstPSN, RecvPSN: firstPSN, Timeout: 14, RetryCount: 7,
		RNRRetry: qp.InfiniteRNRRetry, MinRNRTimer: 12,
		InitiatorDepth: MaxDepth, ResponderDepth: MaxDepth,
	}
	for _, change := range tune {
		change(&attr)
	}
	for _, state := range []qp.State{qp.RTR, qp.RTS} {
		attr.State = state
		q.Apply(&attr, qp.AttrAddress)
	}
	return q
}

// request returns a signalled WQE for the first size bytes of both hosts' memory.
func (h *testHost) request(op mlx5.Opcode, size int) mlx5.SendWQE {
	return mlx5.SendWQE{
		Ctrl: mlx5.Ctrl{Opcode: op, Flags: mlx5.CtrlSignaled}, RKey: h.key,
		Data: []mlx5.Data{{Len: uint32(size), LKey: h.key}},
	}
}

func (q *testQP) post(w mlx5.SendWQE) {
	w.Index, w.QPN = q.record.SendBlocks(), uint32(q.Number)
	raw := w.Append(nil, q.Type.Layout())
	n := copy(q.sends[int(w.Index)%ringDepth*mlx5.BlockSize:], raw)
	copy(q.sends, raw[n:])
	q.record.SetSendBlocks(w.Index + uint16(w.Blocks()))
	q.ReadDoorbellRecord()
}

func (q *testQP) postRecv(size int) {
	n := q.record.Recvs()
	entry := q.recvs[int(n)%ringDepth*mlx5.SegmentSize:][:mlx5.SegmentSize]
	mlx5.PutRecv(entry, []mlx5.Data{{Len: uint32(size), LKey: q.host.key}})
	q.record.SetRecvs(n + 1)
}

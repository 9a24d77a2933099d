// Package sim is the seeded simulation of the transports: random work on a virtual
// clock, over a link that drops, duplicates, reorders, corrupts and delays, checked
// against a model of what each request must do. Meanwhile ports flap, doorbell records
// tear, and other QPs fail or are destroyed in mid-flight.
//
// RXED_SIM_SEEDS is how many seeds to run, and RXED_SIM_SEED the first.
package sim

import (
	"fmt"
	"hash"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

func setting(name string, otherwise uint64) uint64 {
	if n, err := strconv.ParseUint(os.Getenv(name), 10, 64); err == nil {
		return n
	}
	return otherwise
}

func TestSimulation(t *testing.T) {
	first, seeds := setting("RXED_SIM_SEED", 1), setting("RXED_SIM_SEEDS", 400)
	if testing.Short() {
		seeds = min(seeds, 25)
	}
	totals := map[string]uint64{}
	for seed := first; seed < first+seeds; seed++ {
		for name, n := range simulate(t, seed, nil) {
			totals[name] += n
		}
	}
	t.Logf("%d seeds, %d packets", seeds, totals["port_xmit_packets"])
	if seeds < 25 {
		return
	}
	for _, name := range []string{
		"duplicate_request", "packet_seq_err", "implied_nak_seq_err", "rnr_nak_retry_err", "roce_adp_retrans",
		"rx_icrc_encapsulated", "rx_atomic_requests", "multicast_rcv_packets", "port_xmit_discards",
		"req_cqe_error", "rx_dct_connect", "rp_cnp_handled", "req_remote_access_errors", tornReadings,
	} {
		assert.NotZero(t, totals[name], "no seed ever met %s", name)
	}
}

// world is one run.
type world struct {
	*rand.Rand
	t      *testing.T
	seed   uint64
	fabric *rxe.Fabric
	mtu    roce.MTU
	lossy  bool
	flaps  int // how many more times a port may go down

	nodes []*node
	flows []flow
}

// A flow is the traffic of one QP's send queue.
type flow interface {
	// post posts one more random request if there is room, or with last, whatever
	// makes the earlier ones complete.
	post(last bool)
	finished() bool
	// verify checks the end state.
	verify()
}

func (w *world) expect(ok bool, format string, args ...any) {
	if !ok {
		w.t.Helper()
		require.FailNow(w.t, fmt.Sprintf(format, args...),
			"at %v; replay with RXED_SIM_SEED=%d RXED_SIM_SEEDS=1", w.fabric.Now(), w.seed)
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	w.expect(err == nil, "%v", err)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) bytes(n int) []byte {
	b, x := make([]byte, n), w.Uint32()
	for i := range b {
		x = x*1664525 + 1013904223
		b[i] = byte(x >> 24)
	}
	return b
}

// length favours the edges of packets.
func (w *world) length(most int) int {
	if w.oneIn(2) {
		return w.IntN(min(1<<w.IntN(16), most) + 1)
	}
	return min(max(w.IntN(6)*w.mtu.Bytes()+w.IntN(3)-1, 0), most)
}

func (w *world) faults() (faults []rxe.Fault) {
	for _, spec := range []string{"drop", "duplicate", "reorder", "corrupt", "delay,time=3ms", "ecn"} {
		if w.lossy && !w.oneIn(3) {
			faults = append(faults, must(rxe.ParseFault(fmt.Sprintf("%s,rate=%.3f", spec, 0.001+w.Float64()*0.06))))
		}
	}
	return faults
}

// simulate runs one seed, and returns the sum of the devices' counters. If sum is
// not nil, it takes all that the run does.
func simulate(t *testing.T, seed uint64, sum hash.Hash) map[string]uint64 {
	t.Helper()
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, seed: seed}
	w.mtu, w.lossy = roce.MTU256+roce.MTU(w.IntN(1+w.IntN(5))), !w.oneIn(5)
	if w.lossy && w.oneIn(2) {
		w.flaps = 2
	}
	w.fabric = must(rxe.Open(rxe.Config{Devices: 2, MTU: w.mtu, VirtualClock: true, Seed: seed, Faults: w.faults()}))
	defer w.fabric.Close()
	if sum != nil {
		record(w.fabric, sum)
	}
	host.WrapMemory(w.fabric, func(heap mem.Space) mem.Space {
		m := newMemory(heap, seed)
		w.nodes = append(w.nodes, &node{memory: m})
		return m
	})
	for i, d := range w.fabric.Devices() {
		w.nodes[i] = newNode(w, d, w.nodes[i].memory)
	}
	for range 1 + w.IntN(3) {
		w.connect([]qp.Type{qp.RC, qp.RC, qp.RC, qp.XRCSend, qp.UC, qp.UD, qp.DCI, qp.DCI}[w.IntN(8)])
	}
	if w.oneIn(3) {
		w.connectThroughKeys(w.nodes[0], w.nodes[w.IntN(2)])
	}

	for range 40 + w.IntN(160) {
		n := w.nodes[w.IntN(len(w.nodes))]
		switch w.IntN(8) {
		case 0:
			n.poll()
		case 1:
			n.refill(false)
		case 2:
			w.sleep(time.Duration(w.IntN(1 << w.IntN(23))))
		case 3:
			w.disturb(n)
		default:
			w.flows[w.IntN(len(w.flows))].post(false)
		}
	}
	w.finish()
	w.proveAlive()

	totals := map[string]uint64{}
	for _, n := range w.nodes {
		for name, count := range n.device.Counters() {
			totals[name] += count
		}
		totals[tornReadings] += n.memory.torn
	}
	return totals
}

func (w *world) sleep(d time.Duration) { w.check(w.fabric.Sleep(w.t.Context(), d)) }

func (w *world) finish() {
	for finished := false; !finished; {
		w.expect(w.fabric.Now() < time.Minute, "the work never ends")
		w.sleep(time.Millisecond)
		finished = true
		for _, n := range w.nodes {
			n.poll()
			n.refill(true)
		}
		for _, f := range w.flows {
			f.post(true)
			finished = finished && f.finished()
		}
	}
	w.sleep(time.Second) // for stragglers, which must change nothing
	for _, n := range w.nodes {
		n.poll()
	}
	for _, f := range w.flows {
		f.verify()
	}
}

func (w *world) connect(kind qp.Type) {
	a, b := w.nodes[0], w.nodes[w.IntN(2)]
	switch kind {
	case qp.RC, qp.XRCSend:
		w.connectReliably(kind, a, b)
	case qp.DCI:
		w.connectDynamically(w.nodes[w.IntN(2)], b)
	default:
		w.connectUnreliably(kind, a, b)
	}
}

// bringUp connects two QPs with random attributes, often just short of the PSNs' wrap.
func (w *world) bringUp(a, b *rxe.QP) {
	qps := [2]*rxe.QP{a, b}
	var psns [2]roce.PSN
	var depths [2]uint8
	for i := range qps {
		psns[i], depths[i] = roce.PSN(0).Add(-w.IntN(1<<w.IntN(25))), uint8(1+w.IntN(1<<w.IntN(5)))
	}
	for i, q := range qps {
		attr := q.Device().DefaultAttr(qps[1-i].Device().GID(), qps[1-i].Number())
		attr.SendPSN, attr.RecvPSN = psns[i], psns[1-i]
		attr.InitiatorDepth, attr.ResponderDepth = depths[i], depths[1-i]
		attr.Timeout, attr.MinRNRTimer = 17, roce.RNRTimer(8+w.IntN(8))
		w.check(q.BringUp(attr))
	}
}

func (w *world) succeeded(c *cq.Completion) {
	w.expect(c.Status == cq.Success, "QP %v: %v", c.QPN, c.Err)
}

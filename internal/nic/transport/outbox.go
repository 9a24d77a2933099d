package transport

import (
	"sort"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/roce"
)

// One round's packets should stay in the processor's cache on their way to the
// receiver, and one QP's turn should not hold up the others for long.
const (
	outboxBytes   = 512 << 10
	outboxPackets = 1024
	burstBytes    = outboxBytes / 2
	burstPackets  = outboxPackets / 4
)

// The Outbox holds the packets that wait for the link. A QP adds a burst of them in
// three steps. It drafts each: headers, and a hole for the payload. One batch of reads
// then fills all the holes. Last, the burst is sealed: counted, and put in line for
// the link. Each packet's invariant CRC (ICRC) is left blank, for the fabric to fill in.
type Outbox struct {
	dma *dma.Engine

	packets     [][]byte // sealed
	taken       int      // how many of them the link has taken
	outsideAcks int      // how many of them are ACKs or NAKs for other hosts
	buf         []byte
	// The previous buffer. The loopback link does not copy, so its next Recv returns slices of it.
	previous []byte

	burst      []draft
	burstAt    int // in buf
	burstLimit int // in bytes, for the present turn
	abandoned  int // bytes that this round has drafted and will never send
}

// draft is a packet whose payload has yet to be read.
type draft struct {
	bytes     []byte
	psn       roce.PSN
	multicast bool
	before    Mark
}

// A Mark is how far a burst had come at some moment.
type Mark struct{ drafts, bytes, reads int32 }

// Mark returns a point to which Rollback can return, until the burst is sealed.
func (o *Outbox) Mark() Mark {
	return Mark{int32(len(o.burst)), int32(len(o.buf)), int32(o.dma.Reads())}
}

// Rollback drops every packet drafted since m, with its bytes and its queued reads.
func (o *Outbox) Rollback(m Mark) {
	o.abandoned += len(o.buf) - int(m.bytes)
	o.burst, o.buf = o.burst[:m.drafts], o.buf[:m.bytes]
	o.dma.DropReads(int(m.reads))
}

// Packets returns those that the link has not taken.
func (o *Outbox) Packets() [][]byte { return o.packets[o.taken:] }

// HasOnlyOutsideAcks reports whether all that waits is acknowledgements for other hosts.
func (o *Outbox) HasOnlyOutsideAcks() bool {
	return o.outsideAcks > 0 && o.outsideAcks == len(o.packets)
}

// Taken forgets the first n of Packets. The link is read between any two calls.
func (o *Outbox) Taken(n int) {
	o.taken, o.outsideAcks = o.taken+n, 0
	if o.taken == len(o.packets) {
		o.packets, o.taken, o.burstAt = o.packets[:0], 0, 0
		o.buf, o.previous = o.previous[:0], o.buf
		o.growOnce()
	}
}

// growOnce gives the empty buffer room for the largest round, as soon as there is bulk
// traffic. Otherwise the two would grow with each new record, which looks like a leak.
func (o *Outbox) growOnce() {
	const (
		bulk    = burstBytes / 4
		largest = outboxBytes + 2*burstBytes + bulk // a last turn has replies and requests
	)
	if cap(o.previous) >= bulk && cap(o.buf) < largest {
		o.buf = make([]byte, 0, largest)
	}
}

func (o *Outbox) startRound() { o.abandoned = 0 }

// full ends a round. Abandoned bytes count, so that a round is short even if it sends nothing.
func (o *Outbox) full() bool {
	return len(o.buf)+o.abandoned >= outboxBytes || len(o.packets) >= outboxPackets
}

func (o *Outbox) burstFull() bool {
	return len(o.buf)-o.burstAt >= o.burstLimit || len(o.burst) >= burstPackets
}

// draft adds p to the burst, and returns the hole for its n bytes of payload.
func (o *Outbox) draft(p *roce.Packet, n int) (payload []byte) {
	drafts, start := len(o.burst), len(o.buf)
	o.buf, payload = p.Layout(o.buf, n)
	o.burst = append(o.burst, draft{})
	d := &o.burst[drafts] // filled in place, which is quicker than a copy
	d.bytes, d.psn, d.multicast = o.buf[start:], p.PSN, p.Dst.IsMulticast()
	d.before.drafts, d.before.bytes, d.before.reads = int32(drafts), int32(start), int32(o.dma.Reads())
	return payload
}

// fill reads the burst's payloads. If one cannot be read, it rolls back to just
// before that packet, and returns it.
func (o *Outbox) fill() (failed draft, why *diag.Failure) {
	made, err := o.dma.Fill()
	if err == nil {
		return draft{}, nil
	}
	after := sort.Search(len(o.burst), func(i int) bool { return int(o.burst[i].before.reads) > made })
	failed = o.burst[after-1]
	o.Rollback(failed.before)
	return failed, dma.FailureOf(err)
}

// seal ends a burst that port sends for a QP, which from names for traces.
func (e *Engine) seal(port *Port, from diag.Trace) {
	o := &e.Out
	if port.Down && len(o.burst) > 0 {
		port.Counters[diag.XmitDiscards] += uint64(len(o.burst))
		o.Rollback(o.burst[0].before)
	}
	for i := range o.burst {
		d := &o.burst[i]
		o.packets = append(o.packets, d.bytes)
		port.Counters[diag.XmitPackets]++
		port.Counters[diag.XmitBytes] += uint64(len(d.bytes))
		if d.multicast {
			port.Counters[diag.MulticastXmitPackets]++
		} else {
			port.Counters[diag.UnicastXmitPackets]++
		}
		if e.Traces.Active() {
			roce.Seal(d.bytes)
			from.Time, from.Kind, from.Device, from.Data = e.Timers.Now(), diag.TraceSent, port.Name, d.bytes
			e.Traces.Publish(from)
		}
	}
	o.burst, o.burstAt = o.burst[:0], len(o.buf)
}

func (q *QP) seal() { q.engine.seal(q.port, diag.Trace{PID: q.PID(), QPN: q.Number}) }

// Send queues a whole packet that no QP of the engine's made, unless the link is
// far behind: such packets are datagrams, and their senders try again.
func (e *Engine) Send(port *Port, p *roce.Packet) {
	const backlog = 64 * outboxPackets
	if len(e.Out.packets) >= backlog {
		port.Counters[diag.XmitDiscards]++
		return
	}
	copy(e.Out.draft(p, len(p.Payload)), p.Payload)
	e.seal(port, diag.Trace{QPN: p.DETH.SrcQP})
}

package transport

import (
	"sort"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/roce"
)

// One step's packets should stay in the processor's cache on their way to the
// receiver, and one QP's turn should not hold up the others for long.
const (
	outboxBytes   = 512 << 10
	outboxPackets = 1024
	burstBytes    = outboxBytes / 2
	burstPackets  = outboxPackets / 4
)

// Outbox is the packets that wait for the link. They are added in bursts: laid
// out with holes for their payloads, which one batch of reads then fills.
type Outbox struct {
	packets [][]byte // sealed
	taken   int      // by the link
	buf     []byte
	lent    []byte // holds the last packets taken, which the link may yet bring back

	burst     []draft
	burstAt   int // in buf
	reads     mem.Batch
	abandoned int // bytes that this round has laid out and will never send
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

// Mark returns the point to which Rollback can return, until the burst is sealed.
func (o *Outbox) Mark() Mark {
	return Mark{int32(len(o.burst)), int32(len(o.buf)), int32(o.reads.Len())}
}

// Rollback drops every packet drafted since m, with its bytes and its queued reads.
func (o *Outbox) Rollback(m Mark) {
	o.abandoned += len(o.buf) - int(m.bytes)
	o.burst, o.buf = o.burst[:m.drafts], o.buf[:m.bytes]
	o.reads.Truncate(min(int(m.reads), o.reads.Len()))
}

// Packets returns those that the link has not taken.
func (o *Outbox) Packets() [][]byte { return o.packets[o.taken:] }

// Taken forgets the first n of Packets. The link is read between any two calls.
func (o *Outbox) Taken(n int) {
	if o.taken += n; o.taken == len(o.packets) {
		o.packets, o.taken, o.burstAt = o.packets[:0], 0, 0
		o.buf, o.lent = o.lent[:0], o.buf
	}
}

// full ends a round. Abandoned bytes count, so that a round is short even if it sends nothing.
func (o *Outbox) full() bool {
	return len(o.buf)+o.abandoned >= outboxBytes || len(o.packets) >= outboxPackets
}

func (o *Outbox) burstFull() bool {
	return len(o.buf)-o.burstAt >= burstBytes || len(o.burst) >= burstPackets
}

// draft adds p to the burst, and returns the hole for its n bytes of payload.
func (o *Outbox) draft(p *roce.Packet, n int) (payload []byte) {
	before := o.Mark()
	o.buf, payload = p.Layout(o.buf, n)
	o.burst = append(o.burst, draft{o.buf[before.bytes:], p.PSN, p.Dst.IsMulticast(), before})
	return payload
}

// gather reads the burst's payloads. If one cannot be read, it rolls back to just
// before that packet, and returns it.
func (o *Outbox) gather() (failed draft, err error) {
	read, err := o.reads.Read()
	if err != nil {
		after := sort.Search(len(o.burst), func(i int) bool { return int(o.burst[i].before.reads) > read })
		failed = o.burst[after-1]
		o.Rollback(failed.before)
	}
	return failed, err
}

// seal ends a burst that port sends for a QP, which from names for traces.
func (e *Engine) seal(port *Port, from diag.Trace) {
	o := &e.Out
	if port.Down && len(o.burst) > 0 {
		port.Counters[diag.XmitDiscards] += uint64(len(o.burst))
		o.Rollback(o.burst[0].before)
	}
	for _, d := range o.burst {
		roce.Seal(d.bytes)
		o.packets = append(o.packets, d.bytes)
		port.Counters[diag.XmitPackets]++
		port.Counters[diag.XmitBytes] += uint64(len(d.bytes))
		if d.multicast {
			port.Counters[diag.MulticastXmitPackets]++
		} else {
			port.Counters[diag.UnicastXmitPackets]++
		}
		if e.Traces.Active() {
			from.Time, from.Kind, from.Device, from.Data = e.Timers.Now(), diag.TraceSent, port.Name, d.bytes
			e.Traces.Publish(from)
		}
	}
	o.burst, o.burstAt = o.burst[:0], len(o.buf)
}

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

// newPacket starts a packet for q's peer.
func (q *QP) newPacket(op roce.Operation, psn roce.PSN) *roce.Packet {
	p := &q.e.packet
	p.Route, p.BTH = q.route, roce.BTH{Migrated: true}
	p.Opcode, p.PKey = q.Type.Service().Opcode(op), q.port.PKey(q.Attr.PKeyIndex)
	p.DestQP, p.PSN = q.Attr.DestQP, psn
	return p
}

func (q *QP) seal() { q.e.seal(q.port, diag.Trace{PID: q.PID, QPN: q.Number}) }

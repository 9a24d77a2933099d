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

	burst   []draft
	burstAt int // in buf
	reads   mem.Batch
}

// draft is a packet whose payload has yet to be read. It is small enough for Go
// to keep in registers.
type draft struct {
	bytes     []byte
	psn       roce.PSN
	multicast bool
	firstRead uint16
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

func (o *Outbox) full() bool { return len(o.buf) >= outboxBytes || len(o.packets) >= outboxPackets }

func (o *Outbox) burstFull() bool {
	return len(o.buf)-o.burstAt >= burstBytes || len(o.burst) >= burstPackets
}

// draft adds p to the burst, and returns the hole for its n bytes of payload.
func (o *Outbox) draft(p *roce.Packet, n int) (payload []byte) {
	start := len(o.buf)
	o.buf, payload = p.Layout(o.buf, n)
	o.burst = append(o.burst, draft{o.buf[start:], p.PSN, p.Dst.IsMulticast(), uint16(o.reads.Len())})
	return payload
}

// withdraw takes the last draft back. Reads into it may stay: they are harmless.
func (o *Outbox) withdraw() { o.burst = o.burst[:len(o.burst)-1] }

// gather reads the burst's payloads. If one cannot be read, its packet and all
// after it are withdrawn, and gather returns that packet's PSN.
func (o *Outbox) gather() (roce.PSN, error) {
	read, err := o.reads.Read()
	if err == nil || len(o.burst) == 0 {
		return 0, nil
	}
	bad := sort.Search(len(o.burst), func(i int) bool { return int(o.burst[i].firstRead) > read }) - 1
	psn := o.burst[bad].psn
	o.burst = o.burst[:bad]
	return psn, err
}

// seal ends a burst that port sends for a QP, which from names for traces.
func (e *Engine) seal(port *Port, from diag.Trace) {
	o := &e.Out
	for _, d := range o.burst {
		if port.Down {
			port.Counters[diag.XmitDiscards]++
			continue
		}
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

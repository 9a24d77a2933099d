package fault

import (
	"bytes"
	"cmp"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
)

const (
	// reorderWait is how long a packet waits to be overtaken, unless its rule says.
	reorderWait = time.Millisecond
	// maxHeld is the buffer of a wire: delayed packets that do not fit are lost.
	maxHeld = 64 << 20
	// heldOverhead is about what a packet's timer costs.
	heldOverhead = 128
)

var errLost = &diag.Reason{Name: "injected_loss", Routine: true}

// A wire does to the packets that go one way what the rules say.
type wire struct {
	in *Injector
	// through is the packets that have come out, until the link takes them.
	through [][]byte
	// released is told when a timer has added to them.
	released func()

	held      int // bytes
	overtaken map[flow]*heldPacket
}

// A flow is the packets whose order matters: those for one QP.
type flow struct {
	dst roce.GID
	qpn roce.QPN
}

// A heldPacket waits for the next packet of its flow.
type heldPacket struct {
	transit
	timer *timer.Timer
}

// A transit is a packet on its way, and what is still to be done to it.
type transit struct {
	raw        []byte
	duplicates int
	delay      time.Duration
}

// idle reports whether packets may bypass the wire.
func (w *wire) idle() bool {
	return len(w.in.onPackets)+len(w.in.partitions)+len(w.through)+len(w.overtaken) == 0
}

// carry tries every rule on a packet, whatever the others do to it, so that what
// one rule counts and draws does not depend on them. through may point into raw.
func (w *wire) carry(raw []byte) {
	in, p := w.in, &w.in.packet
	if p.Decode(raw) != nil {
		w.through = append(w.through, raw)
		return
	}
	c := crossing{p, in.core.CardAt(p.Src), in.core.CardAt(p.Dst)}
	out := transit{raw: raw}
	var dropper *activeRule
	var lag time.Duration
	for _, r := range in.onPackets {
		if !r.selectsPacket(c) || !in.try(r) {
			continue
		}
		switch r.Kind {
		case Drop:
			dropper = cmp.Or(dropper, r)
		case Duplicate:
			out.duplicates++
		case Reorder:
			lag = cmp.Or(r.Time, reorderWait)
		case Corrupt:
			out.raw = r.damage(raw)
			in.noteLoss(flow{p.Dst, p.DestQP}, r)
		case ECN:
			out.raw = markCongested(out.raw)
		case Delay:
			out.delay += r.Time
		}
	}
	for _, r := range in.partitions {
		// A group's members here are tested one by one, and those elsewhere cannot be.
		if r.separates(c.from, c.to, p.Src, p.Dst) && (!p.Dst.IsMulticast() || !in.core.Isolated()) {
			dropper = cmp.Or(dropper, r)
		}
	}
	if dropper != nil {
		in.noteLoss(flow{p.Dst, p.DestQP}, dropper)
		w.reportLoss(c, dropper)
	} else {
		w.order(flow{p.Dst, p.DestQP}, out, lag)
	}
}

// damage returns a copy of a packet with one bit flipped, which the ICRC covers.
func (r *activeRule) damage(raw []byte) []byte {
	const congestionByte = 4 // of the BTH: switches may change it
	raw = bytes.Clone(raw)
	transport, _ := new(roce.Route).Decode(raw) // it has been decoded before
	at := r.random.IntN(len(transport) - 1)
	if at >= congestionByte {
		at++
	}
	transport[at] ^= 1 << r.random.IntN(8)
	return raw
}

// markCongested returns a copy of a packet as a congested switch would send it on.
func markCongested(raw []byte) []byte {
	var route roce.Route
	transport, _ := route.Decode(raw) // it has been decoded before
	route.SetECN(roce.CongestionExperienced)
	return append(route.Append(nil, len(transport)), transport...)
}

func (w *wire) reportLoss(c crossing, r *activeRule) {
	event := diag.Event{
		Kind: diag.PacketDrop, What: c.Opcode.String(), Outcome: "dropped",
		Failure: errLost.Because("fault rule %d (%v) took PSN %d on its way from %v to QP %v at %v",
			r.id, &r.Rule, c.PSN, c.Src, c.DestQP, c.Dst),
	}
	if d := cmp.Or(c.from, c.to); d != nil {
		event.Device = d.Name
	}
	w.in.core.Publish(event)
}

// order lets a packet overtake the heldPacket of its flow or, if there is none and
// it is to lag, makes it one.
func (w *wire) order(f flow, p transit, lag time.Duration) {
	switch ahead := w.overtaken[f]; {
	case ahead != nil:
		ahead.timer.Stop()
		delete(w.overtaken, f)
		w.forward(p)
		w.forward(w.unhold(ahead.transit))
	case lag == 0:
		w.forward(p)
	case w.hold(&p):
		w.overtaken[f] = &heldPacket{p, w.in.core.Timers.After(lag, func() {
			delete(w.overtaken, f)
			w.forward(w.unhold(p))
			w.released()
		})}
	}
}

func (w *wire) forward(p transit) {
	if p.delay != 0 {
		w.postpone(p)
		return
	}
	for range 1 + p.duplicates {
		w.through = append(w.through, p.raw)
	}
}

func (w *wire) postpone(p transit) {
	if w.hold(&p) {
		w.in.core.Timers.After(p.delay, func() {
			p.delay = 0
			w.forward(w.unhold(p))
			w.released()
		})
	}
}

// hold gives p bytes of its own, if the wire has room for them.
func (w *wire) hold(p *transit) bool {
	if w.held >= maxHeld {
		return false
	}
	w.held += len(p.raw) + heldOverhead
	p.raw = bytes.Clone(p.raw)
	return true
}

func (w *wire) unhold(p transit) transit {
	w.held -= len(p.raw) + heldOverhead
	return p
}

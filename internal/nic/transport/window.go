package transport

import (
	"container/list"
	"time"

	"github.com/rxed/rxed/roce"
)

// RoCE expects switches that pause a sender and never drop. Between two rxeds there are
// only sockets and ordinary queues, and go-back-N pays dearly for each loss and each
// needless timeout. So all the requesters that talk to one host share a window, which
// counts their packets and the responses to their READs alike. It grows while round
// trips stay short, and shrinks when they show a queue building up.

const (
	firstWindow = 32 << 10
	leastWindow = 8 << 10
	// A round trip this much longer than the shortest means that packets are queueing.
	// It is well below the ACK timeouts that programs choose.
	queueingDelay = 8 * time.Millisecond
	// readUnit is the least that one request for part of a READ asks for.
	readUnit = 8 << 10
	// forgetHostAfter is how long what is known of an idle host is kept.
	forgetHostAfter = 10 * time.Second
)

// remoteHost is the state of the way to one GID outside the fabric. Its sizes are in bytes.
type remoteHost struct {
	engine           *Engine
	window, inFlight int
	waiting          list.List // of *Requester, for room in the window

	starting bool          // the window doubles with each round trip, until the first sign of a queue
	shrunkAt time.Duration // packets sent before this say nothing of the present window

	shortestRTT, meanRTT time.Duration
	resendAfter          time.Duration

	keep func() // puts off the moment at which it is forgotten
}

func (e *Engine) remoteHost(gid roce.GID) *remoteHost {
	h := e.hosts[gid]
	if h == nil {
		h = &remoteHost{engine: e, window: min(firstWindow, e.Window), starting: true, resendAfter: firstResendOutside}
		forget := e.Timers.New(func() {
			if h.inFlight > 0 {
				h.keep()
			} else {
				delete(e.hosts, gid)
			}
		})
		h.keep = func() { forget.Reset(forgetHostAfter) }
		e.hosts[gid] = h
	}
	h.keep()
	return h
}

func (h *remoteHost) charge(bytes int) {
	h.inFlight += bytes
	h.engine.inFlightOutside += bytes
}

// AwaitsOutside reports whether another host owes an answer.
func (e *Engine) AwaitsOutside() bool { return e.inFlightOutside > 0 }

// measure takes the round trip of a packet that was sent once, at a time. acked bytes
// were in flight with it.
func (h *remoteHost) measure(sentAt time.Duration, acked int) {
	rtt := max(h.engine.Timers.Now()-sentAt, 1)
	if h.shortestRTT == 0 {
		h.shortestRTT, h.meanRTT = rtt, rtt
	}
	h.shortestRTT = min(h.shortestRTT, rtt)
	h.meanRTT += (rtt - h.meanRTT) / 4
	h.resendAfter = max(firstResendOutside, 2*max(h.meanRTT, rtt)+queueingDelay)

	switch queued := rtt - h.shortestRTT; {
	case queued > queueingDelay:
		h.shrink(sentAt, h.window*3/4)
	case queued > queueingDelay/2: // it is about right
	case h.starting:
		h.window = min(h.window+acked, h.engine.Window)
	default:
		h.window = min(h.window+acked/4, h.engine.Window)
	}
}

// shrink acts on a sign of congestion from a packet sent at a time, once in a round trip.
func (h *remoteHost) shrink(sentAt time.Duration, to int) {
	if sentAt >= h.shrunkAt {
		h.window, h.starting, h.shrunkAt = max(to, leastWindow), false, h.engine.Timers.Now()
	}
}

// wake gives a turn to the first that waits, if there is room.
func (h *remoteHost) wake() {
	if first := h.waiting.Front(); first != nil && h.inFlight < h.window {
		first.Value.(*Requester).qp.schedule()
	}
}

// windowState is a Requester's part in the window of its host.
type windowState struct {
	host    *remoteHost   // while it has packets in flight there, or waits to
	charged int           // its part of host.inFlight
	inLine  *list.Element // in host.waiting

	// probing is set from a timeout until the next acknowledgement. The peer may be gone,
	// so it sends one packet at a time, and holds none of the window.
	probing bool

	// One packet at a time is timed.
	timing     bool
	timedPSN   roce.PSN
	timedAt    time.Duration
	timedBytes int
	lastSentAt time.Duration
}

func (r *Requester) sharesWindow() bool {
	return r.path.Outside && r.qp.engine.Window > 0 && r.qp.Type.Reliable()
}

// packetCost returns how much of a window one PSN takes.
func (r *Requester) packetCost() int {
	const smallest = 1024 // Linux charges a socket about this much for any datagram
	return max(r.qp.mtu()+roce.MaxOverhead, smallest)
}

// window returns how many PSNs may be in flight by the end of this turn.
func (r *Requester) window(out *Outbox) int {
	switch {
	case r.rnrNaks > 0 || r.probing:
		return 1 // the responder would drop all that followed
	case !r.sharesWindow():
		return maxInFlight
	case r.qp.Attr.Timeout == 0:
		return firstWindow / r.packetCost() // it might hold its share for ever, so it has none
	}
	if r.host == nil {
		r.host = r.qp.engine.remoteHost(r.path.Route.Dst)
	}
	h, inFlight := r.host, r.nextPSN.Sub(r.unackedPSN)
	if first := h.waiting.Front(); first != nil && first != r.inLine {
		return inFlight
	}
	// The turn must end at the window, where a packet asks for an ACK.
	room := min(h.window-h.inFlight, out.burstLimit)
	packets := min((room+r.packetCost()-1)/r.packetCost(), burstPackets)
	return min(inFlight+max(packets, 0), maxInFlight)
}

// endTurn brings the host's books up to date after a turn that began at a PSN. full says
// that the turn ended at its window.
func (r *Requester) endTurn(from roce.PSN, full bool) {
	h := r.host
	if h == nil {
		return
	}
	sent, isNew := r.nextPSN != from, r.nextPSN.Sub(r.highestPSN) > 0
	if sent {
		r.lastSentAt = r.now()
	}
	if sent && isNew && !r.timing {
		r.timing, r.timedPSN, r.timedAt = true, r.nextPSN, r.now()
		r.timedBytes = r.nextPSN.Sub(r.unackedPSN) * r.packetCost()
	}
	// One at its own limit waits for its own ACKs.
	needsRoom := full && r.hasWork() && r.rnrNaks == 0 && !r.probing && r.nextPSN.Sub(r.unackedPSN) < maxInFlight
	if sent || !needsRoom {
		r.leaveLine()
	}
	if needsRoom && r.inLine == nil {
		r.inLine = h.waiting.PushBack(r)
	}
}

func (r *Requester) leaveLine() {
	if r.inLine != nil {
		r.host.waiting.Remove(r.inLine)
		r.inLine = nil
	}
}

// settleWindow charges the host for what is in flight now, and lets the next have what is left.
func (r *Requester) settleWindow() {
	h := r.host
	if h == nil {
		return
	}
	charge := r.nextPSN.Sub(r.unackedPSN) * r.packetCost()
	if r.probing {
		charge = 0
	}
	h.charge(charge - r.charged)
	r.charged = charge
	if charge == 0 && r.inLine == nil && !r.timing {
		r.host = nil
	}
	h.wake()
}

// noteAcknowledged follows a move of unackedPSN.
func (r *Requester) noteAcknowledged() {
	r.probing = false
	if r.timing && r.unackedPSN.Sub(r.timedPSN) >= 0 {
		r.timing = false
		r.host.measure(r.timedAt, r.timedBytes)
	}
	r.settleWindow()
}

// noteLoss halves the window, after a NAK for a gap or a timeout.
func (r *Requester) noteLoss(timedOut bool) {
	if h := r.host; h != nil && !r.probing {
		h.shrink(r.lastSentAt, h.window/2)
		if timedOut {
			// Until a round trip has been measured again, it may simply be longer.
			h.resendAfter = max(h.resendAfter, min(2*r.backoff, r.timeout()))
		}
	}
	r.probing = timedOut && r.sharesWindow()
}

// leaveWindow gives back all that the requester holds, as it stops or goes back.
func (r *Requester) leaveWindow() {
	if h := r.host; h != nil {
		r.leaveLine()
		h.charge(-r.charged)
		r.host, r.charged, r.timing = nil, 0, false
		h.wake()
	}
}

// readPart returns the packet of a READ before which its next request ends. Nothing paces
// a response, so across a link a READ is asked for in parts that fit the window. A responder
// answers a repeated request only if it lies within an earlier one, so every part is made
// of whole units, and a repeat is one unit.
func (r *Requester) readPart(w *sendWQE, window int) int {
	if !r.sharesWindow() {
		return w.packets
	}
	unit := max(readUnit/r.qp.mtu(), 1)
	from, units := r.nextPSN.Sub(w.firstPSN), 1
	if r.nextPSN.Sub(r.highestPSN) >= 0 {
		units = max((window-r.nextPSN.Sub(r.unackedPSN)+unit-1)/unit, 1)
	}
	return min(w.packets, (from/unit+units)*unit)
}

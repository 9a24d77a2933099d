package explain

import (
	"bytes"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

const (
	// historyQPs is how many QPs are remembered: those that were last at work.
	historyQPs = 1024
	// historySteps is the size of each of a QP's rings, enough to reach back
	// through a window of requests to the one that failed.
	historySteps = 256

	// The longest headers of a packet, and the longest management datagram.
	headerBytes = 96
	madBytes    = 336
)

// history is the latest work of each QP. It belongs to the fabric's lock.
type history struct {
	qps *simplelru.LRU[End, *qpHistory]
	// connections finds the QP of the CM messages that name only an ID.
	connections *simplelru.LRU[connection, roce.QPN]
	serial      uint64
}

type connection struct {
	device string
	id     uint32
}

type step struct {
	diag.Trace
	serial  uint64
	message cm.Kind // 0 unless it is one
	atPeer  bool
	// hasGaps says that steps around this one have been forgotten.
	hasGaps bool
}

// qpHistory keeps packets apart, so that a storm of retransmissions does not
// wipe out the requests, or the peer's last answer.
type qpHistory struct{ sent, received, rest stepRing }

type stepRing struct {
	steps []step
	next  int
}

func newHistory() *history {
	// These fail only for a size of 0.
	qps, _ := simplelru.NewLRU[End, *qpHistory](historyQPs, nil)
	connections, _ := simplelru.NewLRU[connection, roce.QPN](historyQPs, nil)
	return &history{qps: qps, connections: connections}
}

func isPacket(t *diag.Trace) bool { return t.Kind == diag.TraceSent || t.Kind == diag.TraceReceived }

func isMAD(t *diag.Trace) bool { return isPacket(t) && t.QPN == roce.GSIQPN }

// worthKeeping returns a trace's data without a packet's payload.
func worthKeeping(t *diag.Trace) []byte {
	switch {
	case isMAD(t):
		return t.Data[:min(len(t.Data), madBytes)]
	case isPacket(t):
		return t.Data[:min(len(t.Data), headerBytes)]
	}
	return t.Data
}

func (h *history) add(t diag.Trace) {
	key := End{Device: t.Device, QPN: t.QPN}
	var message cm.Kind
	if isMAD(&t) {
		message, key.QPN = h.subjectOf(&t)
	}
	if key.QPN == 0 || t.Kind == diag.TraceResult {
		return
	}
	q, ok := h.qps.Get(key)
	if !ok {
		q = new(qpHistory)
		h.qps.Add(key, q)
	}
	ring := &q.rest
	switch {
	case message != 0: // CM messages are few, and must outlast the data packets
	case t.Kind == diag.TraceSent:
		ring = &q.sent
	case t.Kind == diag.TraceReceived:
		ring = &q.received
	}
	if len(ring.steps) < historySteps {
		ring.steps = append(ring.steps, step{})
	}
	slot := &ring.steps[ring.next]
	ring.next = (ring.next + 1) % historySteps
	h.serial++
	reused := slot.Data[:0]
	reused = append(reused, worthKeeping(&t)...)
	t.Data = reused
	*slot = step{Trace: t, serial: h.serial, message: message}
}

// subjectOf returns the kind of a CM message, and the local QP that it is about or 0.
func (h *history) subjectOf(t *diag.Trace) (cm.Kind, roce.QPN) {
	var p roce.Packet
	var m cm.Message
	if p.Decode(t.Data) != nil || m.Decode(p.Payload) != nil {
		return 0, 0
	}
	c := connection{t.Device, m.LocalID}
	switch {
	case t.Kind == diag.TraceReceived:
		c.id = m.RemoteID
	case m.Kind == cm.REQ || m.Kind == cm.REP:
		h.connections.Add(c, m.QPN)
	}
	qpn, _ := h.connections.Get(c)
	return m.Kind, qpn
}

// of returns a copy of the steps of a QP and of its peer, in no order.
func (h *history) of(own, peer End) (steps []step) {
	own, peer = End{Device: own.Device, QPN: own.QPN}, End{Device: peer.Device, QPN: peer.QPN}
	var whole uint64 // from here on, no ring has lost a step
	for _, end := range slices.Compact([]End{own, peer}) {
		q, ok := h.qps.Peek(end)
		if !ok {
			continue
		}
		for _, ring := range []stepRing{q.sent, q.received, q.rest} {
			if len(ring.steps) == historySteps {
				whole = max(whole, ring.steps[ring.next].serial)
			}
			for _, s := range ring.steps {
				s.atPeer, s.Data = end != own, bytes.Clone(s.Data)
				steps = append(steps, s)
			}
		}
	}
	for i := range steps {
		steps[i].hasGaps = steps[i].serial < whole
	}
	return steps
}

package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// maxRungs is how many of the latest rungs a ladder has, besides those to blame.
const maxRungs = 24

// A Rung is one arrow of a ladder diagram, or stands for some that were left out.
type Rung struct {
	// Before is how long before the failure it happened.
	Before time.Duration  `json:"before_ns"`
	Kind   diag.TraceKind `json:"kind,omitempty"`
	// AtPeer says that the peer did it, not the QP that failed.
	AtPeer bool `json:"at_peer,omitempty"`

	Title   string `json:"title,omitempty"`
	Numbers string `json:"numbers,omitempty"`
	Fields  string `json:"fields,omitempty"`

	// Blamed marks the request that failed, and the answers that say so.
	Blamed bool `json:"blamed,omitempty"`
	// Undelivered marks a packet for a QP on this fabric that had not reached it.
	Undelivered bool `json:"undelivered,omitempty"`

	Gap bool `json:"gap,omitempty"`
}

// draft is a step on its way to becoming a rung.
type draft struct {
	step
	packet              roce.Packet
	blamed, undelivered bool
	tries               int // how often its packet has been sent by now
	folded              bool
}

// ladder returns the steps that are worth drawing for a failure.
func ladder(steps []step, e *diag.Event, peer End) (rungs []Rung) {
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.serial, b.serial) })
	drafts := foldRetries(pairPackets(steps, peer.Device != ""))
	blame(drafts, e)
	for i, shown := range choose(drafts) {
		if !shown || i > 0 && drafts[i-1].hasGaps && !drafts[i].hasGaps {
			rungs = append(rungs, Rung{Gap: true})
		}
		if shown {
			rungs = append(rungs, drafts[i].rung(e.Time, peer))
		}
	}
	return slices.CompactFunc(rungs, func(a, b Rung) bool { return a.Gap && b.Gap })
}

// pairPackets makes one draft of a packet's departure and its arrival.
func pairPackets(steps []step, peerIsLocal bool) (drafts []draft) {
	travelling := map[string][]int{} // the departures of these bytes that have not arrived
	for _, s := range steps {
		d := draft{step: s}
		if isPacket(&s.Trace) {
			datagram, _ := d.packet.Route.Decode(s.Data) // it was cut after the headers
			_, _, _ = d.packet.DecodeHeaders(datagram)
		}
		departures, departed := travelling[string(s.Data)]
		switch {
		case isMAD(&s.Trace) && s.atPeer && d.message != cm.REQ:
			continue // our end has it too, unless it is a REQ, which comes before the QP
		case isMAD(&s.Trace):
		case s.Kind == diag.TraceSent:
			d.undelivered, travelling[string(s.Data)] = peerIsLocal && !s.hasGaps, append(departures, len(drafts))
		case s.Kind == diag.TraceReceived && departed:
			if last := len(departures) - 1; last >= 0 { // or else it was duplicated
				drafts[departures[last]].undelivered, travelling[string(s.Data)] = false, departures[:last]
			}
			continue
		case s.Kind == diag.TraceReceived && s.atPeer && !s.hasGaps:
			continue // from a third QP
		}
		drafts = append(drafts, d)
	}
	return drafts
}

// blame marks the error CQEs, the WQEs that they complete, the last refusal from
// the wire and the packet that drew it.
func blame(drafts []draft, e *diag.Event) {
	latest := func(before int, matches func(*draft) bool) int {
		for i := before - 1; i >= 0; i-- {
			if matches(&drafts[i]) {
				drafts[i].blamed = true
				return i
			}
		}
		return -1
	}
	end := len(drafts)
	arrived := func(d *draft) bool { return d.packet.DestQP == e.QPN && !d.undelivered }
	switch e.Kind {
	case diag.VerbRefused:
		latest(end, func(d *draft) bool { return !d.atPeer && d.Verb == e.What })
	case diag.PacketDrop:
		latest(end, arrived)
	case diag.AsyncError:
		if e.Outcome != diag.QPFatal.String() {
			latest(end, arrived)
		}
	case diag.ConnectError:
		latest(end, func(d *draft) bool { return isMAD(&d.Trace) })
	case diag.WorkFailed:
		var cqe mlx5.CQE
		at := latest(end, func(d *draft) bool {
			if d.Kind == diag.TraceCQE && !d.atPeer {
				cqe.Decode(d.Data)
			}
			return cqe.Opcode.IsError()
		})
		latest(at, func(d *draft) bool { return !d.atPeer && d.completedBy(&cqe) })
		if cqe.Opcode == mlx5.CQERecvError {
			latest(at, arrived)
			return
		}
		nak := latest(at, func(d *draft) bool { return d.refuses(&cqe) })
		latest(nak, func(d *draft) bool {
			return d.Kind == diag.TraceSent && !d.atPeer && d.packet.PSN == drafts[nak].packet.PSN
		})
	}
}

func (d *draft) completedBy(cqe *mlx5.CQE) bool {
	if cqe.Opcode == mlx5.CQERecvError {
		return d.Kind == diag.TraceRecvWQE // the responder holds one at a time
	}
	if d.Kind != diag.TraceSendWQE || len(d.Data) < mlx5.SegmentSize {
		return false
	}
	var ctrl mlx5.Ctrl
	ctrl.Decode(d.Data)
	return ctrl.Index == cqe.Counter
}

// refuses reports whether d is the NAK that a CQE tells of, and not one that was overcome.
func (d *draft) refuses(cqe *mlx5.CQE) bool {
	_, rnr := d.nak().RNR()
	return d.nak() != 0 && d.nak() != roce.NakSequence && rnr == (cqe.Syndrome == mlx5.SyndromeRNRRetryExceeded)
}

// nak returns the syndrome of a NAK, and 0 for anything else.
func (d *draft) nak() roce.Syndrome {
	if d.packet.AETH.Syndrome.IsAck() {
		return 0
	}
	return d.packet.AETH.Syndrome
}

// choose picks the drafts to draw: those to blame, and the latest of the rest.
// Of a run of like ones, the two at each end are enough.
func choose(drafts []draft) []bool {
	const ends = 2
	shown := make([]bool, len(drafts))
	for start, end := 0, 0; start < len(drafts); start = end {
		for end < len(drafts) && drafts[end].like(&drafts[start]) {
			end++
		}
		for i := start; i < end; i++ {
			shown[i] = i < start+ends || i >= end-ends || end-start == 2*ends+1
		}
	}
	room := maxRungs
	for i := range slices.Backward(drafts) {
		if shown[i] {
			room--
		}
		shown[i] = shown[i] && room >= 0 || drafts[i].blamed
	}
	return shown
}

func (d *draft) like(o *draft) bool {
	return d.Kind == o.Kind && d.atPeer == o.atPeer && d.Verb == o.Verb && d.message == o.message &&
		d.undelivered == o.undelivered && d.nak() == o.nak()
}

func (d *draft) rung(failedAt time.Duration, peer End) Rung {
	r := Rung{
		Before: failedAt - d.Time, Kind: d.Kind, AtPeer: d.atPeer, Title: d.Verb,
		Blamed: d.blamed, Undelivered: d.undelivered,
	}
	if d.Kind == diag.TraceVerb {
		r.Fields = strings.ReplaceAll(d.Detail, " ", "\n")
		return r
	}
	if d.Kind == diag.TraceReceived { // its departure is not known
		r.Kind, r.AtPeer = diag.TraceSent, !d.atPeer
	}
	entry := decodeTrace(&d.Trace)
	// The diagram shows which QP it is.
	summary := strings.Replace(entry.Summary, fmt.Sprintf(" on QP %v", d.QPN), "", 1)
	switch d.Kind {
	case diag.TraceSendWQE:
		r.Title, r.Numbers, _ = strings.Cut(summary, ", ")
	case diag.TraceRecvWQE:
		r.Title, r.Numbers = "receive WQE", summary
	case diag.TraceCQE:
		r.Title, r.Numbers, _ = strings.Cut("CQE "+summary, ", ")
	default:
		r.Title, r.Numbers = d.labelPacket(summary, peer)
	}
	if d.tries > 1 {
		r.Title += fmt.Sprintf(", try %d", d.tries)
	}
	r.Fields = entry.String()
	return r
}

// labelPacket cuts a packet's summary before its first name=value. It adds the
// address of the other end, unless that is the peer.
func (d *draft) labelPacket(summary string, peer End) (title, numbers string) {
	head, _, _ := strings.Cut(summary, "=")
	cut := max(strings.LastIndexByte(head, ' '), 0)
	title, numbers = summary[:cut], strings.TrimSpace(summary[cut:])
	if d.nak() != 0 {
		title = d.nak().String()
		numbers = strings.Replace(numbers, " ["+title+"]", "", 1)
	}
	switch {
	case d.atPeer:
	case d.Kind == diag.TraceSent && d.packet.Dst != peer.GID:
		title += " to " + d.packet.Dst.String()
	case d.Kind == diag.TraceReceived && d.packet.Src != peer.GID:
		title += " from " + d.packet.Src.String()
	}
	return title, numbers
}

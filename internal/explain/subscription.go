package explain

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/roce"
)

// How much may wait for a reader. Traces and findings have their own room, and one flood of
// failures only its share, so that neither hides the failure that matters.
const (
	maxEvents = 4096
	maxAlike  = 128
	maxTraces = 64 << 10
)

// Options says what a subscriber wants besides the failures that are explained unasked.
type Options struct {
	Routine bool `json:"routine,omitempty"`
	Echoes  bool `json:"echoes,omitempty"`
	Notices bool `json:"notices,omitempty"`
	Traces  bool `json:"traces,omitempty"`
	// Reasons names some routine failures, where Routine asks for all.
	Reasons []string `json:"reasons,omitempty"`
	// History gives each failure a Ladder. Like Traces, it slows the card.
	History bool `json:"history,omitempty"`
}

// A Subscription is a bounded queue between a fabric, which never waits, and a
// reader. All decoding and formatting is left to the reader's goroutine.
type Subscription struct {
	fabric  *fabric.Fabric
	options Options
	history *history
	cancels []func()
	wake    chan struct{}

	mu                       sync.Mutex
	queue                    []entry
	events, findings, traces int
	alike                    map[likeness]alike
}

// An entry is a record that is yet to be made. With nothing to make it, it
// stands for those that were missed.
type entry struct {
	time   time.Duration
	record func() *Record
	more   int // repeats, or how many were missed
}

type likeness struct {
	reason, what, outcome string
	pid                   int
}

type alike struct{ count, last int }

// Subscribe starts to queue what f publishes. It takes the fabric's lock.
func Subscribe(f *fabric.Fabric, options Options) *Subscription {
	s := &Subscription{fabric: f, options: options, wake: make(chan struct{}, 1), alike: map[likeness]alike{}}
	f.Lock()
	defer f.Unlock()
	s.cancels = append(s.cancels, f.Events.Subscribe(s.addFailure))
	if options.Notices {
		s.cancels = append(s.cancels, f.Notices.Subscribe(s.addNotice))
	}
	if options.Traces {
		s.cancels = append(s.cancels, f.Traces.Subscribe(s.addTrace))
	}
	if options.History {
		s.history = newHistory()
		s.cancels = append(s.cancels, f.Traces.Subscribe(s.history.add))
	}
	return s
}

// Records yields records until ctx ends, and then all that came before it did.
// It ends the subscription.
func (s *Subscription) Records(ctx context.Context) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		defer s.Close()
		for last := false; !last; {
			select {
			case <-s.wake:
			case <-ctx.Done():
				s.Close()
				last = true
			}
			for _, e := range s.take() {
				if !yield(s.recordOf(e)) {
					return
				}
			}
		}
	}
}

// Close stops the queueing. It takes the fabric's lock.
func (s *Subscription) Close() {
	s.fabric.Lock()
	defer s.fabric.Unlock()
	for _, cancel := range s.cancels {
		cancel()
	}
	s.cancels = nil
}

func (s *Subscription) take() []entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.queue
	s.queue, s.events, s.findings, s.traces = nil, 0, 0, 0
	clear(s.alike)
	return taken
}

func (s *Subscription) recordOf(e entry) *Record {
	r := &Record{Type: Missed, Count: e.more}
	if e.record != nil {
		r = e.record()
		r.Repeats = e.more
	}
	r.Time = s.fabric.Epoch().Add(e.time)
	return r
}

// reserve finds out whether there is room for one more, and if not counts it as missed.
func (s *Subscription) reserve(now time.Duration, used *int, limit int) bool {
	select {
	case s.wake <- struct{}{}:
	default:
	}
	if *used < limit {
		*used++
		return true
	}
	if s.queue[len(s.queue)-1].record != nil {
		s.queue = append(s.queue, entry{time: now})
	}
	s.queue[len(s.queue)-1].more++
	return false
}

func (s *Subscription) addFailure(e diag.Event) {
	reason := e.Failure.Reason
	wanted := !reason.Routine || s.options.Routine || slices.Contains(s.options.Reasons, reason.Name)
	if e.Echo && !s.options.Echoes || !wanted {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	like := likeness{reason.Name, e.What, e.Outcome, e.PID}
	if a := s.alike[like]; a.count == maxAlike {
		s.queue[a.last].more++
		return
	}
	used := &s.events
	if e.Kind == diag.Finding {
		used = &s.findings
	}
	if !s.reserve(e.Time, used, maxEvents) {
		return
	}
	s.alike[like] = alike{s.alike[like].count + 1, len(s.queue)}
	s.queue = append(s.queue, entry{time: e.Time, record: s.capture(e)})
}

// capture takes from the fabric what a failure's record needs, while that still holds.
func (s *Subscription) capture(e diag.Event) func() *Record {
	own, peer := s.endsOf(&e)
	var steps []step
	if s.history != nil {
		steps = s.history.of(own, peer)
	}
	return func() *Record {
		r := failureRecord(&e)
		r.End, r.Peer, r.Ladder = own, peer, ladder(steps, &e, peer)
		if i := slices.IndexFunc(steps, func(s step) bool { return s.atPeer && s.PID != 0 }); i >= 0 && peer.PID == 0 {
			r.Peer.PID = steps[i].PID // its QP is gone
		}
		return r
	}
}

// endsOf returns whom e concerns and, if that is a connected QP, its peer. The
// peer has a device only if that is on this fabric.
func (s *Subscription) endsOf(e *diag.Event) (own, peer End) {
	own = End{Device: e.Device, PID: e.PID, QPN: e.QPN}
	for _, d := range s.fabric.Cards() {
		if d.Name != e.Device {
			continue
		}
		q := d.QP(e.QPN)
		if q == nil || q.Attr.Address.GID == (roce.GID{}) {
			break
		}
		source, _ := d.GIDEntry(int(q.Attr.Address.GIDIndex))
		own.GID, peer = source.GID, End{GID: q.Attr.Address.GID, QPN: q.Attr.DestQP}
		if owner := s.fabric.CardAt(peer.GID); owner != nil {
			peer.Device = owner.Name
			if peerQP := owner.QP(peer.QPN); peerQP != nil {
				peer.PID = peerQP.PID()
			}
		}
	}
	return own, peer
}

func (s *Subscription) addNotice(n fabric.Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reserve(n.Time, &s.events, maxEvents) {
		s.queue = append(s.queue, entry{time: n.Time, record: func() *Record { return noticeRecord(&n) }})
	}
}

func (s *Subscription) addTrace(t diag.Trace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reserve(t.Time, &s.traces, maxTraces) {
		kept := t
		kept.Data = bytes.Clone(worthKeeping(&t))
		s.queue = append(s.queue, entry{time: t.Time, record: func() *Record { return traceRecord(&kept) }})
	}
}

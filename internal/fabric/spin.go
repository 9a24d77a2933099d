package fabric

import "time"

const (
	longestSpin = 10 * time.Microsecond
	probeEvery  = 32
)

// A spinner decides how long the card goes on looking at its doorbells after work. A program
// on another core answers a CQE meanwhile, but one on the card's own core cannot. So the card
// spins for as long as has paid lately, and now and then for longestSpin, in case that has changed.
type spinner struct {
	limit    time.Duration
	spins    uint
	spinning bool // the card has not slept since its last work
	waited   bool // and has found nothing at least once
}

// noteWork takes how long the card had been idle before it found work.
func (s *spinner) noteWork(idle time.Duration) {
	if s.waited {
		s.spins++
	}
	if s.waited && s.spinning {
		s.limit = min(max(s.limit, 2*idle), longestSpin)
	}
	s.spinning, s.waited = true, false
}

// goOn reports whether a card that has been idle so long should look again at once.
func (s *spinner) goOn(idle time.Duration) bool {
	s.waited = true
	limit := s.limit
	if s.spins%probeEvery == 0 {
		limit = longestSpin
	}
	if s.spinning && idle >= limit {
		s.spinning, s.limit = false, s.limit-s.limit/8
	}
	return s.spinning
}

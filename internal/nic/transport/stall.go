package transport

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

var errRNRStalls = &diag.Reason{
	Name: "rnr_stalls",
	Fix: "post receives sooner, or shorten the wait: min_rnr_timer 12 at the responder is 0.64 ms, " +
		"but 0, which rdma_cm sets, is 655 ms",
}

// rnrStalls measures how much of a requester's time goes on receives that were
// only a little late. Each costs a whole RNR wait, which the responder chooses.
type rnrStalls struct {
	count         int
	since, waited time.Duration
	warned        bool
}

// noteStall is called for the first RNR NAK of a request. It warns once such waits
// have taken half of the time, but not of short ones: those only pace a fast sender.
func (r *Requester) noteStall(timer roce.RNRTimer) {
	const longWait, fewest, leastLoss = 10 * time.Millisecond, 3, 500 * time.Millisecond
	s, wait := &r.stalls, r.qp.engine.Scale(timer.Duration())
	if timer.Duration() < longWait || s.warned {
		return
	}
	if s.count == 0 || r.now()-s.since > 2*s.waited {
		*s = rnrStalls{since: r.now()}
	}
	s.count++
	s.waited += wait
	if s.count < fewest || s.waited < r.qp.engine.Scale(leastLoss) {
		return
	}
	s.warned = true
	r.qp.publish(diag.Event{Kind: diag.Warning, What: "RNR waits take most of the time", Failure: errRNRStalls.Because(
		"%d requests within %v found no receive at QP %v, whose min_rnr_timer of %d made each wait %v",
		s.count, (r.now() - s.since).Round(time.Millisecond), r.path.DestQP, uint8(timer), wait)})
}

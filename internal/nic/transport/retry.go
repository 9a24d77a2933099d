package transport

import (
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// A responder keeps no packet that arrives out of turn. So after a loss the requester
// goes back to the oldest packet that is not acknowledged, and sends everything from
// there again: go-back-N. Three things send it back: a NAK for a gap in the PSNs, a
// timeout, and a receiver-not-ready (RNR) NAK, after which it first waits.

// Programs ask for ACK timeouts of seconds, and a lost last packet draws no NAK.
// So, like a ConnectX, the requester first resends early, at doubling intervals,
// without counting those retries. A peer elsewhere is given longer, since it may
// only be waiting for a processor.
const (
	firstResend        = 2 * time.Millisecond
	firstResendOutside = 16 * time.Millisecond
)

// A packet and its answer need this many rounds to cross the in-process link.
const roundTrip = 2

// With endless RNR retries, the wait grows to this share of the time so far, up to a limit.
const (
	rnrWaitShare   = 16
	longestRNRWait = 16 * time.Millisecond
)

// warnOfRNRAfter is how long RNR NAKs must last before endless retries draw a warning.
const warnOfRNRAfter = 3 * time.Second

// retryState is what a Requester keeps in order to send packets again.
type retryState struct {
	retries, rnrRetries uint8         // how many are left
	deadline            time.Duration // of the ACK timeout
	backoff             time.Duration // until the next early resend, or 0 for none
	sentRound           uint64        // the engine's round when it last sent
	recovering          bool          // it has gone back, and nothing has been acknowledged since
	patience            time.Duration // until it next looks whether it is still waiting on rxed

	pausedByRNR bool
	warnedOfRNR bool
	rnrNaks     int // in a row
	rnrSince    time.Duration
	stalls      rnrStalls
}

func (r *Requester) now() time.Duration { return r.qp.engine.Timers.Now() }

func (r *Requester) renewRetries() {
	r.retries, r.rnrRetries = r.qp.Attr.RetryCount, r.qp.Attr.RNRRetry
}

// startTimer begins the wait for the oldest packet in flight.
func (r *Requester) startTimer() {
	if r.qp.Attr.Timeout == 0 {
		return // which means never
	}
	switch {
	case r.qp.Attr.RetryCount == 0:
		r.backoff = 0
	case r.host != nil:
		r.backoff = r.host.resendAfter
	case r.path.Outside:
		r.backoff = firstResendOutside
	default:
		r.backoff = firstResend
	}
	r.deadline, r.patience = r.now()+r.timeout(), firstResend
	r.setTimer()
}

func (r *Requester) timeout() time.Duration { return r.qp.engine.Scale(r.qp.Attr.Timeout.Duration()) }

func (r *Requester) setTimer() {
	wait := r.deadline - r.now()
	if r.backoff != 0 {
		wait = min(wait, r.backoff)
	}
	r.timer.Reset(wait)
}

func (r *Requester) expire() {
	switch {
	case r.pausedByRNR:
		r.pausedByRNR = false
		r.qp.schedule()
	case r.qp.engine.round-r.sentRound < roundTrip:
		r.timer.Reset(0)
	case r.waitingOnUs():
		r.timer.Reset(r.patience)
		r.patience = min(2*r.patience, r.timeout())
	case r.now() < r.deadline:
		r.qp.count(diag.AdaptiveRetransmits)
		r.noteLoss(true)
		r.backoff *= 2
		r.rewind()
		r.setTimer()
	default:
		r.qp.count(diag.LocalAckTimeoutErr)
		r.noteLoss(true)
		if r.retry() {
			r.deadline, r.backoff = r.now()+r.timeout(), 0
			r.setTimer()
		}
	}
}

// waitingOnUs reports whether the answer is late only because rxed itself has
// not had the time to send the request or to answer it. A busy
// machine must not look like a dead peer.
func (r *Requester) waitingOnUs() bool {
	return r.nextPSN == r.unackedPSN || r.qp.engine.network.IsAnswering(r.path, r.qp.Number)
}

// recoverGap goes back for packets that the responder shows to be missing. Each
// packet after a gap shows the same, so it acts on the first sign only.
func (r *Requester) recoverGap() {
	if !r.recovering {
		r.noteLoss(false)
		r.retry()
	}
}

// retry goes back if the retry count allows, and otherwise fails the QP.
func (r *Requester) retry() bool {
	if r.retries == 0 {
		r.head.err = newError(cq.RetryExceeded, r.whySilent())
		r.retire()
		return false
	}
	r.retries--
	r.rewind()
	return true
}

func (r *Requester) rewind() {
	r.leaveWindow()
	r.cursor, r.nextPSN, r.readsInFlight, r.recovering = r.head, r.unackedPSN, 0, true
	r.qp.schedule()
}

// pause obeys an RNR NAK, which says how long to wait before the next try.
func (r *Requester) pause(wait roce.RNRTimer) {
	if r.pausedByRNR {
		return
	}
	q := r.qp
	q.count(diag.RNRNaks)
	if r.rnrNaks == 0 {
		r.rnrSince = r.now()
		r.noteStall(wait)
	}
	r.rnrNaks++
	pause := q.engine.Scale(wait.Duration())
	switch {
	case q.Attr.RNRRetry == qp.InfiniteRNRRetry:
		// The NAK gives only the least wait. A peer that has been slow for long is asked less often.
		pause = max(pause, min((r.now()-r.rnrSince)/rnrWaitShare, longestRNRWait))
		r.warnOfEndlessRNR()
	case r.rnrRetries == 0:
		r.head.err = newError(cq.RNRRetryExceeded, r.whyNotReady())
		return
	default:
		r.rnrRetries--
	}
	r.waitThenResend(pause)
}

// waitThenResend obeys a responder that is alive, but cannot take the request yet.
func (r *Requester) waitThenResend(wait time.Duration) {
	r.retries, r.pausedByRNR = r.qp.Attr.RetryCount, true
	r.rewind()
	r.timer.Stop()
	r.timer.Reset(wait)
}

func (r *Requester) warnOfEndlessRNR() {
	kind, patience := r.qp.hangWarning()
	if r.now()-r.rnrSince >= patience && !r.warnedOfRNR {
		r.warnedOfRNR = true
		what := r.head.kind().String() + " is stuck in RNR retries"
		r.qp.publish(diag.Event{Kind: kind, What: what, Failure: r.whyNotReady()})
	}
}

package transport

import (
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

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

// starving is how long RNR NAKs must last before endless retries draw a warning.
const starving = 3 * time.Second

func (q *QP) renewRetries() { q.retries, q.rnrRetries = q.Attr.RetryCount, q.Attr.RNRRetry }

// startTimer begins the wait for the oldest packet in flight.
func (q *QP) startTimer() {
	if q.limited() && !q.sharesWindow {
		q.sharesWindow = true
		q.e.outside++
	}
	if q.Attr.Timeout == 0 {
		return
	}
	switch {
	case q.Attr.RetryCount == 0:
		q.backoff = 0
	case q.isOutside:
		q.backoff = firstResendOutside
	default:
		q.backoff = firstResend
	}
	q.deadline = q.e.Timers.Now() + q.timeout()
	q.setTimer()
}

func (q *QP) timeout() time.Duration { return q.e.Scale(q.Attr.Timeout.Duration()) }

func (q *QP) setTimer() {
	wait := q.deadline - q.e.Timers.Now()
	if q.backoff != 0 {
		wait = min(wait, q.backoff)
	}
	q.timer.Reset(wait)
}

func (q *QP) stopTimer() {
	q.timer.Stop()
	if q.sharesWindow {
		q.sharesWindow = false
		q.e.outside--
	}
}

func (q *QP) expire() {
	switch {
	case q.pausedByRNR:
		q.pausedByRNR = false
		q.wake()
	case q.waitingOnUs():
		q.timer.Reset(0)
	case q.e.Timers.Now() < q.deadline:
		q.count(diag.AdaptiveRetransmits)
		q.backoff *= 2
		q.rewind()
		q.setTimer()
	default:
		q.count(diag.LocalAckTimeoutErr)
		if q.retry() {
			q.deadline, q.backoff = q.e.Timers.Now()+q.timeout(), 0
			q.setTimer()
		}
	}
}

// waitingOnUs reports whether the answer is late only because rxed itself has
// not had the time to send the request, to carry it or to answer it. A busy
// machine must not look like a dead peer.
func (q *QP) waitingOnUs() bool {
	if q.next == q.unacked || q.e.round-q.sentRound < roundTrip {
		return true
	}
	peer, _ := q.peer()
	return peer != nil && len(peer.replies) > 0 && peer.Attr.DestQP == q.Number
}

// recoverGap goes back for packets that the responder shows to be missing. Each
// packet after a gap shows the same, so it acts on the first sign only.
func (q *QP) recoverGap() {
	if !q.recovering {
		q.retry()
	}
}

// retry goes back if the retry count allows, and otherwise fails the QP.
func (q *QP) retry() bool {
	if q.retries == 0 {
		q.head.fault = newFault(cq.RetryExceeded, q.whySilent())
		q.retire()
		return false
	}
	q.retries--
	q.rewind()
	return true
}

func (q *QP) rewind() {
	q.cursor, q.next, q.nFetching, q.recovering = q.head, q.unacked, 0, true
	q.wake()
}

// pause obeys an RNR NAK.
func (q *QP) pause(wait roce.RNRTimer) {
	if q.pausedByRNR {
		return
	}
	q.count(diag.RNRNaks)
	now := q.e.Timers.Now()
	if q.rnrNaks++; q.rnrNaks == 1 {
		q.rnrSince = now
	}
	pause, starved := q.e.Scale(wait.Duration()), now-q.rnrSince
	switch {
	case q.Attr.RNRRetry == qp.InfiniteRNRRetry:
		if starved >= starving && !q.warnedRNR {
			q.warnedRNR = true
			q.publish(diag.Event{Kind: diag.Warning, What: q.head.kind().String() + " is stuck in RNR retries", Failure: q.whyNotReady()})
		}
	case q.rnrRetries == 0:
		q.head.fault = newFault(cq.RNRRetryExceeded, q.whyNotReady())
		return
	default:
		q.rnrRetries--
	}
	q.retries, q.pausedByRNR = q.Attr.RetryCount, true
	q.rewind()
	q.stopTimer()
	q.timer.Reset(pause)
}

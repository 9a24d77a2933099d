package transport

import (
	"slices"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/sliceutil"
)

// One DCI serves many peers, and an error from one would flush the requests for all. So
// a DCI can put each WQE in a stream. An error then flushes only its own stream, until
// the program resets that.

// The limits of a DCI's streams, as logarithms.
const (
	LogMaxStreams       = 8
	LogMaxFailedStreams = 8
)

var errStreamFailed = &diag.Reason{Name: "dc_stream_failed", Routine: true}

// streams is the state of a DCI's streams.
type streams struct {
	current uint16 // of the WQEs in flight
	failed  []uint16
}

// enterStream reports whether w can start. Only one stream is in flight at a time, so
// that an error never leaves it open whether another's request was executed.
func (r *Requester) enterStream(w *sendWQE) bool {
	s := &r.dci.streams
	switch {
	case r.qp.MaxFailedStreams == 0:
		return true
	case slices.Contains(s.failed, w.Stream):
		w.err = flushedWithStream(w)
		return false
	case w.Stream != s.current && !r.isConnecting() && !r.isIdle():
		return false
	}
	s.current = w.Stream
	return true
}

func flushedWithStream(w *sendWQE) *completionError {
	return newError(cq.Flushed, errStreamFailed.Because("stream %d has failed, and has not been reset", w.Stream))
}

// failStream confines to its stream the error of a WQE that has just completed. It
// reports false if the whole QP must fail.
func (r *Requester) failStream(stream uint16, err *completionError) bool {
	if r.qp.MaxFailedStreams == 0 || err.status == cq.LocalQPOperationError {
		return false
	}
	s := &r.dci.streams
	if !slices.Contains(s.failed, stream) {
		s.failed = append(s.failed, stream)
	}
	if len(s.failed) >= r.qp.MaxFailedStreams {
		return false
	}
	for w := r.head; w != nil && w.started; w = w.next {
		w.err = flushedWithStream(w)
	}
	r.disconnect()
	r.timer.Stop()
	r.leaveWindow()
	r.retryState = retryState{}
	r.start(r.highestPSN)
	r.cursor, r.readsInFlight = r.head, 0
	r.scheduleIfWaiting()
	return true
}

// ResetStream lets a DCI execute the WQEs of a stream again. It reports false if
// that had not failed.
func (q *QP) ResetStream(stream uint16) bool {
	d := q.requester.dci
	if d == nil || !slices.Contains(d.failed, stream) {
		return false
	}
	d.failed = sliceutil.Without(d.failed, stream)
	return true
}

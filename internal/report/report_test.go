package report

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/explain"
)

func page(t *testing.T, rep *Report, run Run) string {
	var b strings.Builder
	require.NoError(t, rep.Write(&b, run))
	return b.String()
}

func TestTextStaysText(t *testing.T) {
	const s = `"></title></style><script>`
	end := explain.End{Device: s, PID: 1, QPN: 1}
	var rep Report
	for _, reason := range []string{s, s + s} {
		rep.Add(&explain.Record{
			Type: explain.Failure, Kind: s, End: end, Peer: end, What: s, Outcome: s,
			Reason: reason, Why: s, Fix: s, Repeats: 1,
			Ladder: []explain.Rung{{Kind: diag.TraceKind(s), Title: s, Numbers: s, Fields: s}},
		})
	}
	got := page(t, &rep, Run{Command: s, Ending: s, Version: s})
	assert.Contains(t, got, "&lt;script&gt;")
	assert.NotContains(t, got, "<script")
}

func TestEveryFailureIsCounted(t *testing.T) {
	var rep Report
	failure := func(n, repeats int) *explain.Record {
		return &explain.Record{Type: explain.Failure, Why: strings.Repeat("a", n+1), Repeats: repeats}
	}
	for n := range maxFailures + 5 {
		rep.Add(failure(n, 0))
	}
	rep.Add(failure(0, 9))
	rep.Add(&explain.Record{Type: explain.Missed, Count: 2})

	got := page(t, &rep, Run{})
	assert.Equal(t, maxFailures, strings.Count(got, "<section"))
	for _, want := range []string{">217 failures<", "10 more times", "7 more failures did not fit"} {
		assert.Contains(t, got, want)
	}
}

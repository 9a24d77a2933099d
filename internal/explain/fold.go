package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// maxTellers is how many processes get a story in full. Each test of a suite
	// should have its own, but not each rank of a job.
	maxTellers = 3
	// Repeats are summed up after this long, and then at doubling intervals.
	firstSummary = 10 * time.Second
	// A story that has not come up for this long is told afresh.
	forgetAfter = time.Minute

	maxStories = 1024
	// maxCounted bounds the QPs and the processes that a summary tells apart.
	maxCounted = 1 << 16
)

// A Folder tells new failures from repeats: those that differ only in their
// numbers. The zero value is ready.
type Folder struct {
	stories []*story // in order of first appearance
	byPlot  map[string]*story
}

type story struct {
	tellers  []int // PIDs
	interval time.Duration
	due      time.Time
	last     time.Time
	pending  *Summary
}

// A Summary stands for the repeats of a failure.
type Summary struct {
	// Last is the latest of them.
	Last  *Record
	Count int

	qps  map[End]bool
	pids map[int]bool
}

// Plot returns what repeats of a failure have in common.
func (r *Record) Plot() string {
	words := strings.Fields(r.What + " " + r.Why)
	words = slices.DeleteFunc(words, func(w string) bool { return strings.ContainsAny(w, "0123456789") })
	return strings.Join(append(words, r.Kind, r.Outcome, r.Reason), " ")
}

// Add reports whether r is to be shown. If not, a Summary will count it, as it
// will r's Repeats in any case.
func (f *Folder) Add(r *Record) (show bool) {
	if r.Type != Failure {
		return true
	}
	s := f.storyOf(r)
	s.last = r.Time
	repeats := r.Repeats + 1
	if show = len(s.tellers) < maxTellers && !slices.Contains(s.tellers, r.PID); show {
		s.tellers = append(s.tellers, r.PID)
		repeats--
	}
	if repeats > 0 {
		if s.pending == nil {
			s.pending, s.due = new(Summary), r.Time.Add(s.interval)
		}
		s.pending.Add(r, repeats)
	}
	return show
}

func (f *Folder) storyOf(r *Record) *story {
	plot := r.Plot()
	if f.byPlot[plot] == nil && len(f.stories) >= maxStories {
		plot = r.Reason
	}
	if f.byPlot == nil {
		f.byPlot = map[string]*story{}
	}
	if f.byPlot[plot] == nil {
		f.byPlot[plot] = &story{interval: firstSummary}
		f.stories = append(f.stories, f.byPlot[plot])
	}
	return f.byPlot[plot]
}

// Due returns the summaries whose time has come.
func (f *Folder) Due(now time.Time) (due []*Summary) {
	over := func(s *story) bool { return now.Sub(s.last) >= forgetAfter }
	for _, s := range f.stories {
		if s.pending != nil && (over(s) || !now.Before(s.due)) {
			due, s.pending = append(due, s.pending), nil
			s.interval *= 2
		}
	}
	f.stories = slices.DeleteFunc(f.stories, over)
	maps.DeleteFunc(f.byPlot, func(_ string, s *story) bool { return over(s) })
	return due
}

// Flush returns every summary that is owed.
func (f *Folder) Flush() (due []*Summary) {
	for _, s := range f.stories {
		if s.pending != nil {
			due, s.pending = append(due, s.pending), nil
		}
	}
	return due
}

// Add counts n repeats, of which r is the latest.
func (s *Summary) Add(r *Record, n int) {
	if s.Last == nil {
		s.qps, s.pids = map[End]bool{}, map[int]bool{}
	}
	s.Last = r
	s.Count += n
	if r.QPN != 0 && len(s.qps) < maxCounted {
		s.qps[End{Device: r.Device, QPN: r.QPN}] = true
	}
	if len(s.pids) < maxCounted {
		s.pids[r.PID] = true
	}
}

// Extent says how often and where, as in "99 more times, in 2 processes".
func (s *Summary) Extent() string {
	extent := Count(s.Count, "more time")
	if len(s.pids) > 1 {
		return extent + ", in " + Count(len(s.pids), "process")
	}
	who := End{Device: s.Last.Device, PID: s.Last.PID}
	if len(s.qps) == 1 {
		who.QPN = s.Last.QPN
	}
	if name := who.String(); name != "" {
		extent += ", in " + name
	}
	return extent
}

func (s *Summary) String() string {
	return Printable(fmt.Sprintf("%s: %s [%s]", s.Extent(), s.Last.Headline(), s.Last.Reason))
}

package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rxed/rxed/internal/diag"
)

const (
	// maxShownTo is how many processes are shown a failure in full. Each test of a suite
	// should have its own, but not each rank of a job.
	maxShownTo = 3
	// Repeats are summed up after this long, and then at doubling intervals.
	firstSummary = 10 * time.Second
	// A group that has not come up for this long is shown afresh.
	forgetAfter = time.Minute

	maxGroups = 1024
	// maxCounted bounds the QPs and the processes that a summary tells apart.
	maxCounted = 1 << 16
)

// A Folder tells new failures from repeats: those that differ only in their
// numbers. The zero value is ready.
type Folder struct {
	groups []*group // in order of first appearance
	byKey  map[string]*group
}

// A group is the failures that have one Key.
type group struct {
	shownTo  []int // PIDs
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

// Key returns what repeats of a failure have in common.
func (r *Record) Key() string {
	words := strings.Fields(r.What + " " + r.Why)
	// A leak's counts are all that it says. And the contexts of a process that exits close
	// in any order, so chance would choose the one that is shown.
	if r.Reason != diag.ErrLeaked.Name {
		words = slices.DeleteFunc(words, func(w string) bool { return strings.ContainsAny(w, "0123456789") })
	}
	return strings.Join(append(words, r.Kind, r.Outcome, r.Reason), " ")
}

// Add reports whether r is to be shown. If not, a Summary will count it, as it
// will r's Repeats in any case.
func (f *Folder) Add(r *Record) (show bool) {
	if r.Type != Failure {
		return true
	}
	s := f.groupOf(r)
	s.last = r.Time
	repeats := r.Repeats + 1
	show = len(s.shownTo) < maxShownTo && !slices.Contains(s.shownTo, r.PID)
	if show {
		s.shownTo = append(s.shownTo, r.PID)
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

func (f *Folder) groupOf(r *Record) *group {
	key := r.Key()
	if f.byKey[key] == nil && len(f.groups) >= maxGroups {
		key = r.Reason
	}
	if f.byKey == nil {
		f.byKey = map[string]*group{}
	}
	if f.byKey[key] == nil {
		f.byKey[key] = &group{interval: firstSummary}
		f.groups = append(f.groups, f.byKey[key])
	}
	return f.byKey[key]
}

// Due returns the summaries whose time has come.
func (f *Folder) Due(now time.Time) (due []*Summary) {
	over := func(s *group) bool { return now.Sub(s.last) >= forgetAfter }
	for _, s := range f.groups {
		if s.pending != nil && (over(s) || !now.Before(s.due)) {
			due, s.pending = append(due, s.pending), nil
			s.interval *= 2
		}
	}
	f.groups = slices.DeleteFunc(f.groups, over)
	maps.DeleteFunc(f.byKey, func(_ string, s *group) bool { return over(s) })
	return due
}

// Flush returns every summary that is owed.
func (f *Folder) Flush() (due []*Summary) {
	for _, s := range f.groups {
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

// Package verdict decides whether what rxed noticed fails a run whose command succeeded,
// as a sanitizer's exit status does. Start with Verdict.Add.
package verdict

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/explain"
)

// ExitStatus is that of a run that fails so. ThreadSanitizer has the same.
const ExitStatus = 66

// The words that stand for more than one reason, or for none.
const (
	Failures = "failures" // all that is explained unasked, but for warnings
	Unfired  = "unfired"  // a fault rule that never fired
	Leaks    = "leaks"    // objects that were left on a context when it closed
)

// reasons names every reason. A test keeps it complete.
//
//go:embed reasons.txt
var reasons string

// A List is reasons and those words.
type List []string

// Set adds the items of a text, which commas or spaces part.
func (l *List) Set(text string) error {
	known := append(strings.Fields(reasons), Failures, Unfired, Leaks)
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		name := strings.ReplaceAll(strings.ToLower(word), "-", "_")
		if !slices.Contains(known, name) {
			return fmt.Errorf("%.64q is not %s, %s, %s or a reason that `rxed events --json` can give",
				word, Failures, Unfired, Leaks)
		}
		if name == Leaks {
			name = diag.ErrLeaked.Name
		}
		*l = append(*l, name)
	}
	return nil
}

// A Verdict counts what is held against a run. A finding always is, unless it is allowed.
type Verdict struct {
	FailOn, Allow List

	counts map[string]int
}

// Add takes a record, and reports whether it is to be shown.
func (v *Verdict) Add(r *explain.Record) (show bool) {
	if r.Type != explain.Failure {
		return true
	}
	kind := diag.Kind(r.Kind)
	names := []string{r.Reason}
	if !r.Routine && kind != diag.Warning && kind != diag.Finding {
		names = append(names, Failures)
	}
	if v.Allow.hasAny(names) {
		return false
	}
	if kind == diag.Finding || v.FailOn.hasAny(names) {
		v.count(r.Reason, 1+r.Repeats)
	}
	return true
}

// CountsUnfired reports whether AddUnfired would matter.
func (v *Verdict) CountsUnfired() bool {
	return slices.Contains(v.FailOn, Unfired) && !slices.Contains(v.Allow, Unfired)
}

// AddUnfired takes a rule that never fired.
func (v *Verdict) AddUnfired() { v.count(Unfired, 1) }

func (l *List) hasAny(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(*l, name) })
}

func (v *Verdict) count(name string, n int) {
	if v.counts == nil {
		v.counts = map[string]int{}
	}
	v.counts[name] += n
}

// Grounds lists what is held against the run, or is "".
func (v *Verdict) Grounds() string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(v.counts)) {
		list = append(list, fmt.Sprintf("%s (%d)", name, v.counts[name]))
	}
	return strings.Join(list, ", ")
}

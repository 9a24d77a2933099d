package explain

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rxed/rxed/internal/diag"
)

// usualDevice is left unsaid beside a process, since most runs have no other.
const usualDevice = "mlx5_0"

// String returns the record as text. Lines after the first are indented.
func (r *Record) String() string {
	lines := []string{r.Headline()}
	if who := r.End.String(); who != "" {
		if r.CreatedIn != "" {
			who += ", created in " + r.CreatedIn
		}
		lines[0] = who + ": " + lines[0]
	}
	if r.Why != "" {
		lines = append(lines, r.Why)
	}
	if r.Fix != "" {
		lines = append(lines, "fix: "+r.Fix)
	}
	if r.Repeats > 0 {
		lines = append(lines, "and "+Count(r.Repeats, "more failure")+" for the same reason")
	}
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n  ")
}

// Headline says what happened, but not to whom or why.
func (r *Record) Headline() string {
	switch r.Type {
	case Failure:
		return r.failureHeadline()
	case Notice:
		return fmt.Sprintf("notice %d: %s", r.Trap, r.What)
	case Trace:
		return strings.TrimSpace(fmt.Sprintf("%-8s %s %s", r.Kind, r.What, r.Detail))
	case Missed:
		return "missed " + Count(r.Count, "event") + ", which came faster than they could be shown"
	}
	return r.What
}

func (r *Record) failureHeadline() string {
	switch kind := diag.Kind(r.Kind); {
	case kind == diag.PacketDrop:
		return r.What + " was " + r.Outcome
	case (kind == diag.Warning || kind == diag.Finding) && r.Outcome == "":
		return r.Kind + ": " + r.What
	case kind == diag.Warning || kind == diag.Finding:
		return r.Kind + ": " + r.What + " will fail with " + r.Outcome
	case r.What == "QP":
		return "the QP failed with " + r.Outcome
	case r.What == r.Device:
		return "the device failed with " + r.Outcome
	}
	return r.What + " failed with " + r.Outcome
}

// String names the end, as in "pid 4121 QP 0x11a".
func (e End) String() string {
	var words []string
	if e.PID != 0 {
		words = append(words, "pid "+strconv.Itoa(e.PID))
	}
	if e.Device != "" && (e.PID == 0 || e.Device != usualDevice) {
		words = append(words, e.Device)
	}
	if e.QPN != 0 {
		words = append(words, "QP "+e.QPN.String())
	}
	return strings.Join(words, " ")
}

// Count returns a number with its noun, as in "2 events".
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Printable escapes whatever would drive a terminal, break a line or turn the
// text around: a sentence may quote a program, or a peer.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Attrs returns what a log line says beside the Headline.
func (r *Record) Attrs() (attrs []any) {
	add := func(known bool, key string, value any) {
		if known {
			attrs = append(attrs, key, value)
		}
	}
	add(r.Device != "", "device", r.Device)
	add(r.PID != 0, "pid", r.PID)
	add(r.QPN != 0, "qpn", r.QPN)
	add(r.Reason != "", "reason", r.Reason)
	add(r.Why != "", "why", r.Why)
	add(r.Fix != "", "fix", r.Fix)
	return attrs
}

package decode

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/rxed/rxed/mlx5"
)

// UCX always, and Linux at times, logs an error CQE's fields instead of its bytes.
var (
	syndromesPattern = regexp.MustCompile(`(?i)\bsynd(?:rome)? 0x([[:xdigit:]]{1,2}),? vend(?:or syndrome)? 0x([[:xdigit:]]{1,2})\b(?: hw_synd (\d{1,2})/(\d{1,3}))?`)
	queuePattern     = regexp.MustCompile(`(?i)\bQP 0x([[:xdigit:]]{1,6}) wqe\[(\d{1,5})\]`)
)

// loggedSyndromes explains the errors that a log gives in words, except those
// of which it also has a dump.
func loggedSyndromes(lines []logLine, dumped []Entry) (entries []Entry) {
	seen := map[[2]any]bool{}
	for _, e := range dumped {
		seen[[2]any{e.value("syndrome"), e.value("vendor_err_synd")}] = true
	}
	for i, l := range lines {
		m := syndromesPattern.FindStringSubmatch(l.text)
		if m == nil {
			continue
		}
		syndrome, vendor := number(m[1], 16), number(m[2], 16)
		if seen[[2]any{syndrome, vendor}] {
			continue
		}
		e := Entry{Kind: cqeKind}
		if q := queueOf(lines[i:]); q != nil {
			qpn, counter := number(q[1], 16), uint32(number(q[2], 10))
			e.Summary = fmt.Sprintf("error on QP %v, WQE %d: ", qpn, counter)
			e.add("qpn", qpn)
			e.add("wqe_counter", counter)
		}
		e.Summary += e.addSyndromes(mlx5.Syndrome(syndrome), mlx5.VendorSyndrome(vendor))
		if m[3] != "" {
			e.add("hw_err_synd", number(m[4], 10))
			e.add("hw_synd_type", uint8(number(m[3], 10)))
		}
		entries = append(entries, e)
	}
	return entries
}

// queueOf finds the QP and the WQE, which UCX names on the same line or the next.
func queueOf(lines []logLine) []string {
	for i, l := range lines[:min(3, len(lines))] {
		if i > 0 && syndromesPattern.MatchString(l.text) {
			break
		}
		if m := queuePattern.FindStringSubmatch(l.text); m != nil {
			return m
		}
	}
	return nil
}

// number converts digits that a pattern has already vetted.
func number(digits string, base int) hex32 {
	n, _ := strconv.ParseUint(digits, base, 32)
	return hex32(n)
}

func (e *Entry) value(name string) any {
	for _, f := range e.Fields {
		if f.Name == name {
			return f.Value
		}
	}
	return nil
}

package decode

import (
	"iter"
	"slices"
	"strings"
)

// Mail programs take a log for a paragraph: they join its lines, break them
// anywhere, and put quote marks in front. This file undoes that.

var months = strings.Fields("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec")

func unquote(line string) string { return strings.TrimLeft(line, "> ") }

// splitJoined cuts a line wherever a dump's digits are followed by the start of another line of the log.
func splitJoined(line string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for t := nextToken(line, 0); t.exists(); t = nextToken(line, t.end) {
			if !startsRecord(line[t.end:], len(t.digits)) || inCharacterColumn(line[start:t.end]) {
				continue
			}
			if !yield(line[start:t.end]) {
				return
			}
			start = t.end + len(" ")
		}
		yield(line[start:])
	}
}

// startsRecord reports whether what follows a group of so many digits is a
// timestamp or a rank in brackets, syslog's date, or the offset of another row.
func startsRecord(rest string, digits int) bool {
	rest, spaced := strings.CutPrefix(rest, " ")
	if !spaced || digits != 2 && digits != 8 {
		return false
	}
	if strings.HasPrefix(rest, "[") {
		return true
	}
	const offsetLen = len("00000010")
	n := skip(rest[:min(len(rest), offsetLen+1)], 0, isWord)
	if n == offsetLen {
		return digits == 2 && strings.HasPrefix(rest, "0000") && strings.HasPrefix(rest[n-1:], "0:")
	}
	return n == len("Jan") && slices.Contains(months, rest[:n])
}

// inCharacterColumn reports whether a line has come to where a dump repeats its bytes as text.
func inCharacterColumn(line string) bool {
	tail := line[max(len(line)-len("  |")-rowLen, 0):]
	return len(line) > 3*rowLen && (strings.Contains(tail, "  ") || strings.Contains(tail, "|"))
}

// keepFifthWords takes the first of five words for data after all, if no row next to it counts on from it.
func keepFifthWords(lines []logLine) {
	for i := range lines {
		l := &lines[i]
		if !l.fiveWords || !l.hasOffset || !l.bare {
			continue
		}
		alone, counts := true, false
		for _, step := range []int{-1, 1} {
			if j := i + step; j >= 0 && j < len(lines) && lines[j].bare {
				alone = false
				counts = counts || lines[j].hasOffset && lines[j].offset == l.offset+uint64(step*rowLen)
			}
		}
		if !alone && !counts {
			l.data, l.hasOffset = append(be.AppendUint32(nil, uint32(l.offset)), l.data...), false
		}
	}
}

// joinRows puts together each row that was broken over lines.
func joinRows(lines []logLine) []logLine {
	joined := lines[:0]
	for i := 0; i < len(lines); i++ {
		l := lines[i]
		if n := continuations(&l, lines[i+1:]); n > 0 {
			l = newLine(l.number, paragraph(l.text, lines[i+1:][:n]))
			i += n
		}
		joined = append(joined, l)
	}
	return joined
}

func paragraph(first string, rest []logLine) string {
	for _, l := range rest {
		first = strings.TrimRight(first, " ") + " " + unquote(l.text)
	}
	return first
}

// continuations returns how many of the lines after l make its row whole, or 0 if they do not.
func continuations(l *logLine, after []logLine) int {
	if len(l.data) >= rowLen {
		return 0
	}
	_, end := longestRun(l.text)
	have, groupDigits := end.digits(), len(end.first.digits)
	switch rest := strings.TrimSpace(l.text[end.last.end:]); {
	case rest == ":" && end.groups == 1 && groupDigits == 8: // an offset, and no bytes yet
		have, groupDigits = 0, 2
	case rest != "" || groupDigits != 2 && groupDigits != 8:
		return 0
	}
	for i, next := range after[:min(len(after), rowLen)] {
		text := unquote(next.text)
		r, following := runFrom(text, nextToken(text, 0))
		have += r.digits()
		switch {
		case r.first.start != 0 || len(r.first.digits) != groupDigits || following.digits != "":
			return 0
		case have == 2*rowLen:
			return i + 1
		case have > 2*rowLen || following.exists():
			return 0
		}
	}
	return 0
}

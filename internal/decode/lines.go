package decode

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A log is read whole, up to these limits.
const (
	maxPaste = 16 << 20
	maxLines = 250_000
)

type logLine struct {
	number int
	text   string
	row
	writer int // the line on which the process that wrote it first shows
}

func newLine(number int, text string) logLine {
	return logLine{number: number, text: text, row: readRow(text)}
}

// isData tells a row of a dump from a line that merely has numbers in it.
func (l *logLine) isData() bool {
	n := len(l.data)
	if l.width >= rowLen && !l.bare { // a hash or a GID, unless it is long
		return n >= 3*rowLen
	}
	return n > 0 && n%rowLen == 0 || l.hasOffset && n >= rowLen/2 || l.bare && n >= 4
}

var (
	terminalEscape = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)
	// timestamp also takes in the padding of dmesg's.
	timestamp = regexp.MustCompile(`\d+:\d\d:\d\d([.,]\d+)?| *\d+\.\d{3,}`)
)

// readLog returns a log's lines as their programs wrote them, each program's together.
func readLog(r io.Reader) ([]logLine, error) {
	var all strings.Builder
	_, err := io.Copy(&all, io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxPaste+1))
	if err != nil {
		return nil, err
	}
	if all.Len() > maxPaste {
		return nil, fmt.Errorf("the text is past the limit of %d MiB: cut out the part with the dump", maxPaste>>20)
	}
	text := all.String()
	if strings.Contains(text, "\x1b[") {
		text = terminalEscape.ReplaceAllString(text, "")
	}
	text = strings.Map(plainSpace, strings.ReplaceAll(text, "\r\n", "\n"))

	var lines []logLine
	number := 0
	for line := range strings.Lines(text) {
		number++
		for record := range splitJoined(strings.TrimSuffix(line, "\n")) {
			if len(lines) == maxLines {
				return nil, fmt.Errorf("the text is past the limit of %d lines: cut out the part with the dump",
					maxLines)
			}
			lines = append(lines, newLine(number, record))
		}
	}
	keepFifthWords(lines)
	return untangle(joinRows(lines)), nil
}

func plainSpace(r rune) rune {
	switch r {
	case '\r':
		return '\n'
	case '\t', '\u00a0', '\u2007', '\u2009', '\u202f', '\u3000':
		return ' '
	case '\u200b', '\ufeff':
		return -1
	}
	return r
}

// withoutTimes returns the start of a line, where its writer's name is, without what changes from line to line.
func withoutTimes(text string) string {
	const longestPrefix = 256
	return timestamp.ReplaceAllString(unquote(text[:min(len(text), longestPrefix)]), "")
}

// untangle groups lines by their prefix, if several processes have written
// their dumps into one log at once.
func untangle(lines []logLine) []logLine {
	const maxWriters = 1024
	writers, rows := map[string]int{}, map[string]int{}
	last, tangled := "", false
	for _, l := range lines {
		if !l.isData() {
			continue
		}
		prefix := withoutTimes(l.prefix)
		rows[prefix]++
		if rows[prefix] == 1 {
			writers[prefix] = l.number
		} else if prefix != last {
			tangled = true
		}
		last = prefix
	}
	for prefix, n := range rows {
		// A prefix that differs only in spaces or on one line is no writer's.
		tangled = tangled && n > 1 && strings.TrimSpace(prefix) != ""
	}
	if !tangled || len(writers) > maxWriters {
		return lines
	}
	for i := range lines {
		for text := withoutTimes(lines[i].text); text != "" && lines[i].writer == 0; text = text[:len(text)-1] {
			lines[i].writer = writers[text]
		}
	}
	slices.SortStableFunc(lines, func(a, b logLine) int { return cmp.Compare(a.writer, b.writer) })
	return lines
}

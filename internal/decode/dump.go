package decode

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const rowLen = 16

type subject int

const (
	anySubject subject = iota
	cqeSubject
	wqeSubject
)

// What libmlx5, Linux and DPDK print before a dump, or in front of its rows.
var (
	cqeTitle = regexp.MustCompile(`(?i)got completion with error|dump (error )?cqe|error cqe|WC error:`)
	wqeTitle = regexp.MustCompile(`(?i)dump wqe|wqe dump`)
)

const cqeRowPrefix = "cqe_dump:"

// A dump is the bytes of some rows that belong together.
type dump struct {
	line    int // of its first row
	subject subject
	data    []byte
	breaks  []int // where other lines came between its rows
	width   int

	hostOrder bool
	err       error // the first damage
}

func (d *dump) fail(line int, format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("line %d: "+format, append([]any{line}, args...)...)
	}
}

type logLine struct {
	number int
	text   string
	row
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
	lineBreak      = regexp.MustCompile(`\r\n?|\n`)
	finalOffset    = regexp.MustCompile(`^000[[:xdigit:]]{2,4}0$`) // with which hexdump ends
	// timestamp also takes in the padding of dmesg's.
	timestamp = regexp.MustCompile(`\d+:\d\d:\d\d([.,]\d+)?| *\d+\.\d{3,}`)
)

func splitLines(text string, limit int) (lines []logLine) {
	for i, line := range lineBreak.Split(terminalEscape.ReplaceAllString(text, ""), limit) {
		line = strings.Map(plainSpace, line)
		lines = append(lines, logLine{i + 1, line, readRow(line)})
	}
	return lines
}

func plainSpace(r rune) rune {
	switch r {
	case '\t', '\u00a0', '\u2007', '\u2009', '\u202f', '\u3000':
		return ' '
	case '\u200b', '\ufeff':
		return -1
	}
	return r
}

// untangle groups lines by their prefix, if several processes have written
// their dumps into one log at once.
func untangle(lines []logLine) []logLine {
	const maxWriters = 1024
	writers, rows := map[string]int{}, map[string]int{}
	last, tangled := "", false
	for _, l := range lines {
		if l.isData() {
			prefix := timestamp.ReplaceAllString(l.prefix, "")
			if rows[prefix]++; rows[prefix] == 1 {
				writers[prefix] = l.number
			} else if prefix != last {
				tangled = true
			}
			last = prefix
		}
	}
	for prefix, n := range rows {
		// A prefix that differs only in spaces or on one line is no writer's.
		tangled = tangled && n > 1 && strings.TrimSpace(prefix) != ""
	}
	if !tangled || len(writers) > maxWriters {
		return lines
	}
	order := make([]int, len(lines)+1)
	for _, l := range lines {
		text, longest := timestamp.ReplaceAllString(l.text, ""), -1
		for prefix, first := range writers {
			if len(prefix) > longest && strings.HasPrefix(text, prefix) {
				order[l.number], longest = first, len(prefix)
			}
		}
	}
	slices.SortStableFunc(lines, func(a, b logLine) int { return cmp.Compare(order[a.number], order[b.number]) })
	return lines
}

// A dumpFinder collects the dumps in a log.
type dumpFinder struct {
	dumps    []*dump
	open     *dump
	subject  subject  // that the last title announced
	last     *logLine // the last row of open
	repeated bool     // hexdump has left out copies of it
	restored int      // bytes of such copies
}

func findDumps(lines []logLine) []*dump {
	var f dumpFinder
	var previous *logLine // that is not blank
	for i := range lines {
		l := &lines[i]
		text := strings.TrimSpace(l.text)
		switch isData := l.isData(); {
		case cqeTitle.MatchString(text):
			f.open, f.subject = nil, cqeSubject
			f.addIf(isData, l)
		case wqeTitle.MatchString(text):
			f.open, f.subject = nil, wqeSubject
			f.addIf(isData, l)
		case f.open != nil && f.last.hasOffset && text == "*":
			f.repeated = true
		case f.open != nil && f.last.hasOffset && len(f.last.data) >= rowLen && finalOffset.MatchString(text):
			offset, _ := strconv.ParseUint(text, f.last.base, 64)
			f.fillTo(offset)
		case isData:
			f.add(l)
			if previous != nil && !previous.isData() {
				f.checkNeighbour(previous, l)
			}
		case f.open != nil:
			f.open.breaks = append(f.open.breaks, len(f.open.data))
			if previous == f.last {
				f.checkNeighbour(l, f.last)
			}
		}
		if text != "" {
			previous = l
		}
	}
	return f.dumps
}

func (f *dumpFinder) addIf(isData bool, l *logLine) {
	if isData {
		f.add(l)
	}
}

func (f *dumpFinder) add(l *logLine) {
	if f.open != nil && l.hasOffset && f.last.hasOffset {
		f.checkOffset(l)
	} else if f.open != nil && l.hasOffset != f.last.hasOffset && len(f.open.data)%rowLen == 0 && len(l.data) >= rowLen {
		f.open = nil // another tool's dump
	}
	if f.open == nil {
		f.open = &dump{line: l.number, subject: f.subject, width: l.width}
		f.dumps, f.subject = append(f.dumps, f.open), anySubject
	}
	if strings.Contains(l.prefix, cqeRowPrefix) {
		f.open.subject = cqeSubject
	}
	f.open.data = append(f.open.data, l.data...)
	f.open.hostOrder = f.open.hostOrder || l.hostOrder
	f.last, f.repeated = l, false
}

// checkOffset ends the open dump if l starts another.
func (f *dumpFinder) checkOffset(l *logLine) {
	f.fillTo(l.offset)
	switch want := f.last.offset + uint64(len(f.last.data)); {
	case l.offset == want:
	case l.offset == 0 && f.last.offset > 0, l.offset == 0 && len(f.open.data) != rowLen:
		f.open = nil
	default:
		f.open.fail(l.number, "the offset is %#x, but line %d has %d bytes at %#x: a row is missing, repeated or mistyped",
			l.offset, f.last.number, len(f.last.data), f.last.offset)
	}
}

// checkNeighbour fails the dump if a line next to one of its rows looks like a
// row that has been damaged.
func (f *dumpFinder) checkNeighbour(l, good *logLine) {
	groups := 0
	for _, t := range tokenize(l.text[min(len(good.prefix), len(l.text)):]) {
		if len(t.digits) == 2*good.width {
			groups++
		}
	}
	if groups >= 2 && groups*good.width >= len(good.data)/2 {
		f.open.fail(l.number, "it looks like a row of the dump, but not like the %d bytes on line %d: is a digit missing or mistyped?", len(good.data), good.number)
	}
}

// fillTo restores the equal rows that hexdump shows as a star.
func (f *dumpFinder) fillTo(offset uint64) {
	for n := uint64(len(f.last.data)); f.repeated && f.last.offset+n < offset; f.last.offset += n {
		if f.restored += len(f.last.data); f.restored > maxPaste/rowLen {
			f.open.fail(f.last.number, "the stars stand for more than %d bytes", maxPaste/rowLen)
			break
		}
		f.open.data = append(f.open.data, f.last.data...)
	}
	f.repeated = false
}

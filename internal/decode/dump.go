package decode

import (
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
	cqeTitles   = []string{"got completion with error", "dump cqe", "error cqe", "wc error:"}
	wqeTitles   = []string{"dump wqe", ethernetTitle}
	finalOffset = regexp.MustCompile(`^000[[:xdigit:]]{2,4}0$`) // with which hexdump ends
)

// ethernetTitle is Linux's, for a WQE of its Ethernet driver.
const ethernetTitle = "wqe dump"

func containsAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

const cqeRowPrefix = "cqe_dump:"

// A title is what the line before a dump says about it.
type title struct {
	subject  subject
	queue    uint32 // that failed, if it is named
	ethernet bool
}

// A dump is the bytes of some rows that belong together.
type dump struct {
	line int // of its first row
	title
	data   []byte
	breaks []int // where other lines came between its rows
	width  int

	hostOrder bool
	err       error // the first damage
}

func (d *dump) fail(line int, format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("line %d: "+format, append([]any{line}, args...)...)
	}
}

// A dumpFinder collects the dumps in a log.
type dumpFinder struct {
	dumps    []*dump
	open     *dump
	title    title    // of the next dump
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
		lower, isData := strings.ToLower(text), l.isData()
		switch {
		case containsAny(lower, cqeTitles):
			f.open, f.title = nil, title{subject: cqeSubject, queue: queueNamed(text, lines[i+1:])}
			f.addIf(isData, l)
		case containsAny(lower, wqeTitles):
			f.open, f.title = nil, title{subject: wqeSubject, ethernet: strings.Contains(lower, ethernetTitle+": wq")}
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

// queueNamed returns the queue in Linux's title, which may go on in the next line, or 0.
func queueNamed(title string, after []logLine) uint32 {
	if !strings.Contains(title, "cqn") {
		return 0
	}
	m := linuxQueue.FindStringSubmatch(sentence(title, after[:min(len(after), 1)]))
	if m == nil {
		return 0
	}
	return uint32(number(m[1], 16))
}

func (f *dumpFinder) addIf(isData bool, l *logLine) {
	if isData {
		f.add(l)
	}
}

func (f *dumpFinder) add(l *logLine) {
	if f.open != nil && l.hasOffset && f.last.hasOffset {
		f.checkOffset(l)
	} else if f.open != nil && l.hasOffset != f.last.hasOffset &&
		len(f.open.data)%rowLen == 0 && len(l.data) >= rowLen {
		f.open = nil // another tool's dump
	}
	if f.open == nil {
		f.open = &dump{line: l.number, title: f.title, width: l.width}
		f.dumps, f.title = append(f.dumps, f.open), title{}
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
	case l.offset == want: // the dump goes on
	case l.offset == 0 && f.last.offset > 0, l.offset == 0 && len(f.open.data) != rowLen:
		f.open = nil
	default:
		f.open.fail(l.number,
			"the offset is %#x, but line %d has %d bytes at %#x: a row is missing, repeated or mistyped",
			l.offset, f.last.number, len(f.last.data), f.last.offset)
	}
}

// checkNeighbour fails the dump if a line next to one of its rows looks like a
// row that has been damaged.
func (f *dumpFinder) checkNeighbour(l, good *logLine) {
	groups, text := 0, l.text[min(len(good.prefix), len(l.text)):]
	for t := nextToken(text, 0); t.exists(); t = nextToken(text, t.end) {
		if len(t.digits) == 2*good.width {
			groups++
		}
	}
	if groups >= 2 && groups*good.width >= len(good.data)/2 {
		f.open.fail(l.number, "it looks like a row of the dump, but not like the %d bytes on line %d: "+
			"is a digit missing or mistyped?", len(good.data), good.number)
	}
}

// fillTo restores the equal rows that hexdump shows as a star.
func (f *dumpFinder) fillTo(offset uint64) {
	for n := uint64(len(f.last.data)); f.repeated && f.last.offset+n < offset; f.last.offset += n {
		f.restored += len(f.last.data)
		if f.restored > maxPaste/rowLen {
			f.open.fail(f.last.number, "the stars stand for more than %d bytes", maxPaste/rowLen)
			break
		}
		f.open.data = append(f.open.data, f.last.data...)
	}
	f.repeated = false
}

package decode

import (
	"regexp"
	"strconv"
	"strings"
)

// Most programs log a failed completion in words, and not as a dump. Each has a phrase of its own.

// A phrase is one program's way to say it.
type phrase struct {
	keyword string // in lower case; the pattern is tried only where it stands
	pattern *regexp.Regexp
	explain func(match []string, text string) Entry
}

const hexNumber = `0x([[:xdigit:]]{1,16})\b`

func pattern(text string) *regexp.Regexp { return regexp.MustCompile(`(?i)` + text) }

var phrases = []phrase{
	// UCX's mlx5 transports, and Linux.
	{
		"synd",
		pattern(`^synd(?:rome)? 0x([[:xdigit:]]{1,2}),? vend(?:or syndrome)? 0x([[:xdigit:]]{1,2})\b` +
			`(?: hw_synd (\d{1,2})/(\d{1,3}))?`),
		explainSyndromes,
	},
	// NCCL has said "error 12", then "status=12", then "status=IBV_WC_RETRY_EXC_ERR(12)".
	{
		"net/ib",
		pattern(`^NET/IB ?: Got completion (?:from peer (?:\S+ )?)?with (?:error |status=)(?:\w+\()?(\d{1,3})\b` +
			`(?:.*?vendor[ _]err[ =](\d{1,10})\b)?`),
		explainNCCL,
	},
	// perftest.
	{"failed", pattern(`^Failed status (\d{1,3}): wr_id -?\d+ syndrom ` + hexNumber), explainPerftest},
	// UCX's verbs transports.
	{
		"completion",
		pattern(`^completion(?:\[\d+\])? with error(?: on qp 0x\w+| on \S+)?: ([a-z ]+?),? ` +
			`(?:\[[^\]]*)?(?:vendor_err|syndrome) ` + hexNumber),
		explainUCXVerbs,
	},
}

// A phrase, with what belongs to it, lies within this much text after its keyword, and so many lines.
const (
	phraseLen   = 600
	phraseLines = 6
)

// loggedErrors explains each phrase in a log.
func loggedErrors(lines []logLine, emit func(Entry)) {
	for i, l := range lines {
		for t := nextToken(l.text, 0); t.exists(); t = nextToken(l.text, t.end) {
			p := phraseAt(l.text[t.start:])
			if p == nil {
				continue
			}
			text := sentence(l.text[t.start:], lines[i+1:])
			if m := p.pattern.FindStringSubmatch(untilRepeated(text, p.keyword)); m != nil {
				before := l.text[max(t.start-phraseLen/4, 0):t.start]
				emit(p.explain(m, before+untilRepeated(text, p.keyword)))
			}
		}
	}
}

func phraseAt(text string) *phrase {
	for i := range phrases {
		if hasKeyword(text, phrases[i].keyword) {
			return &phrases[i]
		}
	}
	return nil
}

func hasKeyword(text, keyword string) bool {
	return len(text) >= len(keyword) && text[0]|0x20 == keyword[0] && strings.EqualFold(text[:len(keyword)], keyword)
}

// sentence returns the start of a text and of the lines that it may have been wrapped onto, with single spaces.
func sentence(first string, rest []logLine) string {
	b := make([]byte, 0, phraseLen)
	add := func(text string) {
		for _, c := range []byte(text[:min(len(text), phraseLen-len(b))]) {
			if c != ' ' || len(b) > 0 && b[len(b)-1] != ' ' {
				b = append(b, c)
			}
		}
	}
	add(first)
	for _, l := range rest[:min(len(rest), phraseLines)] {
		add(" ")
		add(unquote(l.text[:min(len(l.text), phraseLen)]))
	}
	return string(b)
}

// untilRepeated cuts a text where the next error of its kind begins, lest one borrow the other's numbers.
func untilRepeated(text, keyword string) string {
	for i := 1; i < len(text); i++ {
		if hasKeyword(text[i:], keyword) && !strings.HasSuffix(text[:i], "vendor ") && !isWord(text[i-1]) {
			return text[:i]
		}
	}
	return text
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

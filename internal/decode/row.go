package decode

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
)

// A row is the hexadecimal on one line of a log, whatever surrounds it.
type row struct {
	data   []byte
	width  int    // bytes in each group of digits
	prefix string // what precedes the offset or the data
	bare   bool   // nothing on the line but the data, an offset and punctuation

	offset    uint64
	base      int
	hasOffset bool
	hostOrder bool // from a tool that prints words in its host's byte order
}

// A token is a word of a line. Dots, dashes and the colons of a time keep
// timestamps and names in one piece.
type token struct {
	start, end int
	digits     string // without 0x; empty unless the word is hexadecimal
}

var (
	wordPattern   = regexp.MustCompile(`\b\d\d?:\d\d:\d\d(?:[.,]\d+|\b)|\w+(?:[-./=]\w+)*`)
	colonBytes    = regexp.MustCompile(`(?:[[:xdigit:]]{2}:){15,}[[:xdigit:]]{2}`)
	symbolPattern = regexp.MustCompile(`(0x[[:xdigit:]]+) <[^>]*>:`) // gdb's, after an address
)

func tokenize(line string) (tokens []token) {
	for _, at := range wordPattern.FindAllStringIndex(line, -1) {
		digits := strings.TrimPrefix(strings.ToLower(line[at[0]:at[1]]), "0x")
		if strings.Trim(digits, "0123456789abcdef") != "" {
			digits = ""
		}
		tokens = append(tokens, token{at[0], at[1], digits})
	}
	return tokens
}

func isGroup(digits string) bool {
	n := len(digits)
	return n == 2 || n == 4 || n == 8 || n == 16 || n >= 32 && n%2 == 0
}

// readRow finds the longest run of equal groups of digits on a line.
func readRow(line string) (r row) {
	line = colonBytes.ReplaceAllStringFunc(line, func(s string) string { return strings.ReplaceAll(s, ":", " ") })
	line = symbolPattern.ReplaceAllString(line, "$1:")
	tokens := tokenize(line)
	first, end, longest := 0, 0, 0
	for i := 0; i < len(tokens); {
		j := runEnd(line, tokens, i)
		if n := (j - i) * len(tokens[i].digits); n > longest {
			first, end, longest = i, j, n
		}
		i = max(j, i+1)
	}
	if longest == 0 {
		return r
	}

	r.width, r.prefix = len(tokens[first].digits)/2, line[:tokens[first].start]
	before := first
	// Five words in a row are an offset and four words.
	if r.width == 4 && end-first == 5 && strings.HasPrefix(tokens[first].digits, "00000") && strings.HasSuffix(tokens[first].digits, "0") {
		first++
	}
	if first > 0 && r.readOffset(line, tokens[first-1]) {
		r.prefix, before = line[:tokens[first-1].start], first-1
	}
	for i, t := range tokens[first:end] {
		if i > 0 && len(r.data) == 16 && isCharacterColumn(line[tokens[first+i-1].end:]) && r.hasOffset {
			break
		}
		r.data, _ = hex.AppendDecode(r.data, []byte(t.digits))
	}
	r.bare = before == 0 && end == len(tokens)
	return r
}

// runEnd returns the end of the run of groups that starts at tokens[i].
func runEnd(line string, tokens []token, i int) int {
	if !isGroup(tokens[i].digits) {
		return i
	}
	j, colons := i+1, false
	for ; j < len(tokens) && len(tokens[j].digits) == len(tokens[i].digits); j++ {
		gap := line[tokens[j-1].end:tokens[j].start]
		if j == i+1 {
			// UCX joins words with colons. A prefix may end in one too.
			colons = gap == ":" && j+1 < len(tokens) && line[tokens[j].end:tokens[j+1].start] == ":"
		}
		if colons != (gap == ":") || !colons && strings.Trim(gap, " ,;\"'`|") != "" {
			break
		}
	}
	return j
}

// readOffset takes the token before the data for its offset or address, unless
// it looks more like a rank, a line number or a process ID.
func (r *row) readOffset(line string, t token) bool {
	// Of the tools with seven digits, hexdump groups bytes in twos and od counts in octal.
	if r.base = 16; len(t.digits) == 7 && r.width != 2 {
		r.base = 8
	}
	offset, err := strconv.ParseUint(t.digits, r.base, 64)
	if err != nil || len(t.digits) < 4 || offset%8 != 0 {
		return false
	}
	next := line[t.end]
	address := strings.HasPrefix(line[t.start:], "0x") && len(t.digits) >= 6
	padded := t.digits[0] == '0' || len(t.digits) == 16
	if !address && !padded || next != ':' && next != ' ' {
		return false
	}
	od := (len(t.digits) == 6 || len(t.digits) == 7) && next == ' ' // or hexdump
	r.offset, r.hasOffset, r.hostOrder = offset, true, r.width > 1 && (address || od)
	return true
}

// isCharacterColumn reports whether the rest of a line is 16 bytes as text.
func isCharacterColumn(rest string) bool {
	return (strings.HasPrefix(rest, "  ") || strings.HasPrefix(rest, " |")) && len(strings.Trim(rest, " |")) <= 16
}

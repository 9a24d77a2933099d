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
	fiveWords bool // the offset looks just like the four words after it
	hostOrder bool // from a tool that prints words in its host's byte order
}

// symbolPattern is gdb's name for an address.
var symbolPattern = regexp.MustCompile(`(0x[[:xdigit:]]+) <[^>]*>:`)

// readRow finds the longest run of equal groups of digits on a line.
func readRow(line string) (r row) {
	const longestGDBLine = 4096
	line = spaceColonBytes(line)
	if len(line) <= longestGDBLine && strings.Contains(line, ">:") {
		line = symbolPattern.ReplaceAllString(line, "$1:")
	}
	groups, _ := longestRun(line)
	if groups.digits() == 0 {
		return r
	}

	lead := groups.first // the offset if there is one, or else the data
	r.width = len(lead.digits) / 2
	// Five words in a row are an offset and four words.
	if r.width == 4 && groups.groups == 5 && strings.HasPrefix(lead.digits, "00000") && lead.digits[7] == '0' {
		groups.before, groups.first = lead, nextToken(line, lead.end)
		r.fiveWords = line[lead.end] == ' '
	}
	if groups.before.exists() && r.readOffset(line, groups.before) {
		lead = groups.before
	}
	r.prefix = line[:lead.start]
	r.bare = nextToken(line, 0) == lead && !nextToken(line, groups.last.end).exists()
	r.data = make([]byte, 0, groups.digits()/2)
	for t := groups.first; ; t = nextToken(line, t.end) {
		r.data, _ = hex.AppendDecode(r.data, []byte(t.digits))
		if t.end == groups.last.end || len(r.data) == rowLen && r.hasOffset && isCharacterColumn(line[t.end:]) {
			return r
		}
	}
}

// readOffset takes the token before the data for its offset or address, unless
// it looks more like a rank, a line number or a process ID.
func (r *row) readOffset(line string, t token) bool {
	// Of the tools with seven digits, hexdump groups bytes in twos and od counts in octal.
	r.base = 16
	if len(t.digits) == 7 && r.width != 2 {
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

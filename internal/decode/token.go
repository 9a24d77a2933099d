package decode

import "strings"

// A log may be one line of many megabytes, so it is cut into words by hand, one at
// a time: regular expressions take a hundred times as long.

// A token is a word of a line. Dots, dashes and the colons of a time keep
// timestamps and names in one piece. The zero token is none.
type token struct {
	start, end int
	digits     string // without 0x; empty unless the word is hexadecimal
}

func (t token) exists() bool { return t.end > 0 }

func isDecimal(c byte) bool { return c >= '0' && c <= '9' }

func isHex(c byte) bool { return isDecimal(c) || c|0x20 >= 'a' && c|0x20 <= 'f' }

func isWord(c byte) bool { return isDecimal(c) || c == '_' || c|0x20 >= 'a' && c|0x20 <= 'z' }

// skip returns the first index from i on whose byte is not of a kind.
func skip(s string, i int, kind func(byte) bool) int {
	for i < len(s) && kind(s[i]) {
		i++
	}
	return i
}

// isAt reports whether s has a byte of a kind at i.
func isAt(s string, i int, kind func(byte) bool) bool { return i < len(s) && kind(s[i]) }

// nextToken returns the first word that starts at or after from.
func nextToken(line string, from int) token {
	start := from
	for start < len(line) && !isWord(line[start]) {
		start++
	}
	if start == len(line) {
		return token{}
	}
	if n := timeLen(line[start:]); n > 0 {
		return token{start: start, end: start + n}
	}
	end := skip(line, start, isWord)
	for isAt(line, end+1, isWord) && strings.IndexByte("-./=", line[end]) >= 0 {
		end = skip(line, end+1, isWord)
	}
	digits := line[start:end]
	if len(digits) > 1 && digits[0] == '0' && digits[1]|0x20 == 'x' {
		digits = digits[2:]
	}
	if skip(digits, 0, isHex) < len(digits) {
		digits = ""
	}
	return token{start, end, digits}
}

// timeLen returns the length of a time of day, such as 9:05:59.25, that starts s, or 0.
func timeLen(s string) int {
	n := skip(s[:min(2, len(s))], 0, isDecimal)
	if n == 0 {
		return 0
	}
	for range 2 {
		if !isAt(s, n+2, isDecimal) || s[n] != ':' || !isDecimal(s[n+1]) {
			return 0
		}
		n += len(":59")
	}
	if isAt(s, n+1, isDecimal) && (s[n] == '.' || s[n] == ',') {
		return skip(s, n+1, isDecimal)
	}
	if isAt(s, n, isWord) {
		return 0
	}
	return n
}

// A run is consecutive tokens with equally many digits.
type run struct {
	before, first, last token
	groups              int
}

func (r run) digits() int { return r.groups * len(r.first.digits) }

func isGroup(digits string) bool {
	n := len(digits)
	return n == 2 || n == 4 || n == 8 || n == 16 || n >= 32 && n%2 == 0
}

// runFrom returns the run that starts with a token, and the token after it.
func runFrom(line string, first token) (r run, after token) {
	r, after = run{first: first, last: first}, nextToken(line, first.end)
	if !isGroup(first.digits) {
		return r, after
	}
	colons := false
	for r.groups = 1; len(after.digits) == len(first.digits); r.groups++ {
		gap, next := line[r.last.end:after.start], nextToken(line, after.end)
		if r.groups == 1 {
			// UCX joins words with colons. A prefix may end in one too.
			colons = gap == ":" && next.exists() && line[after.end:next.start] == ":"
		}
		if colons != (gap == ":") || !colons && gap != " " && strings.Trim(gap, " ,;\"'`|") != "" {
			break
		}
		r.last, after = after, next
	}
	return r, after
}

// longestRun returns the run with the most digits on a line, and the last run.
func longestRun(line string) (longest, last run) {
	for t := nextToken(line, 0); t.exists(); {
		before := last.last
		last, t = runFrom(line, t)
		last.before = before
		if last.digits() > longest.digits() {
			longest = last
		}
	}
	return longest, last
}

// spaceColonBytes turns 16 or more bytes that are joined by colons into words, lest some pass for a time.
func spaceColonBytes(line string) string {
	if strings.Count(line, ":") < rowLen-1 {
		return line
	}
	isByte := func(i int) bool { return isAt(line, i+1, isHex) && isHex(line[i]) }
	b := []byte(line)
	for start := 0; start < len(b); start++ {
		end := start
		for isByte(end) && isByte(end+3) && line[end+2] == ':' {
			end += len("ff:")
		}
		if (end-start)/len("ff:") >= rowLen-1 {
			for colon := start + 2; colon < end; colon += len("ff:") {
				b[colon] = ' '
			}
		}
		start = end
	}
	return string(b)
}

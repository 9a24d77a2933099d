package main

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// newJSONEncoder returns an encoder whose output is safe on a terminal.
func newJSONEncoder(w io.Writer) *json.Encoder { return json.NewEncoder(controlEscaper{w}) }

func printJSON(w io.Writer, v any) error {
	encoder := newJSONEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// A controlEscaper escapes the controls that JSON lets through and a terminal obeys:
// DEL, C1 controls such as U+009B, and those that turn text around. A program chooses
// its own name. Each Write is one whole JSON value, where they can only be in strings.
type controlEscaper struct{ w io.Writer }

func (e controlEscaper) Write(value []byte) (int, error) {
	escaped := make([]byte, 0, len(value))
	for _, r := range string(value) {
		if r < unicode.MaxASCII || unicode.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	if _, err := e.w.Write(escaped); err != nil {
		return 0, err
	}
	return len(value), nil
}

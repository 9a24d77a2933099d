package decode

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// An Entry is a WQE or a CQE, explained. All its text is printable ASCII.
type Entry struct {
	Kind    string // such as "mlx5 CQE"
	Summary string // one line
	Fields  []Field
	Notes   []string
	Problem error // why a card would refuse it, or why it is not whole

	doubtful bool   // possible, but more likely misread
	wqe      *Entry // the WQE that failed, if a logged error describes it
}

// A Field is a value under the name that mlx5dv.h or mlx4dv.h gives it.
type Field struct {
	Name    string
	Value   any // to be printed with %v
	Meaning string
}

// String returns the kind and the summary, then a line for each field.
func (e Entry) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s\n", e.Kind, e.Summary)
	width := 0
	for _, f := range e.Fields {
		width = max(width, len(f.Name))
	}
	for _, f := range e.Fields {
		line := fmt.Sprintf("  %-*s  %-10v  %s", width, f.Name, f.Value, f.Meaning)
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	for _, note := range e.Notes {
		fmt.Fprintf(&b, "  note: %s\n", note)
	}
	if e.Problem != nil {
		fmt.Fprintf(&b, "  problem: %v\n", e.Problem)
	}
	return b.String()
}

// MarshalJSON implements json.Marshaler, keeping the fields in order.
func (e Entry) MarshalJSON() ([]byte, error) {
	var object, meanings fields
	for _, f := range e.Fields {
		if f.Meaning != "" {
			meanings.add(f.Name, f.Meaning)
		}
	}
	object.add("kind", e.Kind)
	object.add("summary", e.Summary)
	object.add("fields", fields(e.Fields))
	object.add("meanings", meanings)
	if len(e.Notes) > 0 {
		object.add("notes", e.Notes)
	}
	if e.Problem != nil {
		object.add("problem", e.Problem.Error())
	}
	return object.MarshalJSON()
}

func (e *Entry) add(name string, value any) { e.explain(name, value, "") }

func (e *Entry) explain(name string, value any, meaning string) {
	e.Fields = append(e.Fields, Field{name, value, meaning})
}

func (e *Entry) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// fields are the members of a JSON object, in order.
type fields []Field

func (f *fields) add(name string, value any) { *f = append(*f, Field{Name: name, Value: value}) }

func (f fields) MarshalJSON() ([]byte, error) { return f.appendJSON(nil), nil }

func (f fields) appendJSON(b []byte) []byte {
	b = append(b, '{')
	for i, field := range f {
		if i > 0 {
			b = append(b, ',')
		}
		value, _ := json.Marshal(field.Value) // numbers and text cannot fail
		b = append(append(strconv.AppendQuote(b, field.Name), ':'), value...)
	}
	return append(b, '}')
}

// hex32 is hexadecimal in text, and a number in JSON.
type hex32 uint32

func (h hex32) String() string { return "0x" + strconv.FormatUint(uint64(h), 16) }

// hex64 is hexadecimal text in JSON too, where readers would round a number.
type hex64 uint64

func (h hex64) String() string               { return "0x" + strconv.FormatUint(uint64(h), 16) }
func (h hex64) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

type choice struct {
	taken bool
	word  string
}

func chosen(choices ...choice) (words []string) {
	for _, c := range choices {
		if c.taken {
			words = append(words, c.word)
		}
	}
	return words
}

func list(choices ...choice) string { return strings.Join(chosen(choices...), ", ") }

func count[N int | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

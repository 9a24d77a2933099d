package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Parse reads a spec such as "drop,opcode=ack,nth=3".
func Parse(spec string) (Rule, error) {
	parts := strings.Split(spec, ",")
	r, err := newRule(trim(parts[0]))
	if err != nil {
		return Rule{}, err
	}
	// The shape comes first: "rate=0,03" is no complaint about a rate of 0.
	var settings [][2]string
	for _, part := range parts[1:] {
		switch name, value, ok := strings.Cut(part, "="); {
		case ok:
			settings = append(settings, [2]string{fold(trim(name)), trim(value)})
		case trim(part) != "":
			return Rule{}, fmt.Errorf(
				"%.64q is not KEY=VALUE; commas part the keys, so write numbers as 0.03 and 1000", trim(part))
		}
	}
	for i, s := range settings {
		if slices.ContainsFunc(settings[:i], func(earlier [2]string) bool { return earlier[0] == s[0] }) {
			return Rule{}, fmt.Errorf("%s is given twice", s[0])
		}
		if err := r.set(s[0], s[1]); err != nil {
			return Rule{}, err
		}
	}
	if err := r.checkWhole(); err != nil {
		return Rule{}, err
	}
	return r, nil
}

// trim removes what surrounds a word that was pasted or read from a file.
func trim(word string) string {
	const byteOrderMark = '\ufeff'
	return strings.TrimFunc(word, func(c rune) bool {
		return unicode.IsSpace(c) || c == byteOrderMark || unicode.Is(unicode.Quotation_Mark, c)
	})
}

func newRule(word string) (Rule, error) {
	kind, err := kinds.find("fault", word)
	if err != nil && strings.Contains(word, "=") {
		err = fmt.Errorf("%w; it comes first, and commas part it from its keys, as in drop,rate=0.03", err)
	}
	return Rule{Kind: Kind(kind.word)}, err
}

func (r *Rule) set(name, text string) error {
	if valid := strings.Fields(r.Kind.traits().keys); !slices.Contains(valid, name) {
		return unknown("key of "+string(r.Kind), name, valid)
	}
	if strings.Contains(text, "=") {
		return fmt.Errorf("%s=%.64q holds another key; commas part the keys", name, text)
	}
	k, _ := keys.lookup(name)
	if err := k.value.parse(r, text); err != nil {
		if must, ok := errors.AsType[mustBe](err); ok {
			return fmt.Errorf("%s must be %w, not %.64q", name, must, text)
		}
		return err
	}
	return nil
}

// checkWhole finds what is wrong between keys.
func (r *Rule) checkWhole() error {
	needs := r.Kind.traits().needs
	if k, ok := keys.lookup(needs); ok && k.value.format(r) == "" {
		return fmt.Errorf("%s needs %s=: %s", r.Kind, needs, expectation(k.value.parse(new(Rule), "")))
	}
	switch {
	case r.Rate != 0 && r.Nth != 0:
		return errors.New("rate and nth are two ways to pick; give one")
	case r.Opcode != "" && r.CM != 0:
		return errors.New("no packet matches both opcode and cm; give one")
	case r.Opcode == wordRecv && fromResponder(r.Status):
		return fmt.Errorf("no receive ends with %s, which tells of the answer to a send", wordFor(statuses, r.Status))
	case r.Peer != "" && r.Peer == r.Device:
		return fmt.Errorf("a partition needs two sides, but device and peer are both %.64q", r.Peer)
	}
	return nil
}

// expectation returns what a key's error says that its value should have been.
func expectation(err error) string {
	if word, ok := errors.AsType[*unknownWord](err); ok {
		return "one of " + strings.Join(word.valid, ", ")
	}
	return err.Error()
}

// checked holds a rule that was written in Go to all that Parse asks of a spec,
// and returns it as Parse would.
func (r Rule) checked() (Rule, error) {
	clean, err := newRule(string(r.Kind))
	for _, k := range keys {
		if text := k.value.format(&r); err == nil && text != "" {
			err = clean.set(k.word, text)
		}
	}
	if err != nil {
		return Rule{}, err
	}
	return clean, clean.checkWhole()
}

// String returns r's spec.
func (r Rule) String() string {
	parts := []string{string(r.Kind)}
	for _, k := range keys {
		if text := k.value.format(&r); text != "" {
			parts = append(parts, k.word+"="+text)
		}
	}
	return strings.Join(parts, ",")
}

package fault

import (
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/roce"
)

// A key reads and writes one field of a rule. A field that is zero has no text.
type key struct {
	parse  func(r *Rule, text string) error
	format func(r *Rule) string
}

func newKey[T comparable](field func(*Rule) *T, parse func(string) (T, error), format func(T) string) key {
	return key{
		parse: func(r *Rule, text string) (err error) {
			*field(r), err = parse(text)
			return err
		},
		format: func(r *Rule) string {
			if *field(r) == *new(T) {
				return ""
			}
			return format(*field(r))
		},
	}
}

// keys are in the order in which a spec is printed.
var keys = vocabulary[key]{
	{"device", newKey(func(r *Rule) *string { return &r.Device }, parseDevice, verbatim)},
	{"peer", newKey(func(r *Rule) *string { return &r.Peer }, parsePeer, verbatim)},
	{"qp", newKey(func(r *Rule) *roce.QPN { return &r.QP }, parseQPN, roce.QPN.String)},
	{"opcode", key{(*Rule).setOpcode, func(r *Rule) string { return r.Opcode }}},
	{"cm", wordKey(func(r *Rule) *cm.Kind { return &r.CM }, "CM message", cmMessages, "")},
	{"verb", newKey(func(r *Rule) *string { return &r.Verb }, parseVerb, verbatim)},
	{"status", wordKey(func(r *Rule) *cq.Status { return &r.Status }, "status", statuses, "ibv_wc_")},
	{"time", newKey(func(r *Rule) *time.Duration { return &r.Time }, durationFrom(1), time.Duration.String)},
	{"from", newKey(func(r *Rule) *netip.Addr { return &r.From }, parseAddr, netip.Addr.String)},
	{"to", newKey(func(r *Rule) *netip.Addr { return &r.To }, parseAddr, netip.Addr.String)},
	{"rate", newKey(func(r *Rule) *float64 { return &r.Rate }, parseRate, formatRate)},
	{"nth", newKey(func(r *Rule) *int { return &r.Nth }, parseCount, strconv.Itoa)},
	{"count", newKey(func(r *Rule) *int { return &r.Count }, parseCount, strconv.Itoa)},
	{"errno", wordKey(func(r *Rule) *syscall.Errno { return &r.Errno }, "errno", errnos, "")},
	{"after", newKey(func(r *Rule) *time.Duration { return &r.After }, durationFrom(0), time.Duration.String)},
	{"for", newKey(func(r *Rule) *time.Duration { return &r.For }, durationFrom(1), time.Duration.String)},
}

// mustBe describes the values of a key that takes more than a few words.
type mustBe string

func (m mustBe) Error() string { return string(m) }

func verbatim(text string) string { return text }

// wordKey is a key for a constant, given by its name, which may have the prefix
// that it has in C, or by its number.
func wordKey[T ~uint8 | ~uint16 | ~uintptr](field func(*Rule) *T, what string, l vocabulary[T], prefix string) key {
	return newKey(field, func(text string) (T, error) {
		if n, err := strconv.ParseUint(text, 10, 8); err == nil {
			text = wordFor(l, T(n))
		}
		if e, ok := l.lookup(strings.TrimPrefix(fold(text), prefix)); ok {
			return e.value, nil
		}
		return 0, unknown(what, text, l.words())
	}, func(value T) string { return wordFor(l, value) })
}

func parseVerb(text string) (string, error) {
	if e, ok := verbs.lookup(strings.TrimPrefix(fold(text), "ibv_")); ok {
		return e.word, nil
	}
	return "", unknown("verb", text, verbs.words())
}

func (r *Rule) setOpcode(text string) error {
	if r.Kind.traits().counts == packets {
		e, err := packetOpcodes.find("opcode of a packet", text)
		r.Opcode = e.word
		return err
	}
	e, err := requestOpcodes.find("opcode of a work request", text)
	r.Opcode = e.word
	return err
}

func parseDevice(text string) (string, error) {
	number, ok := strings.CutPrefix(fold(text), "mlx5_")
	if _, err := strconv.ParseUint(number, 10, 8); !ok || err != nil {
		return "", mustBe("a device's name, such as mlx5_0")
	}
	return fold(text), nil
}

func parsePeer(text string) (string, error) {
	if addr, err := parseAddr(text); err == nil {
		return addr.String(), nil
	}
	name, err := parseDevice(text)
	if err != nil {
		return "", mustBe("a device's name, such as mlx5_1, or an IP address")
	}
	return name, nil
}

func parseAddr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	addr = addr.Unmap().WithZone("")
	if err != nil || addr.IsUnspecified() || addr.IsMulticast() {
		return netip.Addr{}, mustBe("a unicast IP address")
	}
	return addr, nil
}

func parseQPN(text string) (roce.QPN, error) {
	const bits = 24
	base := 10
	digits, isHex := strings.CutPrefix(fold(text), "0x")
	if isHex {
		base = 16
	}
	// "000104" is what some tools print for 0x104.
	n, err := strconv.ParseUint(digits, base, bits)
	if err != nil || n == 0 || text[0] == '0' && !isHex {
		return 0, mustBe("a QP number from 1 to 0xffffff, such as 282 or 0x11a")
	}
	return roce.QPN(n), nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, mustBe("a whole number from 1")
	}
	return n, nil
}

func parseRate(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	if isPercent {
		number = trim(number) + "e-2" // a division would round 0.07% and 0.0007 apart
	}
	rate, err := strconv.ParseFloat(number, 64)
	if err != nil || !(rate > 0 && rate <= 1) {
		return 0, mustBe("above 0 and at most 1, such as 0.03 or 3%")
	}
	return rate, nil
}

func formatRate(rate float64) string { return strconv.FormatFloat(rate, 'g', -1, 64) }

// longest keeps sums of times far from overflow.
const longest = 1000 * time.Hour

func durationFrom(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		number := strings.TrimRight(strings.ToLower(text), "nuµμmsh")
		d, err := time.ParseDuration(trim(number) + strings.ToLower(text)[len(number):])
		if err != nil || d < least || d > longest {
			return 0, mustBe("a time with its unit, such as 200us, 5ms or 2s, above 0 and up to 1000h")
		}
		return d, nil
	}
}

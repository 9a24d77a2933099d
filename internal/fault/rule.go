// Package fault makes a fabric fail when it is told to, as lossy switches, pulled
// cables and firmware resets do by chance. A Rule says what goes wrong and when, and
// an Injector applies rules to a fabric's link, verbs and queues.
//
// Start with Injector.Add. Packets meet the rules in wire.carry, and all else in card.go.
package fault

import (
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/roce"
)

// Kind is what a rule does: the first word of its spec.
type Kind string

// The kinds of rule.
const (
	Drop      Kind = "drop"
	Duplicate Kind = "duplicate"
	Reorder   Kind = "reorder"
	Corrupt   Kind = "corrupt"
	Delay     Kind = "delay"
	ECN       Kind = "ecn"

	Fail     Kind = "fail"
	Complete Kind = "complete"

	QPError     Kind = "qp-error"
	CQOverrun   Kind = "cq-overrun"
	PortDown    Kind = "port-down"
	Partition   Kind = "partition"
	GIDChange   Kind = "gid-change"
	DeviceFatal Kind = "device-fatal"
)

// Rule is one fault. Each field is the key of that name in a spec, and is zero
// where the spec leaves the key out. rxe.Fault has the same fields, and says
// what they mean.
type Rule struct {
	Kind Kind

	Device string
	Peer   string
	QP     roce.QPN
	Opcode string
	CM     cm.Kind
	Verb   string

	Rate       float64
	Nth, Count int
	After, For time.Duration

	Time     time.Duration
	Errno    syscall.Errno
	Status   cq.Status
	From, To netip.Addr
}

// Random reports whether what r does depends on the seed.
func (r Rule) Random() bool { return r.Kind == Corrupt || r.Rate > 0 && r.Rate < 1 }

// A subject is what a rule looks at and counts.
type subject string

const (
	packets  subject = "packets"
	calls    subject = "calls"
	requests subject = "work requests"
)

// traits are the facts about one kind of rule.
type traits struct {
	counts subject
	keys   string // those that it takes
	needs  string // the one that it cannot do without
	// An incident happens to a QP or a device: once its time has come, or at the work
	// request that its rule picks. One that lasts is undone when its rule ends.
	incident, lasts bool
}

const (
	packetKeys = "device qp opcode cm rate nth count after for"
	queueKeys  = "device qp opcode rate nth count after for"
	deviceKeys = "device qp opcode nth after"
)

var kinds = vocabulary[traits]{
	{string(Drop), traits{counts: packets, keys: packetKeys}},
	{string(Duplicate), traits{counts: packets, keys: packetKeys}},
	{string(Reorder), traits{counts: packets, keys: packetKeys + " time"}},
	{string(Corrupt), traits{counts: packets, keys: packetKeys}},
	{string(ECN), traits{counts: packets, keys: packetKeys}},
	{string(Delay), traits{counts: packets, keys: packetKeys + " time", needs: "time"}},
	{string(Fail), traits{counts: calls, keys: "device qp verb rate nth count after for errno", needs: "verb"}},
	{string(Complete), traits{counts: requests, keys: queueKeys + " status", needs: "status"}},
	{string(QPError), traits{counts: requests, keys: queueKeys, incident: true}},
	{string(CQOverrun), traits{counts: requests, keys: queueKeys, incident: true}},
	{string(PortDown), traits{counts: requests, keys: deviceKeys + " for", incident: true, lasts: true}},
	{string(Partition), traits{counts: requests, keys: deviceKeys + " for peer", incident: true, lasts: true}},
	{string(GIDChange), traits{counts: requests, keys: deviceKeys + " for from to", incident: true, lasts: true}},
	{string(DeviceFatal), traits{counts: requests, keys: deviceKeys + " for", incident: true, lasts: true}},
}

// Synopsis lists each kind with its keys.
func Synopsis() string {
	var lines []string
	for _, k := range kinds {
		lines = append(lines, fmt.Sprintf("  %-13s %s", k.word, k.value.keys))
	}
	return strings.Join(lines, "\n")
}

func (k Kind) traits() traits {
	t, _ := kinds.lookup(string(k))
	return t.value
}

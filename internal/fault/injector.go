package fault

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
)

// MaxRules is how many rules a fabric can have at once.
const MaxRules = 1024

// An Injector applies rules to a fabric. Its callers hold the fabric's lock.
type Injector struct {
	core   *ibcore.Core
	seed   uint64
	rules  []*activeRule
	lastID int

	// Each hook sees only the rules that can act now. These slices are replaced,
	// never changed, since a rule may end while a hook goes through them.
	onPackets, onCalls, onRequests, partitions []*activeRule

	downs  map[*nic.Card]int // how many rules hold each port down
	fatals map[*nic.Card]int // and how many keep each card failed
	losses map[flow]loss
	packet roce.Packet
}

// New returns an injector with no rules. seed fixes all its random choices.
func New(f *ibcore.Core, seed uint64) *Injector {
	in := &Injector{
		core: f, seed: seed, downs: map[*nic.Card]int{}, fatals: map[*nic.Card]int{}, losses: map[flow]loss{},
	}
	if f.Diagnoser != nil {
		f.Diagnoser = blamer{f.Diagnoser, in}
	}
	return in
}

// Seed returns what New was given.
func (in *Injector) Seed() uint64 { return in.seed }

// Lossy reports whether a rule may have lost packets, or may do so now.
func (in *Injector) Lossy() bool {
	return slices.ContainsFunc(in.rules, func(r *activeRule) bool {
		return r.state != Waiting && (r.Kind == Drop || r.Kind == Corrupt || r.lasts)
	})
}

// State is where a rule is in its life.
type State string

// The states, in the order in which they come.
const (
	Waiting State = "waiting" // its time has not come
	Armed   State = "armed"   // it looks for matches
	Holding State = "holding" // it has fired, and its effect lasts
	Done    State = "done"
)

// Status is a rule and what it has done. Its JSON is what "rxed fault list --json"
// prints, so fields may be added but never changed.
type Status struct {
	ID      int    `json:"id"`
	Spec    string `json:"spec"`
	State   State  `json:"state"`
	Matched int    `json:"matched"`
	Fired   int    `json:"fired"`
	Rule    Rule   `json:"-"`
}

// NeverFired says of a rule that has not fired how far it got.
func (s Status) NeverFired() string {
	counts := string(s.Rule.Kind.traits().counts)
	if s.Matched == 1 {
		counts = strings.TrimSuffix(counts, "s")
	}
	why := fmt.Sprintf("%d %s matched", s.Matched, counts)
	if s.State == Waiting {
		why = "its time had not come"
	}
	return fmt.Sprintf("fault rule %d (%s) never fired: %s", s.ID, s.Spec, why)
}

// An activeRule is a rule that has been added.
type activeRule struct {
	Rule
	traits
	selector
	id             int
	state          State
	matched, fired int
	// Each rule draws from a stream of its own, so that adding one leaves the
	// choices of the others alone.
	random *rand.Rand
	timer  *timer.Timer // to its next state
	undo   []func()
	took   roce.GID // the address that gid-change has taken away
}

// Add puts all of the rules in force, or none.
func (in *Injector) Add(rules ...Rule) ([]Status, error) {
	if len(in.rules)+len(rules) > MaxRules {
		return nil, fmt.Errorf("a fabric can have %d fault rules, and has %d; remove some", MaxRules, len(in.rules))
	}
	added := make([]*activeRule, len(rules))
	for i, rule := range rules {
		var err error
		if added[i], err = in.prepare(rule); err != nil {
			return nil, fmt.Errorf("fault %.200q: %w", rule, err)
		}
	}
	for _, r := range added {
		in.lastID++
		r.id, r.random = in.lastID, rand.New(rand.NewPCG(in.seed, uint64(in.lastID)))
		in.rules = append(in.rules, r)
		if r.After == 0 {
			in.arm(r)
		} else {
			r.timer = in.core.Timers.After(r.After, func() { in.arm(r) })
		}
	}
	return statusOf(added), nil
}

func (in *Injector) prepare(rule Rule) (*activeRule, error) {
	rule, err := rule.checked()
	if err != nil {
		return nil, err
	}
	r := &activeRule{Rule: rule, traits: rule.Kind.traits(), state: Waiting}
	r.selector, err = newSelector(in.core, rule)
	return r, err
}

// Remove ends all of the rules, and undoes what they hold, or else ends none.
func (in *Injector) Remove(ids ...int) error {
	for _, id := range ids {
		if !slices.ContainsFunc(in.rules, func(r *activeRule) bool { return r.id == id }) {
			return fmt.Errorf("there is no fault rule %d", id)
		}
	}
	named := func(r *activeRule) bool { return slices.Contains(ids, r.id) }
	for _, r := range in.rules {
		if named(r) {
			in.end(r)
		}
	}
	in.rules = slices.DeleteFunc(in.rules, named)
	return nil
}

// Clear removes every rule.
func (in *Injector) Clear() {
	for _, r := range in.rules {
		in.end(r)
	}
	in.rules = nil
}

// List returns the rules in the order in which they were added.
func (in *Injector) List() []Status { return statusOf(in.rules) }

func statusOf(rules []*activeRule) []Status {
	list := make([]Status, len(rules))
	for i, r := range rules {
		list[i] = Status{r.id, r.String(), r.state, r.matched, r.fired, r.Rule}
	}
	return list
}

func (in *Injector) arm(r *activeRule) {
	in.enter(r, Armed)
	if !r.lasts {
		in.limitTime(r)
	}
	if r.incident && r.Nth == 0 && r.Rate == 0 && r.Count == 0 && r.Opcode == "" {
		in.applyToAll(r)
	}
}

func (in *Injector) limitTime(r *activeRule) {
	if r.For != 0 {
		r.timer = in.core.Timers.After(r.For, func() { in.end(r) })
	}
}

// try counts a match, and reports whether the rule fires on it.
func (in *Injector) try(r *activeRule) bool {
	if r.state != Armed {
		return false
	}
	r.matched++
	if r.matched < r.Nth || r.Rate != 0 && r.random.Float64() >= r.Rate {
		return false
	}
	in.noteFiring(r)
	return true
}

func (in *Injector) noteFiring(r *activeRule) {
	limit := math.MaxInt
	if r.Nth != 0 || r.incident && r.Rate == 0 {
		limit = 1
	}
	r.fired++
	switch {
	case r.lasts:
		in.enter(r, Holding)
		in.limitTime(r)
	case r.fired == cmp.Or(r.Count, limit):
		in.end(r)
	}
}

func (in *Injector) end(r *activeRule) {
	if r.timer != nil {
		r.timer.Stop()
	}
	for _, undo := range r.undo {
		undo()
	}
	r.undo = nil
	in.enter(r, Done)
}

// enter changes a rule's state, and leaves in the fabric only the hooks that
// some rule needs.
func (in *Injector) enter(r *activeRule, state State) {
	r.state = state
	armed := map[subject][]*activeRule{}
	in.partitions = nil
	for _, r := range in.rules {
		if r.state == Armed {
			armed[r.counts] = append(armed[r.counts], r)
		} else if r.state == Holding && r.Kind == Partition {
			in.partitions = append(in.partitions, r)
		}
	}
	in.onPackets, in.onCalls, in.onRequests = armed[packets], armed[calls], armed[requests]

	f := in.core
	f.InjectErrno, f.InjectStatus, f.Partitioned = nil, nil, nil
	if len(in.partitions) > 0 {
		f.Partitioned = in.isPartitioned
	}
	if len(in.onCalls) > 0 {
		f.InjectErrno = in.matchCall
	}
	if len(in.onRequests) > 0 {
		f.InjectStatus = in.matchRequest
	}
}

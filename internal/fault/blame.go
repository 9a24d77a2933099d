package fault

import (
	"fmt"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/transport"
)

// A request whose packets a rule took fails only later, as if its peer were silent.
// So the Injector remembers the losses of each flow, and adds the rule to that explanation.

// maxLosses is how many flows are remembered. Beyond that, all are forgotten.
const maxLosses = 1 << 16

type loss struct {
	rule *activeRule
	at   time.Duration // of the latest
}

func (in *Injector) noteLoss(f flow, r *activeRule) {
	if len(in.losses) == maxLosses {
		clear(in.losses)
	}
	in.losses[f] = loss{r, in.core.Timers.Now()}
}

// blamer is a transport.Diagnoser that also knows the rules.
type blamer struct {
	transport.Diagnoser
	in *Injector
}

func (b blamer) Explain(own transport.Snapshot, plain *diag.Failure) *diag.Failure {
	why := b.Diagnoser.Explain(own, plain)
	switch plain.Reason {
	case transport.ErrSilent, transport.ErrFellSilent, transport.ErrPortDown:
		if blame := b.in.blameSilence(&own, why.Reason); blame != "" {
			return why.Reason.Because("%v; %s", why, blame)
		}
	}
	return why
}

// blameSilence names the rule that kept a QP from getting an answer, or returns "".
func (in *Injector) blameSilence(own *transport.Snapshot, reason *diag.Reason) string {
	route := &own.Path.Route
	from, to := in.core.CardAt(route.Src), in.core.CardAt(route.Dst)
	for _, r := range in.rules {
		downs := r.Kind == PortDown && reason == transport.ErrPortDown && (r.selectsDevice(from) || r.selectsDevice(to))
		moves := r.Kind == GIDChange && (r.took == route.Src || r.took == route.Dst)
		if r.state == Holding && (downs || moves) {
			return fmt.Sprintf("fault rule %d (%v) asked for that", r.id, &r.Rule)
		}
	}
	// Only a loss during the last try can have ended it.
	since := in.core.Timers.Now() - 2*in.core.Scale(own.Attr.Timeout.Duration()) - lateTimer
	if l, ok := in.losses[flow{route.Dst, own.Path.DestQP}]; ok && l.at >= since {
		return fmt.Sprintf("fault rule %d (%v) took its packets", l.rule.id, &l.rule.Rule)
	}
	if l, ok := in.losses[flow{route.Src, own.Number}]; ok && l.at >= since {
		return fmt.Sprintf("fault rule %d (%v) took its answers", l.rule.id, &l.rule.Rule)
	}
	return ""
}

// lateTimer is how late a timeout may be noticed on a busy machine.
const lateTimer = time.Second

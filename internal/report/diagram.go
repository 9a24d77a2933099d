package report

import (
	"fmt"
	"strconv"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/explain"
	"github.com/rxed/rxed/roce"
)

// A diagram has four lifelines: the program and the QP that failed, then the
// peer's QP and its program. Arrows cross the three spans between them.
type diagram struct {
	Lifelines [4]lifeline
	Rows      []row
}

type lifeline struct {
	Name, Detail string
	Unknown      bool
}

type row struct {
	explain.Rung
	When string
	// Span and Way are classes of page.css.
	Span, Way string
}

func diagramOf(r *explain.Record) diagram {
	d := diagram{Lifelines: [4]lifeline{programOf(r.End), qpOf(r.End), qpOf(r.Peer), programOf(r.Peer)}}
	for _, rung := range r.Ladder {
		d.Rows = append(d.Rows, rowOf(rung))
	}
	return d
}

func programOf(e explain.End) lifeline {
	if e.PID == 0 {
		return lifeline{Name: "program", Detail: "not known", Unknown: true}
	}
	return lifeline{Name: "program", Detail: "pid " + strconv.Itoa(e.PID)}
}

func qpOf(e explain.End) lifeline {
	hasGID := e.GID != roce.GID{}
	name := "QP " + e.QPN.String()
	switch {
	case e.QPN == 0 && !hasGID:
		return lifeline{Name: "network", Detail: "no peer QP", Unknown: true}
	case e.Device == "":
		return lifeline{Name: name, Detail: e.GID.String(), Unknown: true}
	case !hasGID:
		return lifeline{Name: name, Detail: e.Device}
	default:
		return lifeline{Name: name, Detail: e.Device + " " + e.GID.String()}
	}
}

func rowOf(rung explain.Rung) row {
	r := row{Rung: rung, When: before(rung.Before), Span: "near", Way: "right"}
	switch {
	case rung.Kind == diag.TraceSent:
		r.Span = "wire"
	case rung.AtPeer:
		r.Span = "far"
	}
	// All but a CQE lead away from the program whose they are.
	if rung.AtPeer != (rung.Kind == diag.TraceCQE) {
		r.Way = "left"
	}
	return r
}

func before(d time.Duration) string {
	switch {
	case d < time.Microsecond:
		return "0"
	case d < time.Millisecond:
		return fmt.Sprintf("−%d µs", d.Microseconds())
	case d < time.Second:
		return fmt.Sprintf("−%.2f ms", d.Seconds()*1e3)
	}
	return fmt.Sprintf("−%.3f s", d.Seconds())
}

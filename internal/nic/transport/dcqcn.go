package transport

import (
	"math"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// This is DCQCN, the congestion control of RoCEv2. A switch whose queue is growing sets
// the explicit congestion notification (ECN) bits of a packet. The QP that receives it sends
// back a congestion notification packet (CNP). The QP that gets the CNP cuts its rate, the
// more deeply the more often that happens, and then creeps back up.

// Rates are in bytes a second.
const (
	lineRate     = 100e9 / 8
	leastRate    = 10e6 / 8
	additiveStep = 40e6 / 8

	betweenCNPs    = 50 * time.Microsecond
	recoveryPeriod = 300 * time.Microsecond
	// For this many periods after a cut, the rate only halves its way back to what it was.
	fastRecovery = 5
	// alphaGain is the weight of one period, or one CNP, in the estimate of congestion.
	alphaGain = 1.0 / 16
	// A throttled QP may send this much time's worth at once.
	throttleBurst = 100 * time.Microsecond
)

// throttle limits the rate of a QP that has had a CNP, until that is the line rate again.
type throttle struct {
	qp           *QP
	rate, target float64
	alpha        float64 // how congested the way has been of late, from 0 to 1

	periods   int // since the last cut
	periodEnd time.Duration
	nextSend  time.Duration
	timer     *timer.Timer
}

// answerMark sends a CNP for a packet that a switch has marked.
func (q *QP) answerMark(p *roce.Packet) {
	q.count(diag.ECNMarked)
	now := q.engine.Timers.Now()
	if now < q.nextCNP {
		return
	}
	q.nextCNP = now + betweenCNPs
	sender := q.responder.path.DestQP
	switch q.Type {
	case qp.UD:
		sender = p.DETH.SrcQP
	case qp.DCT:
		sender = p.DC.Source
	case qp.DCI:
		sender = p.DC.Target
	}
	cnp := roce.Packet{
		Route:     roce.Route{Src: p.Dst, Dst: p.Src, SrcPort: p.SrcPort, HopLimit: defaultHopLimit},
		Transport: roce.NewCNP(sender, p.PKey),
	}
	cnp.DETH.SrcQP = q.Number // only for traces
	q.count(diag.CNPsSent)
	q.engine.Send(q.port, &cnp)
}

// HandleCNP cuts the QP's rate, and reports whether the CNP was one to obey.
func (q *QP) HandleCNP(p *roce.Packet) bool {
	isConnected := q.Type != qp.UD && !q.Type.IsDC()
	if q.Attr.State < qp.RTR || q.Attr.State == qp.Error || isConnected && p.Src != q.responder.path.Route.Dst {
		return false
	}
	if q.throttle == nil {
		q.throttle = &throttle{qp: q, rate: lineRate, alpha: 1, timer: q.engine.Timers.New(q.schedule)}
	} else {
		q.throttle.recover()
	}
	t := q.throttle
	t.target = t.rate
	t.rate = max(t.rate*(1-t.alpha/2), leastRate)
	t.alpha += alphaGain * (1 - t.alpha)
	t.periods, t.periodEnd = 0, q.engine.Timers.Now()+recoveryPeriod
	return true
}

// recover raises the rate for each period that has passed without a CNP.
func (t *throttle) recover() {
	for now := t.qp.engine.Timers.Now(); t.periodEnd <= now && !t.recovered(); t.periodEnd += recoveryPeriod {
		t.periods++
		t.alpha *= 1 - alphaGain
		t.target = min(t.target+additiveStep*float64(max(t.periods-fastRecovery, 0)), lineRate)
		t.rate = (t.rate + t.target) / 2
	}
}

func (t *throttle) recovered() bool { return t.rate > lineRate-additiveStep }

// allowance returns how many bytes the QP may send now. If that is 0, it gets a turn when it may.
func (t *throttle) allowance() int {
	if wait := t.nextSend - t.qp.engine.Timers.Now(); wait > 0 {
		t.timer.Reset(wait)
		return 0
	}
	t.recover()
	if t.recovered() {
		t.qp.endThrottle()
		return math.MaxInt
	}
	return int(t.rate * throttleBurst.Seconds())
}

func (t *throttle) charge(bytes int) {
	t.nextSend = t.qp.engine.Timers.Now() + time.Duration(float64(bytes)/t.rate*float64(time.Second))
}

func (q *QP) endThrottle() {
	if q.throttle != nil {
		q.throttle.timer.Stop()
		q.throttle = nil
	}
}

package nic

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

const keepThePeer = "keep the peer's QP until the last request has completed, as with a final handshake"

// The reasons why a card has no QP of a number.
var (
	ErrNoQP = &diag.Reason{
		Name: "no_such_qp",
		Fix:  "dest_qp_num must be the peer's qp_num, and dgid a GID of that QP's device",
	}
	ErrPeerGone      = &diag.Reason{Name: "peer_process_gone", Fix: keepThePeer}
	errPeerDestroyed = &diag.Reason{Name: "peer_destroyed", Fix: keepThePeer}
)

// WhyNoQP says what became of a QP that a peer still sends to.
func (c *Card) WhyNoQP(n roce.QPN) *diag.Failure {
	q, ok := c.destroyedQPs.byNumber[n]
	ago := (c.engine.Timers.Now() - q.at).Round(time.Microsecond)
	switch {
	case !ok:
		return ErrNoQP.Because("%s has no QP %v", c.Name, n)
	case q.withOwner:
		return ErrPeerGone.Because(
			"QP %v on %s went %v ago, when %s exited or closed the device", n, c.Name, ago, diag.Whose(q.pid))
	}
	return errPeerDestroyed.Because("QP %v on %s was destroyed %v ago by %s", n, c.Name, ago, diag.Whose(q.pid))
}

// destroyedQP is what is remembered of one.
type destroyedQP struct {
	at        time.Duration
	pid       int
	withOwner bool
}

// destroyedQPs keeps the latest.
type destroyedQPs struct {
	byNumber map[roce.QPN]destroyedQP
	order    []roce.QPN
}

func (d *destroyedQPs) add(n roce.QPN, q destroyedQP) {
	const most = 4096
	if d.byNumber == nil {
		d.byNumber = map[roce.QPN]destroyedQP{}
	}
	d.byNumber[n] = q
	d.order = append(d.order, n)
	if len(d.order) > most {
		delete(d.byNumber, d.order[0])
		d.order = d.order[1:]
	}
}

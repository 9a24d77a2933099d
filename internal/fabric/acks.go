package fabric

import "time"

// longestAckDelay covers a step, and the two naps in which a program on the card's own core answers.
const longestAckDelay = 80 * time.Microsecond

// An ACK wakes the card of another host, and the program's answer to the same message would
// wake it again a moment later. So while programs have been answering, ACKs for other hosts
// wait briefly for that answer, as TCP's do. Any other packet ends the wait.
type ackDelay struct {
	answered bool          // a doorbell has rung since ACKs last waited in vain
	until    time.Duration // 0 while none waits
}

// holds reports whether an outbox must wait, given whether it has such ACKs and nothing else.
func (d *ackDelay) holds(now time.Duration, onlyAcks bool) bool {
	switch {
	case !onlyAcks || !d.answered:
		d.until = 0
	case d.until == 0:
		d.until = now + longestAckDelay
	case now >= d.until:
		d.until, d.answered = 0, false
	}
	return d.holding()
}

func (d *ackDelay) holding() bool { return d.until != 0 }

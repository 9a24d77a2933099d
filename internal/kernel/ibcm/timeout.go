package ibcm

import (
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/roce"
)

// The timeouts of Linux's rdma_cm.
const (
	responseTimeout roce.Timeout = 20 // 4.3 s
	maxRetries                   = 15
	serviceTimeout  roce.Timeout = 24 // 69 s, which an MRA asks for
	ackDelay        roce.Timeout = 16 // a ConnectX's
)

// When an unanswered message first goes out again. Waiting out responseTimeout
// would make each lost datagram cost seconds, so resends start early and back off
// to it. They do not bring the deadline closer. On a sound link, silence more
// likely means a program that has yet to answer.
const (
	firstResend      = 250 * time.Millisecond
	firstResendLossy = 4 * time.Millisecond
)

// GiveUpAfter returns how long a request goes unanswered before it fails, on a
// fabric whose time is not scaled.
func GiveUpAfter() time.Duration { return responseTimeout.Duration() * (maxRetries + 1) }

// timeout returns how long the request says that this end is to wait for each answer.
func (c *Conn) timeout() time.Duration {
	t := responseTimeout
	if c.passive && !c.datagram() {
		t = c.request.ConfirmTimeout
	}
	return c.agent.duration(t)
}

// duration returns how long a timeout lasts here. The peer chooses most of them,
// and must neither make us resend in a storm nor pin our state for hours.
func (a *Agent) duration(t roce.Timeout) time.Duration {
	const shortest roce.Timeout = 14 // 67 ms
	return a.port.Scale(min(max(t, shortest), serviceTimeout).Duration())
}

// GiveUpAfter returns how long either end goes on resending.
func (c *Conn) GiveUpAfter() time.Duration {
	retries := c.request.MaxRetries
	if c.datagram() {
		retries = maxRetries
	}
	return c.timeout() * time.Duration(retries+1)
}

// sendAndWait sends m and enters a state that waits for the answer.
func (c *Conn) sendAndWait(m *cm.Message, waiting state) {
	c.enter(waiting)
	c.deadline.Reset(c.GiveUpAfter())
	c.last, c.interval = m, firstResend
	if c.agent.port.Lossy() {
		c.interval = firstResendLossy
	}
	c.resendNow()
}

func (c *Conn) resendNow() {
	c.send(c.last)
	// The jitter keeps clients that found a backlog full from returning together.
	jitter := time.Duration(c.agent.rand.Int64N(int64(c.interval/2) + 1))
	c.resend.Reset(min(c.interval+jitter, c.timeout()))
	c.interval = min(2*c.interval, c.timeout())
}

// receiveMRA extends the wait. Resends go on, in case the answer is lost, and
// each draws another MRA for as long as the peer lives.
func (c *Conn) receiveMRA(m *cm.Message) {
	if (c.state != reqSent || m.Answers != cm.REQ) && (c.state != repSent || m.Answers != cm.REP) {
		c.ignore(m)
		return
	}
	c.deadline.Reset(c.agent.duration(m.ResponseTimeout) + c.GiveUpAfter())
}

func (c *Conn) sendMRA(answers cm.Kind) {
	mra := c.message(cm.MRA)
	mra.Answers, mra.ResponseTimeout = answers, serviceTimeout
	c.send(mra)
}

// sendFinal sends a REJ or a SIDR_REP, which has no answer, and stays to repeat it should it be lost.
func (c *Conn) sendFinal(m *cm.Message) {
	c.enter(answered)
	c.last = m
	c.repeatAnswer()
}

func (c *Conn) repeatAnswer() {
	c.send(c.last)
	c.deadline.Reset(c.GiveUpAfter())
}

func (c *Conn) enterTimeWait() {
	c.enter(timeWait)
	c.deadline.Reset(c.agent.duration(c.terms.Path.AckTimeout))
}

func (c *Conn) expire() {
	switch c.state {
	case reqSent, repSent:
		c.giveUp()
		c.notify(Unreachable, nil)
	case dreqSent:
		c.enterTimeWait()
		c.notify(Disconnected, nil)
	case timeWait:
		c.enter(closed)
		c.notify(TimeWaitExit, nil)
	default:
		c.enter(closed)
	}
}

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

// Patience returns how long a request goes unanswered before it fails, on a
// fabric whose time is not scaled.
func Patience() time.Duration { return responseTimeout.Duration() * (maxRetries + 1) }

// timeout returns how long the request says that this end is to wait for each answer.
func (c *Conn) timeout() time.Duration {
	t := responseTimeout
	if c.passive && !c.datagram() {
		t = c.request.ConfirmTimeout
	}
	return c.agent.lasting(t)
}

// lasting returns how long a timeout lasts here. The peer chooses most of them,
// and must neither make us resend in a storm nor pin our state for hours.
func (a *Agent) lasting(t roce.Timeout) time.Duration {
	const shortest roce.Timeout = 14 // 67 ms
	return a.port.Scale(min(max(t, shortest), serviceTimeout).Duration())
}

// Patience returns how long either end goes on asking.
func (c *Conn) Patience() time.Duration {
	retries := c.request.MaxRetries
	if c.datagram() {
		retries = maxRetries
	}
	return c.timeout() * time.Duration(retries+1)
}

// ask sends m and enters a state that waits for the answer.
func (c *Conn) ask(m *cm.Message, waiting state) {
	c.enter(waiting)
	c.deadline.Reset(c.Patience())
	if c.last, c.interval = m, firstResend; c.agent.port.Lossy() {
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
	c.deadline.Reset(c.agent.lasting(m.ResponseTimeout) + c.Patience())
}

func (c *Conn) sendMRA(answers cm.Kind) {
	mra := c.message(cm.MRA)
	mra.Answers, mra.ResponseTimeout = answers, serviceTimeout
	c.send(mra)
}

// conclude sends our last word, and stays to repeat it should it be lost.
func (c *Conn) conclude(m *cm.Message) {
	c.enter(answered)
	c.last = m
	c.repeatAnswer()
}

func (c *Conn) repeatAnswer() {
	c.send(c.last)
	c.deadline.Reset(c.Patience())
}

func (c *Conn) enterTimeWait() {
	c.enter(timeWait)
	c.deadline.Reset(c.agent.lasting(c.terms.Path.AckTimeout))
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

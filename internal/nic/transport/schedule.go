package transport

import "time"

// A card sends for many QPs in turn. Here processes take turns, and within each its QPs
// do, so that a process gains nothing by having more QPs.

const (
	// A short message takes three rounds. While one process has only such messages, the
	// others may fill a round only this far.
	sharedRoundBytes = 64 << 10
	// A turn costs system calls however little it sends, so it counts as at least this much.
	leastTurnBytes = 8 << 10
	// sharedFor is how long rounds stay short after a short message.
	sharedFor = 100 * time.Millisecond
)

// client is the QPs of one process.
type client struct {
	pid       int
	qps       int
	ready     turns[*QP] // those with packets to send
	scheduled bool       // it is in scheduler.ready

	received  int           // bytes since its last turn
	bulkUntil time.Duration // its short messages only steer its long ones, as in a rendezvous
}

// scheduler decides who sends next.
type scheduler struct {
	clients map[int]*client
	ready   turns[*client]

	// The latest two clients to have sent a short message, latest first.
	shortSenders [2]shortSender
}

type shortSender struct {
	client *client
	until  time.Duration
}

func (s *scheduler) join(pid int) *client {
	if s.clients[pid] == nil {
		s.clients[pid] = &client{pid: pid}
	}
	c := s.clients[pid]
	c.qps++
	return c
}

func (s *scheduler) leave(c *client) {
	c.qps--
	if c.qps == 0 {
		delete(s.clients, c.pid)
	}
}

// schedule gives q a turn to transmit.
func (q *QP) schedule() {
	if !q.scheduled {
		q.scheduled = true
		q.client.ready.add(q)
		q.engine.scheduler.schedule(q.client)
	}
}

func (s *scheduler) schedule(c *client) {
	if !c.scheduled {
		c.scheduled = true
		s.ready.add(c)
	}
}

// Clients returns how many processes have QPs.
func (e *Engine) Clients() int { return len(e.scheduler.clients) }

// Busy reports whether Transmit has work to do.
func (e *Engine) Busy() bool { return !e.scheduler.ready.empty() || len(e.acking) > 0 }

// Transmit fills Out with one round of packets. Acknowledgements always go, so that no
// peer times out behind bulk data; then QPs take turns until Out is full.
func (e *Engine) Transmit() {
	e.round++
	e.Out.startRound()
	for _, r := range e.acking {
		r.listedForAck = false
		r.sendAck(&e.Out)
	}
	clear(e.acking)
	e.acking = e.acking[:0]

	s, now := &e.scheduler, e.Timers.Now()
	for shared := sharedRoundBytes; !s.ready.empty() && !e.Out.full(); {
		c := s.ready.first()
		limit, mustShare := burstBytes, s.othersSendShort(c, now)
		if mustShare {
			limit = shared
		}
		if limit <= 0 {
			return // c goes first in the next round
		}
		q := s.ready.next().ready.next()
		c.scheduled, q.scheduled = false, false
		sent := q.takeTurn(limit)
		if mustShare {
			shared -= max(sent, leastTurnBytes)
		}
		if sent+c.received >= sharedRoundBytes/2 {
			c.bulkUntil = now + sharedFor
		}
		c.received = 0
		if !c.ready.empty() {
			s.schedule(c)
		} else if sent > 0 && sent < leastTurnBytes && now >= c.bulkUntil {
			s.noteShort(c, now)
		}
	}
}

func (s *scheduler) noteShort(c *client, now time.Duration) {
	if s.shortSenders[0].client != c {
		s.shortSenders[1] = s.shortSenders[0]
	}
	s.shortSenders[0] = shortSender{c, now + sharedFor}
}

func (s *scheduler) othersSendShort(c *client, now time.Duration) bool {
	other := s.shortSenders[0]
	if other.client == c {
		other = s.shortSenders[1]
	}
	return now < other.until
}

// takeTurn has each half of q send a burst of up to about limit bytes, and returns how
// many they sent.
func (q *QP) takeTurn(limit int) (sent int) {
	out := &q.engine.Out
	if q.throttle != nil {
		limit = min(limit, q.throttle.allowance())
	}
	if limit == 0 {
		return 0
	}
	out.burstLimit = limit
	before := len(out.buf)
	var moreReplies bool
	if q.target != nil {
		moreReplies = q.target.transmit(out)
	} else {
		moreReplies = q.responder.Transmit(out)
	}
	if moreRequests := q.requester.Transmit(out); moreRequests || moreReplies {
		q.schedule()
	}
	sent = len(out.buf) - before
	if q.throttle != nil {
		q.throttle.charge(sent)
	}
	return sent
}

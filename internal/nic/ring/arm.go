package ring

import (
	"time"

	"github.com/rxed/rxed/internal/timer"
)

// arming is the part of a CQ that raises completion events.
//
// The doorbell record is the whole truth. Its sequence number advances when the
// program reads an event, so the CQ is armed exactly while that number equals
// the count of events raised.
type arming struct {
	// BeforeNews, if set, is called before the first CQE of each commit.
	BeforeNews func()

	notify      func()
	events      uint8
	wantsAll    bool   // an arming since the last event was for all CQEs, which a later one cannot narrow
	solicitedTo uint32 // the producer count after the last solicited or failed CQE
	visibleTo   uint32 // the producer count at the last Notify
	notifiedTo  uint32 // visibleTo at the last event

	// An event waits for this many CQEs, but no longer than the period.
	count      int
	period     time.Duration
	moderation *timer.Timer
}

// Moderate holds each event back until count CQEs have arrived or period has
// passed. Either being 0 turns that off.
func (c *CQ) Moderate(count int, period time.Duration) { c.count, c.period = count, period }

// Moderation returns what Moderate has set.
func (c *CQ) Moderation() (count int, period time.Duration) { return c.count, c.period }

// HasNews reports whether an arming could raise an event with no further CQE.
func (c *CQ) HasNews() bool { return c.produced != c.notifiedTo && c.Unpolled() > 0 }

// Notify raises an event if the CQ is armed and holds what it was armed for. It
// is called after each commit of CQEs, and after the record has been read.
func (c *CQ) Notify() {
	arm, ok := c.record.Arm()
	if c.notify == nil || !ok || arm.Sequence != c.events&3 {
		return
	}
	c.wantsAll = c.wantsAll || !arm.SolicitedOnly
	// Programs arm again before they poll, so like a ConnectX (last_notified_index)
	// the CQ counts only what is neither polled nor covered by the last event.
	c.visibleTo = c.produced
	switch news := min((c.produced-arm.Consumed)&counterMask, c.produced-c.notifiedTo); {
	case news == 0 || !c.wantsAll && c.produced-c.solicitedTo >= news:
	case int(news) >= c.count || c.period == 0:
		c.fire()
	case !c.moderation.Running():
		c.moderation.Reset(c.period)
	}
}

func (c *CQ) fire() {
	c.moderation.Stop()
	c.events++
	c.wantsAll = false
	c.notifiedTo = c.visibleTo
	c.notify()
}

// Close ends the CQ's events.
func (c *CQ) Close() {
	if c.notify != nil {
		c.moderation.Stop()
		c.notify = nil
	}
}

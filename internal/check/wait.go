package check

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/transport"
)

// A CQ raises one event each time that it is armed. To sleep on a channel none of whose
// CQs is armed is to sleep for ever, unless another thread arms one. So it is a finding if
// the process has no other thread, or if completions wait and nobody polls them either.

var errNotArmed = &diag.Reason{
	Name: "cq_not_armed", Fix: "call ibv_req_notify_cq before the first wait and after each event, and then poll",
}

// idle is how long a CQ has been waited on in vain.
type idle struct {
	since    time.Duration
	consumed uint32
	is       bool
	reported bool
}

func (c *Checker) checkWaits() {
	channels := map[ibcore.Channel][]*completionQueue{}
	for _, cq := range c.cqs {
		if cq.verbs != nil && cq.verbs.Channel != nil {
			channels[cq.verbs.Channel] = append(channels[cq.verbs.Channel], cq)
		}
	}
	for channel, cqs := range channels {
		cq, waiter := waitedOnInVain(channel, cqs)
		for _, other := range cqs {
			if other != cq {
				other.idle.is = false
			}
		}
		if cq != nil {
			c.noteIdle(cq, waiter)
		}
	}
}

// waitedOnInVain returns the CQ of a channel that is most to blame, or nil if its waiter can wake.
func waitedOnInVain(channel ibcore.Channel, cqs []*completionQueue) (*completionQueue, waiter) {
	worst := cqs[0]
	for _, cq := range cqs {
		if cq.ReadRecord() != nil || cq.Armed() {
			return nil, waiter{}
		}
		more := cq.unpolled() - worst.unpolled()
		if more > 0 || more == 0 && cq.verbs.Number < worst.verbs.Number {
			worst = cq
		}
	}
	memory, ok := worst.Space.(*mem.Process)
	if !ok || channel.Unread() > 0 {
		return nil, waiter{}
	}
	threads := threadsOf(memory)
	if worst.unpolled() == 0 && len(threads) > 1 {
		return nil, waiter{}
	}
	for _, tid := range threads {
		// A thread in poll or epoll may wake for another descriptor, and arm the CQ then.
		if w, ok := waiterOn(memory, tid, channel.Inode()); ok && (w.call == callRead || worst.unpolled() > 0) {
			return worst, w
		}
	}
	return nil, waiter{}
}

// unpolled is 0 for a CQ whose driver need not say what it has polled.
func (cq *completionQueue) unpolled() int {
	if cq.IgnoreOverrun || cq.Collapsed {
		return 0
	}
	return cq.Unpolled()
}

func (c *Checker) noteIdle(cq *completionQueue, w waiter) {
	idle, consumed := &cq.idle, cq.Produced()-uint32(cq.Unpolled())
	switch {
	case !idle.is || idle.consumed != consumed:
		idle.since, idle.consumed, idle.is = c.now(), consumed, true
	case c.now()-idle.since >= transport.HangAfter && !idle.reported:
		idle.reported = true
		c.core.Publish(diag.Event{
			Kind: diag.Finding, Device: cq.verbs.Context().Device.Name, PID: cq.process.pid,
			What: "a thread waits for an event of a CQ that is not armed", Failure: errNotArmed.Because(
				"thread %s has been in %s on the channel of %s for %v, and no CQ of that channel is armed; "+
					"unpolled completions: %d", w.tid, w.call, cq.String(), transport.HangAfter, cq.unpolled()),
		})
	}
}

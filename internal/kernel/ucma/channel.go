package ucma

import (
	"container/list"
	"maps"
	"slices"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/cma"
)

// A channel is one opening of the node: an rdma_event_channel.
type channel struct {
	*driver
	opener           opener
	warnedOfStranger bool

	pipe   *eventPipe
	ids    map[uint32]*cmID
	groups map[uint32]*group
	events list.List // of *event
	polling

	changed  chan struct{} // if anybody waits, it is closed by the next event
	released chan struct{}
	gone     bool // all has been freed
	failed   bool // and not by the program's wish
}

// A source is what the library calls by a handle, and acknowledges the events of.
type source struct {
	handle   uint32
	uid      uint64 // the library's own pointer, which each event carries
	reported uint32 // how many events the program has read
}

// A cmID is an ID as a program holds it.
type cmID struct {
	source
	*cma.ID
	channel *channel
	unread  []*list.Element
	groups  map[uint32]*group
}

// A group is an ID's membership of a multicast group.
type group struct {
	source
	id     *cmID
	unread *list.Element // its one event
}

type event struct {
	cma.Event
	id    *cmID
	group *group
	arg   []byte // of an event that the program wrote itself
}

func (c *channel) adopt(id *cma.ID, handle uint32, uid uint64) *cmID {
	held := &cmID{source: source{handle: handle, uid: uid}, ID: id, channel: c}
	c.ids[handle] = held
	id.CloseIfAbandoned = func() { held.channel.releaseIfClosed() }
	id.Handle = func(e cma.Event) {
		// Until it accepts a request, the library has no name for its events.
		if held.uid != 0 {
			held.channel.post(&event{Event: e, id: held})
		}
	}
	return held
}

func (c *channel) post(e *event) {
	element := c.events.PushBack(e)
	e.id.unread = append(e.id.unread, element)
	if e.group != nil {
		e.group.unread = element
	}
	if !c.withholds(e) {
		c.announce()
	}
}

// announce lets the program know that events wait.
func (c *channel) announce() {
	c.stopWithholding()
	c.pipe.signal()
	c.wake()
}

func (c *channel) wake() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// take removes an event from the queue. The channel stops being readable before
// the program gets the event, or it would poll, and then block.
func (c *channel) take(element *list.Element) *event {
	e := c.events.Remove(element).(*event)
	if i := slices.Index(e.id.unread, element); i == 0 {
		e.id.unread = e.id.unread[1:]
	} else {
		e.id.unread = slices.Delete(e.id.unread, i, i+1)
	}
	if e.group != nil {
		e.group.unread = nil
	}
	if c.events.Len() == 0 {
		c.stopWithholding()
		c.pipe.drain()
	}
	return e
}

// disown takes an ID out of the channel, and returns its unread events.
func (c *channel) disown(id *cmID) (unread []*event) {
	for len(id.unread) > 0 {
		unread = append(unread, c.take(id.unread[0]))
	}
	for handle := range id.groups {
		delete(c.groups, handle)
	}
	delete(c.ids, id.handle)
	return unread
}

func (r *request) checkRoom() error {
	if r.events.Len() >= maxUnread {
		return r.refuse(errTooMany.Because("the channel has %d unread events, the limit", r.events.Len()))
	}
	return nil
}

// releaseIfClosed releases the channel now if the program has closed it. Linux does that
// within close(2), so the next call may count on it.
func (c *channel) releaseIfClosed() {
	if !c.gone && c.pipe.hungUp() {
		c.release()
	}
}

func (c *channel) release() {
	if c.gone {
		return
	}
	c.gone = true
	for _, handle := range slices.Sorted(maps.Keys(c.ids)) {
		c.ids[handle].Close()
	}
	c.ids, c.groups = nil, nil
	c.events.Init()
	c.stopWithholding()
	delete(c.channels, c.pipe.id)
	c.pipe.stop()
	close(c.released)
}

func (c *channel) Released() <-chan struct{} { return c.released }

func (c *channel) Close() {
	c.core.Lock()
	defer c.core.Unlock()
	c.releaseIfClosed()
	c.failed = c.failed || !c.gone
	c.release()
	c.wake()
}

func (r *request) eventsReported(addr uint64, s *source) error {
	return r.reply(addr, abi.CMEventsResp{EventsReported: s.reported})
}

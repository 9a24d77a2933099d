package uverbs

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
)

// The events of an object that DEVX has made go only to those who have subscribed to
// them. Each comes as the subscription's cookie, and then the card's event queue entry.

var (
	errSubscription  = &diag.Reason{Name: "bad_subscription", Errno: syscall.EINVAL}
	errUnreadQueries = &diag.Reason{
		Name: "too_many_unread_queries", Errno: syscall.EAGAIN, Fix: "call mlx5dv_devx_get_async_cmd_comp",
	}
)

const (
	maxEventsAtOnce  = 16      // as on Linux
	maxUnreadResults = 1 << 20 // bytes, as on Linux
	maxSubscriptions = 1 << 20 // of one context
)

// channelUse is what a DEVX channel carries.
type channelUse uint8

const (
	wholeEvents channelUse = iota
	cookiesOnly
	queryResults
)

// eventKey is one type of event of one object. Its type says what kind of object has the number.
type eventKey struct {
	event  ifc.EventType
	number uint32
}

type subscription struct {
	channel *channel
	cookie  uint64
	counter *eventCounter // if set, it takes the events in the channel's place
	// lastEnd is how many bytes the channel had been given after its last event.
	lastEnd uint64
}

// The events to which a program can subscribe, by the object that has them.
var (
	cqEvents  = []ifc.EventType{ifc.EventCompletion, ifc.EventCQError}
	srqEvents = []ifc.EventType{ifc.EventSRQLimit, ifc.EventSRQFatal, ifc.EventXRQError}
	qpEvents  = []ifc.EventType{
		ifc.EventPathMigrated, ifc.EventPathMigrationFailed, ifc.EventEstablished, ifc.EventSQDrained, ifc.EventLastWQE,
		ifc.EventQPFatal, ifc.EventInvalidRequest, ifc.EventAccessError, ifc.EventDCTDrained, ifc.EventDCTKeyViolation,
	}
	objectEvents = slices.Concat(cqEvents, srqEvents, qpEvents)
	portEvents   = []ifc.EventType{ifc.EventPortChange}
)

// eventsOf returns those that can happen to o, and those that Linux lets one ask for.
func eventsOf(o *devxObject) (possible, allowed []ifc.EventType) {
	if o == nil {
		return portEvents, portEvents
	}
	switch o.OnCard().(type) {
	case *nic.CQ:
		possible = cqEvents
	case *nic.SRQ:
		possible = srqEvents
	case *nic.QP:
		possible = qpEvents
	}
	return possible, objectEvents
}

func createDevxChannel(r *request) error {
	switch flags := r.number(abi.DevxChannelFlags); flags {
	case 0:
		return r.openDevxChannel(wholeEvents)
	case abi.DevxOmitData:
		return r.openDevxChannel(cookiesOnly)
	default:
		return r.refuse(errSubscription.Because("flags is %#x, and the only one is OMIT_EV_DATA", flags))
	}
}

func createQueryChannel(r *request) error { return r.openDevxChannel(queryResults) }

func (r *request) openDevxChannel(use channelUse) error {
	_, addr := r.attr(abi.DevxChannelFD)
	return r.do(func() error {
		c, err := r.openChannel(anySize, addr, binary.Size(abi.Attr{}.Data), nil)
		if err == nil {
			r.devx.channels[c] = use
		}
		return err
	})
}

// devxChannel returns the channel in an attribute, which must have one of the uses.
func (r *request) devxChannel(field string, id abi.AttrID, uses ...channelUse) *channel {
	c := r.channel(field, id, anySize)
	if r.err == nil && !slices.Contains(uses, r.devx.channels[c]) {
		r.fail(errNotAChannel.Because("%s is the other kind of DEVX channel", field))
	}
	return c
}

// dropChannel ends the subscriptions of a channel that the program has closed.
func (x *devx) dropChannel(c *channel) {
	delete(x.channels, c)
	for key := range x.subscriptions {
		x.unsubscribe(key, func(s *subscription) bool { return s.channel == c })
	}
}

func subscribe(r *request) error {
	r.needDevx()
	s := subscription{
		channel: r.devxChannel("event_channel", abi.SubscribeChannel, wholeEvents, cookiesOnly),
		cookie:  r.optional(abi.SubscribeCookie),
	}
	var o *devxObject
	if r.has(abi.SubscribeObject) {
		o = object[*devxObject](r, "obj", abi.SubscribeObject)
	}
	keys := r.eventKeys(o)
	if r.has(abi.SubscribeEventFD) {
		s.counter = r.eventCounter(int(int32(r.number(abi.SubscribeEventFD))))
		defer s.counter.release()
	}
	return r.do(func() error {
		x := r.devx
		switch {
		case s.counter != nil && r.has(abi.SubscribeCookie):
			return errSubscription.Because("it has both an eventfd and a cookie")
		case x.subscribed+len(keys) > maxSubscriptions:
			return nic.ErrTooMany.Because("the context has %d subscriptions, and the limit is %d",
				x.subscribed, maxSubscriptions)
		}
		for _, key := range keys {
			s.counter.hold()
			x.subscriptions[key] = append(x.subscriptions[key], new(s))
			x.subscribed++
			if o != nil && !slices.Contains(o.events, key) {
				o.events = append(o.events, key)
			}
		}
		return nil
	})
}

// eventKeys reads the events that a subscription asks for, and keeps those that o can have.
func (r *request) eventKeys(o *devxObject) (keys []eventKey) {
	raw := r.bytes(abi.SubscribeTypes)
	numbers := make([]uint16, len(raw)/2)
	codec.DecodeInto(raw, numbers)
	if len(raw)%2 != 0 || len(numbers) == 0 || len(numbers) > maxEventsAtOnce {
		r.fail(errSubscription.Because("events_sz is %d, and must hold 1 to %d numbers", len(raw), maxEventsAtOnce))
	}
	possible, allowed := eventsOf(o)
	for _, n := range numbers {
		key := eventKey{event: ifc.EventType(n)}
		if o != nil {
			key.number = o.Number
		}
		if n > math.MaxUint8 || !slices.Contains(allowed, key.event) {
			r.fail(errSubscription.Because("events_num has %#x, and may have only these here: %v", n, allowed))
		} else if slices.Contains(possible, key.event) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (x *devx) unsubscribe(key eventKey, match func(*subscription) bool) {
	x.subscriptions[key] = slices.DeleteFunc(x.subscriptions[key], func(s *subscription) bool {
		if !match(s) {
			return false
		}
		s.counter.release()
		x.subscribed--
		return true
	})
	if len(x.subscriptions[key]) == 0 {
		delete(x.subscriptions, key)
	}
}

// Raise implements ibcore.DevxDriver.
func (x *devx) Raise(e firmware.Event) {
	if subscribers := x.subscriptions[eventKey{e.Type, e.Number}]; len(subscribers) > 0 {
		x.deliver(subscribers, e.EQE())
	}
}

func (x *devx) portEvent(event diag.Async) {
	change, ok := map[diag.Async]uint64{diag.PortActive: ifc.PortActive, diag.PortError: ifc.PortDown}[event]
	if !ok {
		return
	}
	eqe := firmware.Event{Type: ifc.EventPortChange}.EQE()
	ifc.EQE.SubType.Set(eqe, change)
	ifc.EQE.Port.Set(eqe, nic.PortNumber)
	x.deliver(x.subscriptions[eventKey{event: ifc.EventPortChange}], eqe)
}

func (x *devx) deliver(subscribers []*subscription, eqe []byte) {
	for _, s := range subscribers {
		cookie := binary.NativeEndian.AppendUint64(nil, s.cookie)
		switch {
		case s.counter != nil:
			s.counter.add()
		case x.channels[s.channel] == wholeEvents:
			s.channel.post(append(cookie, eqe...))
		default:
			// A cookie that is still unread stands for this event too.
			if posted, unread := s.channel.progress(); posted-unread >= s.lastEnd && s.channel.post(cookie) {
				s.lastEnd = posted + uint64(len(cookie))
			}
		}
	}
}

// asyncQuery answers through a channel. The command takes no time, so the result is there on return.
func asyncQuery(r *request) error {
	it := r.devxTarget()
	c := r.devxChannel("cmd_comp", abi.AsyncQueryChannel, queryResults)
	id, size := r.number(abi.AsyncQueryID), r.number(abi.AsyncQueryLength)
	if size > math.MaxUint16 {
		r.fail(errMalformed.Because("outlen is %d, and can be %d at most", size, math.MaxUint16))
	}
	// One read of a pipe gives no more than pipeBuf, and no answer is as long.
	in, out := r.mailboxes(abi.DevxIn, int(min(size, pipeBuf-uint64(binary.Size(id)))))
	return r.do(func() error {
		if _, unread := c.progress(); unread+size > maxUnreadResults {
			return errUnreadQueries.Because("the channel holds %d bytes of results, and the limit is %d",
				unread, maxUnreadResults)
		}
		err := r.devx.Apply(firmware.Query, it, in, out)
		if errors.Is(err, syscall.EREMOTEIO) { // the call succeeds, and the status is in the result
			r.device().Core().ReportRefusal(r.call(), err)
		} else if err != nil {
			return err
		}
		c.post(append(binary.NativeEndian.AppendUint64(nil, id), out...))
		return nil
	})
}

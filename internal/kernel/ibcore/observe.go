package ibcore

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/rxed/rxed/internal/diag"
)

// An Observer sees what programs ask of the kernel. Package check is one.
type Observer interface {
	// Calling precedes each verb.
	Calling(Call)
	// Created follows the making of an object, or the registering of a region anew.
	Created(Object)
	// Destroyed follows its end. closing says that it went with its context.
	Destroyed(it Object, closing bool)
	// AwaitsAcks says that the caller's library is about to wait.
	AwaitsAcks(Call, Acks)
}

// Acks is the wait at the end of a call that destroys an object. The kernel says how many
// of the object's events the program has read, and the library then waits until the
// program has acknowledged as many, so that no event can name an object that is gone.
type Acks struct {
	Object string // such as "CQ 0x2"
	Read   uint32
	// The library keeps the object in a Struct at Addr, which holds its Handle.
	Struct LibraryStruct
	Addr   uint64
	Handle uint32
}

// AwaitAcks tells the observer, if there is one, of a wait that may not end.
func (k *Core) AwaitAcks(call Call, acks Acks) {
	if k.VerbObserver != nil && acks.Read > 0 {
		k.VerbObserver.AwaitsAcks(call, acks)
	}
}

// A Channel is a pipe from which a program reads events.
type Channel interface {
	Inode() uint64
	// Unread returns how many events wait in it.
	Unread() int
}

func (c *Context) noteCreated(it Object) {
	k := c.Device.core
	k.created = it
	if k.VerbObserver != nil {
		k.VerbObserver.Created(it)
	}
}

func (c *Context) noteDestroyed(it Object) {
	if o := c.Device.core.VerbObserver; o != nil {
		o.Destroyed(it, c.owner.Closing)
	}
}

// reportLeaks counts, by kind, what a program leaves on a context that closes.
func (c *Context) reportLeaks(objects iter.Seq[Object]) {
	if c.PID == 0 || len(c.objects) == 0 {
		return // package rxetest names a Go test's leaks
	}
	counts := map[string]int{}
	for it := range objects {
		words := strings.Fields(it.String())
		words = slices.DeleteFunc(words, func(w string) bool { return strings.ContainsAny(w[:1], "0123456789") })
		counts[strings.Join(words, " ")]++
	}
	var list []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, fmt.Sprintf("%s (%d)", name, counts[name]))
	}
	c.Device.core.Publish(diag.Event{
		Kind: diag.Warning, Device: c.Device.Name, PID: c.PID, What: "objects were leaked",
		Failure: diag.ErrLeaked.Because("the context closed, and still had: %s", strings.Join(list, ", ")),
	})
}

// traceCall publishes a call's arguments or its result.
func (k *Core) traceCall(call Call, kind diag.TraceKind, detail string) {
	k.Traces.Publish(diag.Trace{
		Time: k.Timers.Now(), Kind: kind, Device: call.Device, PID: call.PID, QPN: call.QPN,
		Verb: call.Verb, Detail: detail,
	})
}

func (call *Call) args() string {
	if call.Caller.Args == nil {
		return ""
	}
	return call.Caller.Args()
}

// resultOf says how the call that has just run ended: with an errno, an object or neither.
func (k *Core) resultOf(err error) string {
	switch {
	case err != nil:
		return diag.ErrnoName(diag.Errno(err))
	case k.created != nil:
		return k.created.String()
	}
	return "0"
}

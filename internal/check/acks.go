package check

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/transport"
)

// The wait for acknowledgements is the library's, after the kernel has destroyed the
// object, so only the library's struct shows it. That is freed when the wait ends. Until
// its memory is used again it keeps a count that is high enough, and then it loses its handle.

var errUnacked = &diag.Reason{
	Name: "event_not_acked", Fix: "acknowledge every event that was read before its object is destroyed",
}

type ackWait struct {
	ibcore.Acks
	call  ibcore.Call
	since time.Duration
}

func (c observer) AwaitsAcks(call ibcore.Call, acks ibcore.Acks) {
	w := &ackWait{acks, call, c.now()}
	p := c.process(call.PID)
	if p == nil || call.Caller.Mem == nil {
		return
	}
	if _, waits := w.acked(); waits {
		call.Caller.Mem.Hold()
		c.ackWaits = append(c.ackWaits, w)
		c.startScans(p)
	}
}

// acked returns how many events have been acknowledged, and whether the library still waits.
func (w *ackWait) acked() (n uint32, waits bool) {
	var count, handle [4]byte
	memory := w.call.Caller.Mem
	if memory.CopyIn(w.Addr+w.Struct.Counter, count[:]) != nil ||
		memory.CopyIn(w.Addr+w.Struct.Handle, handle[:]) != nil {
		return 0, false
	}
	n = binary.NativeEndian.Uint32(count[:])
	return n, n < w.Read && binary.NativeEndian.Uint32(handle[:]) == w.Handle
}

func (c *Checker) checkAcks() {
	c.ackWaits = slices.DeleteFunc(c.ackWaits, func(w *ackWait) bool {
		acked, waits := w.acked()
		if waits && c.now()-w.since < transport.HangAfter {
			return false
		}
		if waits {
			c.core.Publish(diag.Event{
				Kind: diag.Finding, Device: w.call.Device, PID: w.call.PID,
				What: w.call.Verb + " waits for an event to be acknowledged", Failure: errUnacked.Because(
					"of the events of %s, the program has read %d and passed %d to %s; the call has waited for %v",
					w.Object, w.Read, acked, w.Struct.Ack, transport.HangAfter),
			})
		}
		w.call.Caller.Mem.Release()
		return true
	})
}

package fault

import (
	"bytes"
	"slices"
	"time"

	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/tap"
)

// congestedWait is the wait before packets are offered to a full link again.
const congestedWait = 50 * time.Microsecond

// ActsOnPackets reports whether any rule looks at the packets that are sent now.
func (in *Injector) ActsOnPackets() bool { return len(in.onPackets)+len(in.partitions) > 0 }

// Out returns l, with the rules applied to what it sends.
func (in *Injector) Out(l tap.Link) tap.Link {
	o := &outLink{Link: l}
	o.retry = in.core.Timers.New(o.flush)
	o.wire = wire{in: in, overtaken: map[flow]*heldPacket{}, released: func() {
		if !o.retry.Running() {
			o.retry.Reset(0) // what is due at one instant leaves as one batch
		}
	}}
	return o
}

// In returns l, with the rules applied to what it receives.
func (in *Injector) In(l tap.Link) tap.Link {
	// The card calls Recv after any timer.
	return &inLink{l, wire{in: in, overtaken: map[flow]*heldPacket{}, released: func() {}}}
}

type outLink struct {
	tap.Link
	wire
	retry *timer.Timer
}

// Send takes all of pkts or none, so that no packet meets the rules twice.
func (o *outLink) Send(pkts [][]byte) int {
	if o.idle() {
		return o.Link.Send(pkts)
	}
	o.flush()
	if len(o.through) > 0 {
		return 0
	}
	for _, raw := range pkts {
		o.carry(raw)
	}
	o.flush()
	for i, raw := range o.through {
		o.through[i] = bytes.Clone(raw)
	}
	return len(pkts)
}

func (o *outLink) flush() {
	if len(o.through) > 0 {
		o.through = slices.Delete(o.through, 0, o.Link.Send(o.through))
	}
	if len(o.through) > 0 {
		o.retry.Reset(congestedWait)
	}
}

type inLink struct {
	tap.Link
	wire
}

func (i *inLink) Recv(pkts [][]byte) [][]byte {
	if i.idle() {
		return i.Link.Recv(pkts)
	}
	start := len(pkts)
	pkts = i.Link.Recv(pkts)
	for _, raw := range pkts[start:] {
		i.carry(raw)
	}
	pkts = append(pkts[:start], i.through...)
	i.through = slices.Delete(i.through, 0, len(i.through))
	return pkts
}

package fabric

import (
	"encoding/binary"

	"github.com/rxed/rxed/roce"
)

// A packet's invariant CRC (ICRC) is a fifth of what it costs to carry, and guards it only
// against the link. So the cards leave it blank, and the fabric fills it in if anything can see
// or damage the packet. Linux's loopback does the same with checksums.

// sealing is the fabric's account of which packets have their ICRCs.
type sealing struct {
	sealed    int  // how many of those in the outbox, from the first
	sentBlank bool // the link holds packets that have none
}

func (f *Fabric) needsICRCs() bool {
	return !f.Isolated() || f.Traces.Active() || f.LinkIsWatched == nil || f.LinkIsWatched()
}

// send offers the outbox's packets to the link, and reports whether it took any.
func (f *Fabric) send() bool {
	packets := f.Out.Packets()
	if len(packets) == 0 {
		return false
	}
	if f.needsICRCs() {
		for _, raw := range packets[f.sealed:] {
			roce.Seal(raw)
		}
		f.sealed = len(packets)
	} else {
		f.sentBlank = true
	}
	sent := f.link.Send(packets)
	f.sealed = max(f.sealed-sent, 0)
	f.Out.Taken(sent)
	return sent > 0
}

// excusesICRC reports whether a packet that has just arrived left with no ICRC, and needs none.
func (f *Fabric) excusesICRC(raw []byte) bool {
	if !f.sentBlank || len(raw) < roce.ICRCLen || binary.NativeEndian.Uint32(raw[len(raw)-roce.ICRCLen:]) != 0 {
		return false
	}
	if f.Traces.Active() { // since it was sent
		roce.Seal(raw)
	}
	return true
}

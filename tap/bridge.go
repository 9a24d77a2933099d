package tap

import (
	"net/netip"
	"time"

	"github.com/rxed/rxed/roce"
)

// stations is those behind a TAP link that have IP stacks of their own: virtual machines.
type stations struct {
	owns    func(netip.Addr) bool
	deliver func(frame []byte)
}

// Bridge puts other stations on the link's segment, and returns their way to send a frame.
// Recv then also gives the RoCE packets for the addresses that they own, and calls
// deliver with every frame that it gives no packet for. It comes before the first Recv.
func (l *tapLink) Bridge(owns func(netip.Addr) bool, deliver func(frame []byte)) (send func(frame []byte)) {
	l.others = &stations{owns, deliver}
	return func(frame []byte) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.host != nil {
			l.host.write(frame)
		}
	}
}

// receive returns the RoCE packet in a frame, if it is for the host or for a station.
func (l *tapLink) receive(now time.Time, frame []byte) []byte {
	packet := l.host.receive(now, frame)
	if packet != nil || l.others == nil || len(frame) < ethernetLen {
		return packet
	}
	var r roce.Route
	packet = frame[ethernetLen:]
	transport, err := r.Decode(packet)
	if err != nil || be.Uint16(frame[12:]) != etherType(r.Dst.Addr()) || !l.others.owns(r.Dst.Addr()) {
		l.others.deliver(frame)
		return nil
	}
	l.host.learnFromTraffic(now, r.Src.Addr(), mac(frame[6:]))
	n := r.Len() + len(transport)
	return packet[:n:n]
}

// Package ethernet is the half of a ConnectX that is an ordinary network card.
//
// RoCE needs it: a port's GIDs are the IP addresses of its network interface, and the
// driver's kernel finds neighbours, and programs find each other, by plain frames. Those go
// through queues of their own, with the same rings, keys and CQs as a QP's, but no transport.
// A send queue (SQ) takes frames, fills in their checksums and cuts large TCP segments up.
// Flow tables steer each frame that arrives to a receive queue (RQ), or drop it.
//
// Callers hold the fabric's lock. Start with SQ.Doorbell, and then Port.receive.
package ethernet

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
)

// Overhead is what a driver adds to an interface's MTU to get the port's: the header, a
// VLAN tag and the frame check sequence.
const Overhead = headerLen + vlanLen + 4

// A Port is the Ethernet side of a card.
type Port struct {
	Card *nic.Card
	// MTU includes the Overhead.
	MTU int
	Steering

	Sent, Received struct{ Unicast, Multicast Traffic }

	engine *transport.Engine
	net    *Switch

	message, scratch []byte
}

// Traffic counts frames.
type Traffic struct{ Frames, Bytes uint64 }

func count(unicast, multicast *Traffic, f *frame) {
	t := unicast
	if f.to().isGroup() {
		t = multicast
	}
	t.Frames++
	t.Bytes += uint64(len(f.bytes))
}

func (p *Port) carries(f *frame) bool { return !p.Card.Down && len(f.bytes) <= p.MTU }

// send puts a frame from an SQ of a transport domain on the wire. The port hears it
// too, so that two programs with queues of their own reach each other.
func (p *Port) send(f *frame, domain uint32) {
	if !p.carries(f) {
		p.Card.Counters[diag.XmitDiscards]++
		return
	}
	count(&p.Sent.Unicast, &p.Sent.Multicast, f)
	p.net.forward(f, p)
	p.steer(f, domain)
}

// receive takes a frame from the wire.
func (p *Port) receive(f *frame) {
	if p.carries(f) {
		count(&p.Received.Unicast, &p.Received.Multicast, f)
		p.steer(f, 0)
	}
}

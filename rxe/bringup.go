package rxe

import (
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// DefaultQKey is the Q_Key that DefaultAttr gives, as rdma-core's examples use it.
const DefaultQKey = 0x11111111

// DefaultAttr returns attributes that suit most programs, for a connection to
// the QP numbered peer at gid; a UD QP ignores both. They give the peer every
// right, start both PSNs at 0, time out after 67 ms, retry 7 times, and wait for
// receives without end.
func (d *Device) DefaultAttr(gid roce.GID, peer roce.QPN) qp.Attr {
	return qp.Attr{
		Port: nic.PortNumber, QKey: DefaultQKey, Access: qp.RemoteAccess,
		Address: d.AddressTo(gid), DestQP: peer, PathMTU: d.MTU(),
		Timeout: 14, RetryCount: 7, RNRRetry: qp.InfiniteRNRRetry, MinRNRTimer: 12,
		InitiatorDepth: transport.MaxDepth, ResponderDepth: transport.MaxDepth,
	}
}

// AddressTo returns the way from d to a port or a group: from the device's own
// address or, if that is of the other IP version, from its link-local one.
func (d *Device) AddressTo(gid roce.GID) qp.Address {
	const linkLocalIndex, hopLimit = 1, 64
	a := qp.Address{GID: gid, GIDIndex: DefaultGIDIndex, HopLimit: hopLimit}
	if d.GID().Is4() && !gid.Is4() {
		a.GIDIndex = linkLocalIndex
	}
	return a
}

// BringUp moves the QP through INIT and RTR to RTS, from whichever of those or
// RESET it is in. Each move takes from attr what it requires. A DCT, which
// never sends, stops at RTR.
func (q *QP) BringUp(attr qp.Attr) error {
	from := q.Query().State
	if from > qp.RTS {
		from = qp.Reset // so that the card says why that is no way up
	}
	last := qp.RTS
	if q.config.Type == qp.DCT {
		last = qp.RTR
	}
	for ; from < last; from++ {
		attr.State = from + 1
		required, _, _ := q.config.Type.Transition(from, attr.State)
		if err := q.Modify(attr, required|qp.AttrState); err != nil {
			return err
		}
	}
	return nil
}

// Connect brings up two QPs, each with DefaultAttr for the other.
func Connect(a, b *QP) error {
	if err := a.BringUp(a.device.DefaultAttr(b.device.GID(), b.Number())); err != nil {
		return err
	}
	return b.BringUp(b.device.DefaultAttr(a.device.GID(), a.Number()))
}

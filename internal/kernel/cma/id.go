package cma

import (
	"context"
	"net/netip"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcm"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/sliceutil"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// MaxIDs is how many IDs a fabric can have.
const MaxIDs = 1 << 20

type state uint8

const (
	idle state = iota
	bound
	resolving
	addrResolved
	routeResolved
	listening
	connected // or on the way there or back; the ibcm.Conn knows
	removed
	closed
)

func (s state) String() string {
	return [...]string{
		idle:          "is not bound",
		bound:         "is bound, and has resolved no address",
		resolving:     "is still resolving an address",
		addrResolved:  "has resolved an address, but no route",
		routeResolved: "has resolved its route, and is not connected",
		listening:     "is listening",
		connected:     "has been used for a connection",
		closed:        "has been destroyed",
	}[s]
}

// An ID is an rdma_cm_id: a listener, or one end of a connection.
type ID struct {
	// PID is the process that uses it, or 0 for the Go API.
	PID int
	// Handle, if set, receives the events. It may call the ID's methods.
	Handle func(Event)
	// CloseIfAbandoned, if set, closes the ID should its owner have gone unnoticed. It is
	// called when somebody else wants the ID's port.
	CloseIfAbandoned func()
	// Caller is the process that used it last.
	Caller ibcore.Caller

	manager *Manager
	serial  uint64
	space   cm.PortSpace
	qpType  qp.Type
	state   state
	options options

	port        *port // nil until there is a device
	local, peer netip.AddrPort
	holdsPort   bool
	path        cm.Path
	hasRoute    bool
	stopResolve context.CancelFunc

	conn      *ibcm.Conn
	qpn       roce.QPN
	refusal   *diag.Failure // why a listener of this fabric turned the request down
	refusedBy int           // the process that did so, with rdma_reject or by destroying its ID
	requester pairing       // of a passive ID
	passive   bool
	answered  bool // a passive ID has accepted or rejected

	backlog   int
	unclaimed []*ID // a listener's requests
	listener  *ID   // of an unclaimed request
}

// CreateID returns a new ID. Only in cm.SpaceIB does t count; the other port
// spaces each have one type of QP.
func (m *Manager) CreateID(pid int, space cm.PortSpace, t qp.Type) (id *ID, err error) {
	err = m.core.Execute(ibcore.Call{Verb: "rdma_create_id", PID: pid, CM: true}, func() error {
		switch space {
		case cm.SpaceTCP:
			t = qp.RC
		case cm.SpaceUDP, cm.SpaceIPoIB:
			t = qp.UD
		}
		switch {
		case !space.Valid():
			return errBadID.Because("%#x is not an enum rdma_port_space", uint16(space))
		case !t.Valid():
			return errBadID.Because("rdma_cm cannot connect QPs of %v", t)
		case len(m.ids) >= MaxIDs:
			return errTooManyIDs.Because("there are %d IDs, the limit", MaxIDs)
		}
		id = m.newID(pid, space, t)
		return nil
	})
	return id, err
}

func (m *Manager) newID(pid int, space cm.PortSpace, t qp.Type) *ID {
	m.serial++
	id := &ID{PID: pid, manager: m, serial: m.serial, space: space, qpType: t}
	m.ids[id.serial] = id
	return id
}

// Device returns the ID's device, or nil if it has none yet.
func (id *ID) Device() *ibcore.Device {
	if id.port == nil {
		return nil
	}
	return id.port.Device
}

// Local returns the ID's own address, which is not valid until it is bound.
func (id *ID) Local() netip.AddrPort { return id.local }

// Peer returns the other end's address, which is not valid until there is one.
func (id *ID) Peer() netip.AddrPort { return id.peer }

// Service returns the service that the ID offers or asks for.
func (id *ID) Service() cm.ServiceID {
	if id.passive || !id.peer.IsValid() {
		return id.space.Service(id.local.Port())
	}
	return id.space.Service(id.peer.Port())
}

// Datagram reports whether the ID is for UD QPs.
func (id *ID) Datagram() bool { return id.qpType == qp.UD }

// Path returns what is known of the path, and reports whether that is all of it.
func (id *ID) Path() (path cm.Path, complete bool) { return id.path, id.hasRoute }

func (id *ID) call(verb string) ibcore.Call {
	call := ibcore.Call{Verb: verb, PID: id.PID, QPN: id.qpn, CM: true, Caller: id.Caller}
	if id.port != nil {
		call.Device = id.port.Name
	}
	return call
}

// do executes a call that needs the ID's device, if it has one, to work.
func (id *ID) do(verb string, run func() error) error {
	return id.manager.core.Execute(id.call(verb), func() error {
		if id.state == removed {
			return errRemoved.Because("%v", id.port.failure)
		}
		return run()
	})
}

func (id *ID) outOfOrder(needs string) error {
	return errOrder.Because("the ID %v; this call is for one that %s", id.state, needs)
}

func (id *ID) raise(e Event) {
	if id.Handle != nil {
		id.Handle(e)
	}
}

// Destroy is Close at the program's own wish.
func (id *ID) Destroy() error {
	return id.manager.core.Execute(id.call("rdma_destroy_id"), func() error {
		id.Close()
		return nil
	})
}

// Close frees the ID, and gives no more events. A connection is disconnected,
// and a request is rejected or withdrawn.
func (id *ID) Close() {
	id.Handle = nil
	if id.state == connected && id.passive && !id.answered {
		id.noteAbandoned()
	}
	id.release(closed)
	id.Claim()
	delete(id.manager.ids, id.serial)
}

// release lets go of all that the ID holds.
func (id *ID) release(final state) {
	if id.state >= removed {
		id.state = max(id.state, final)
		return
	}
	if id.state == listening {
		id.manager.listening = sliceutil.Without(id.manager.listening, id)
		id.manager.reportHeld(id.PID)
	}
	id.state = final
	if id.stopResolve != nil {
		id.stopResolve()
	}
	id.releasePort()
	for len(id.unclaimed) > 0 {
		id.unclaimed[0].Close()
	}
	if id.conn != nil {
		id.stopDialing()
		id.forgetQP()
		id.forgetRequester()
		id.conn.Close()
	}
}

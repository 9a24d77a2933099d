// Package pci is a card as a virtual machine sees it: a ConnectX-5 virtual function on
// its PCI bus, for the guest's own mlx5 drivers.
//
// A driver finds the function by its configuration space (config.go), and maps its first
// base address register, BAR 0 (bar.go). There it gives the address of a command queue
// (cmdqueue.go), through which it asks firmware for all else: event queues (eq.go), GIDs
// (vport.go), QPs, keys, and the queues of its network interface. From then on it writes
// WQEs to its own memory, and doorbells to the rest of BAR 0.
//
// Behind that are the same card, firmware and transport as for a program on the host.
// The guest brings what package kernel is to those: its own verbs and its own CM.
//
// The guest is not trusted. It reaches only a mem.Guest and the objects of its own card.
//
// Start with Function.Serve, and then Function.runCommands.
package pci

import (
	"math"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/roce"
)

// A Function is a card that one guest at a time drives. The fabric's lock guards it.
type Function struct {
	*nic.Card
	// Borrow, if set, is asked to free an address that the guest wants and another card has.
	Borrow func(roce.GID)

	fabric *fabric.Fabric
	port   *ethernet.Port
	maxMTU int    // of the port
	guest  *guest // nil while there is none
}

// New adds a function to a fabric and to its switch. linkMTU is the size of the largest
// IP packet that the fabric's link carries. The caller holds the lock.
func New(f *fabric.Fabric, net *ethernet.Switch, mac ethernet.MAC, linkMTU int) (*Function, error) {
	const largestFrame = 10000
	card, err := f.AddCard(nic.Config{MAC: mac, MTU: roce.MTU1024})
	if err != nil {
		return nil, err
	}
	fn := &Function{
		Card: card, fabric: f, port: net.Plug(card, f.Engine), maxMTU: min(linkMTU+ethernet.Overhead, largestFrame),
	}
	card.Events = nic.EventFunc(func(e nic.Event) {
		if fn.guest != nil {
			fn.guest.announce(e.Type)
		}
	})
	fn.resetPort()
	return fn, nil
}

// Guest returns the process of the guest's monitor, and how many objects the guest has.
// It is not ok while no guest is connected.
func (fn *Function) Guest() (pid, objects int, ok bool) {
	if fn.guest == nil {
		return 0, 0, false
	}
	return fn.guest.pid, len(fn.guest.objects), true
}

// A guest is one connection of a virtual machine to a function. It is the function's
// vfio.Device, and its firmware's Host.
type guest struct {
	*Function
	pid int

	config       configSpace
	ram          mem.Guest
	vectors      [msixVectors]int // eventfds, or -1
	commandQueue uint64           // its address

	driver
}

// driver is all that a guest has made with commands.
type driver struct {
	caller  firmware.Caller
	objects map[nic.Object]record
	created uint64 // counts them
	cost    uint64 // of them all

	// noPD stands in where a context names none.
	noPD       *nic.PD
	registrars map[*nic.QP]bool // the QPs that only register memory
	nodeName   [64]byte

	uars, counterSets, domains numbered[*plain]
	eqs                        numbered[*eq]
	ethernetObjects
}

// connect gives the function to the guest that process pid runs.
func (fn *Function) connect(pid int) *guest {
	fn.fabric.Lock()
	defer fn.fabric.Unlock()
	g := &guest{Function: fn, pid: pid, config: newConfigSpace()}
	for i := range g.vectors {
		g.vectors[i] = -1
	}
	g.startDriver()
	fn.guest = g
	return g
}

// disconnect leaves nothing of the guest behind.
func (g *guest) disconnect() {
	for vector := range g.vectors {
		g.SetVector(vector, -1)
	}
	g.fabric.Lock()
	defer g.fabric.Unlock()
	g.stopDriver()
	g.ram.Unmap(0, math.MaxUint64)
	g.guest = nil
}

func (g *guest) startDriver() {
	g.driver = driver{
		caller: firmware.Caller{
			Card: g.Card, Owner: &nic.Owner{PID: g.pid}, Host: g,
			Commands: commands, Capabilities: capabilities(),
		},
		objects: map[nic.Object]record{}, registrars: map[*nic.QP]bool{},
		uars:            newNumbered[*plain]("UAR", firstUAR, uarPages-1),
		counterSets:     newNumbered[*plain]("set of counters", 1, math.MaxUint8),
		domains:         newNumbered[*plain]("transport domain", 1, 1<<logMaxDomains),
		eqs:             newNumbered[*eq]("EQ", 1, 1<<logMaxEQs),
		ethernetObjects: newEthernetObjects(),
	}
}

// stopDriver undoes every command.
func (g *guest) stopDriver() {
	g.caller.Owner.Closing = true
	g.destroyAll()
	g.resetPort()
	g.fabric.Commit()
}

func (g *guest) restartDriver() {
	g.stopDriver()
	g.startDriver()
}

// Reset implements vfio.Device. The monitor asks for it when the guest reboots.
func (g *guest) Reset() {
	g.fabric.Lock()
	defer g.fabric.Unlock()
	g.reset()
}

func (g *guest) reset() {
	g.restartDriver()
	g.config, g.commandQueue = newConfigSpace(), 0
}

// warn reports what the guest's user cannot see from inside.
func (g *guest) warn(what string, why *diag.Failure) {
	g.fabric.Publish(diag.Event{Kind: diag.Warning, Device: g.Name, PID: g.pid, What: what, Failure: why})
}

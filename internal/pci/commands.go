package pci

import (
	"maps"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
)

// commands is firmware's table, with what only a kernel may ask for. It is filled at
// the start, because the commands that reset a function use it.
var commands = firmware.Commands()

func init() {
	for _, part := range []firmware.Table{
		startCommands, numberCommands, eqCommands, vportCommands, rdmaCommands(), xrcCommands,
		queueCommands, steeringCommands,
	} {
		maps.Copy(commands, part)
	}
	// The capabilities do not offer these.
	for _, op := range []ifc.Opcode{ifc.OpCreatePSV, ifc.OpCreateDCT, ifc.OpCreateGeneralObject} {
		delete(commands, op)
	}
}

// A method executes a command that needs the guest.
type method func(*guest, *firmware.Command) error

// on makes a method the Run of a handler.
func on(run method) func(*firmware.Command) error {
	return func(c *firmware.Command) error { return run(c.Host.(*guest), c) }
}

var nothingToDo = firmware.Handler{Run: func(*firmware.Command) error { return nil }}

// startCommands bring a function up, in this order, and take it down.
var startCommands = firmware.Table{
	// A kernel that has crashed may have left objects, and the next starts with this.
	ifc.OpEnableHCA: {Run: on((*guest).startAfresh)},
	ifc.OpQueryISSI: {Out: ifc.QueryISSIOut.Size, Run: queryISSI},
	ifc.OpSetISSI:   nothingToDo,
	// Zeros say that firmware wants none of the guest's memory.
	ifc.OpQueryPages:   nothingToDo,
	ifc.OpManagePages:  nothingToDo,
	ifc.OpSetHCACap:    nothingToDo, // the current values are the greatest already
	ifc.OpInitHCA:      {Run: func(c *firmware.Command) error { return c.Card.Failure() }},
	ifc.OpQueryAdapter: {Out: ifc.QueryAdapterOut.Size, Run: queryAdapter},
	ifc.OpTeardownHCA:  {Run: on((*guest).startAfresh)},
	ifc.OpDisableHCA:   {Run: on((*guest).startAfresh)},
}

func (g *guest) startAfresh(*firmware.Command) error {
	g.restartDriver()
	return nil
}

// queryISSI offers the one version of the commands that drivers still use.
func queryISSI(c *firmware.Command) error {
	const version = 1
	ifc.QueryISSIOut.CurrentISSI.Set(c.Out, version)
	ifc.QueryISSIOut.SupportedISSIDW0.Set(c.Out, 1<<version)
	return nil
}

func queryAdapter(c *firmware.Command) error {
	adapter := ifc.QueryAdapterOut.Adapter.Bytes(c.Out)
	ifc.Adapter.IEEEVendorID.Set(adapter, nic.VendorID)
	ifc.Adapter.VSDVendorID.Set(adapter, mellanox)
	copy(ifc.Adapter.PSID.Bytes(adapter), nic.Board)
	return nil
}

func uarsOf(g *guest) *numbered[*plain]        { return &g.uars }
func counterSetsOf(g *guest) *numbered[*plain] { return &g.counterSets }
func domainsOf(g *guest) *numbered[*plain]     { return &g.domains }

// numberCommands make the objects that are no more than a number.
var numberCommands = firmware.Table{
	ifc.OpAllocUAR:               allocator(uarsOf),
	ifc.OpDeallocUAR:             destructor(uarsOf),
	ifc.OpAllocQCounter:          allocator(counterSetsOf),
	ifc.OpDeallocQCounter:        destructor(counterSetsOf),
	ifc.OpAllocTransportDomain:   allocator(domainsOf),
	ifc.OpDeallocTransportDomain: destructor(domainsOf),
}

func allocator(table func(*guest) *numbered[*plain]) firmware.Handler {
	return firmware.Handler{Kind: firmware.Create, Run: on(func(g *guest, c *firmware.Command) error {
		return table(g).create(c, new(plain))
	})}
}

func destructor[T object](table func(*guest) *numbered[T]) firmware.Handler {
	return firmware.Destructor(finder(ifc.Object.Number, table))
}

// Doorbells implements firmware.Host. There are none to poll, since each write is a message.
func (g *guest) Doorbells(uar uint32) (arm, send *nic.Doorbell, err error) {
	_, err = g.uars.find(uar)
	return nil, nil, err
}

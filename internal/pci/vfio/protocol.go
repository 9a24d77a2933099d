// Package vfio is the device's end of vfio-user, the protocol by which a virtual machine
// monitor such as QEMU uses a PCI function that another process emulates.
//
// The monitor connects to a Unix socket. It sends the files that hold the guest's memory,
// an eventfd for each interrupt, and then a message for each access that the guest makes
// to the function's registers. QEMU's docs/interop/vfio-user.rst defines the messages,
// which are in the host's byte order.
//
// Start with Serve.
package vfio

// Command says what a message asks for.
type Command uint16

// The commands that a monitor sends.
const (
	Version       Command = 1
	DMAMap        Command = 2
	DMAUnmap      Command = 3
	GetInfo       Command = 4
	GetRegionInfo Command = 5
	GetIRQInfo    Command = 7
	SetIRQs       Command = 8
	RegionRead    Command = 9
	RegionWrite   Command = 10
	Reset         Command = 13
)

// Header starts each message and each reply.
type Header struct {
	ID      uint16
	Command Command
	Size    uint32 // with the header
	Flags   uint32
	Errno   uint32
}

// HeaderSize is the size of a Header.
const HeaderSize = 16

// The flags of a Header.
const (
	FlagReply   = 0x01
	FlagNoReply = 0x10 // the write is posted, as on PCIe
	FlagError   = 0x20

	typeMask = 0x0f
)

// Region is one of a function's address ranges.
type Region uint32

// The regions that a function here has, of the nine that VFIO numbers.
const (
	BAR0   Region = 0
	Config Region = 7

	regions = 9
)

// MSIX is the one kind of interrupt that a function here has, of the five that VFIO numbers.
const (
	MSIX     = 2
	irqKinds = 5
)

// The bodies of the messages. Args is always the size of the body.
type (
	versionBody struct{ Major, Minor uint16 } // and then JSON, with a final NUL

	// MapBody comes with the file that holds the memory, if the monitor shares it.
	MapBody struct {
		Args, Flags        uint32
		Offset, Addr, Size uint64
	}

	unmapBody struct {
		Args, Flags uint32
		Addr, Size  uint64
	}

	infoBody struct{ Args, Flags, Regions, IRQKinds uint32 }

	regionInfoBody struct {
		Args, Flags  uint32
		Region       Region
		Capabilities uint32
		Size, Offset uint64
	}

	irqInfoBody struct{ Args, Flags, Kind, Count uint32 }

	// IRQsBody comes with an eventfd for each vector, or with none to take theirs away.
	IRQsBody struct{ Args, Flags, Kind, Start, Count uint32 }

	// AccessBody is followed by the data in a write, and in the reply to a read.
	AccessBody struct {
		Offset uint64
		Region Region
		Count  uint32
	}
)

// The flags of the bodies.
const (
	MapWritable = 2
	unmapAll    = 2

	infoResettable, infoPCI        = 1, 2
	regionReadable, regionWritable = 1, 2
	irqEventFD                     = 1

	IRQsEventFD = 0x04
	IRQsTrigger = 0x20
)

package nic

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
)

// What a device says that it is: a ConnectX-5.
const (
	VendorID = 0x02c9
	PartID   = 4119
	Firmware = "16.35.4030"
	Board    = "MT_0000000008"
)

// The limits of one device. Those of keys, messages and read depths are in mkey
// and transport.
const (
	MaxQPs   = 1 << 18
	MaxCQs   = 1 << 24
	MaxPDs   = 1 << 24
	MaxSRQs  = 1 << 23
	MaxAHs   = 1<<31 - 1
	MaxXRCDs = 1 << 24
	MaxUARs  = 1<<16 - 1 // libmlx5 keeps a CQ's in 16 bits

	MaxWRs     = 1 << 15 // in a receive queue, and blocks in a send queue
	MaxSGEs    = 30
	MaxSRQWRs  = MaxWRs - 1
	MaxSRQSGEs = 31
	MaxCQEs    = 1<<22 - 1
	// MaxRecvWQE is the size of the largest entry of a receive queue or an SRQ.
	MaxRecvWQE = 512

	MaxGIDs  = 255
	MaxPKeys = 128

	MaxGroups       = 1 << 21
	MaxGroupMembers = 240

	DeviceMemory = 128 << 10

	// PortNumber is that of a device's one port.
	PortNumber = 1
)

var errTooLarge = &diag.Reason{Name: "queue_too_large", Errno: syscall.EINVAL}

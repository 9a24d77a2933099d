package pci

import "encoding/binary"

// configSpace is the registers by which a PCI function says what it is, and a system
// tells it where in memory to answer. They are little-endian.
type configSpace [4096]byte

// The registers, as the PCI Express Base Specification lays them out in 7.5 and 7.7.2.
const (
	cfgVendor, cfgDevice = 0x00, 0x02
	cfgCommand           = 0x04
	cfgStatus            = 0x06
	cfgClass             = 0x0a
	cfgCacheLine         = 0x0c
	cfgBAR0              = 0x10
	cfgSubVendor         = 0x2c
	cfgCapabilities      = 0x34 // the first of a list

	cfgExpress       = 0x60
	cfgExpressFlags  = cfgExpress + 2
	cfgDeviceCaps    = cfgExpress + 4
	cfgDeviceControl = cfgExpress + 8

	cfgMSIX        = 0x9c
	cfgMSIXControl = cfgMSIX + 2
	cfgMSIXTable   = cfgMSIX + 4
	cfgMSIXPending = cfgMSIX + 8
)

const (
	mellanox        = 0x15b3
	connectX5VF     = 0x1018
	resetFunctionAt = cfgDeviceControl + 1 // the byte, and the bit, that start a function level reset
	resetFunction   = 0x80

	// An MSI-X interrupt is a write to an address that the system chose. The monitor keeps
	// the table of those, which lies in BAR 0.
	msixVectors            = 16
	msixTable, msixPending = 0x2000, 0x3000
)

// registers holds the value of each after a reset, and the bits that a system can change.
var registers = []struct {
	offset          int
	value, writable uint64
}{
	{offset: cfgVendor, value: mellanox},
	{offset: cfgDevice, value: connectX5VF},
	{offset: cfgCommand, writable: 0x0406}, // answer in memory, master the bus, no legacy interrupt
	{offset: cfgStatus, value: 0x10},       // there are capabilities
	{offset: cfgClass, value: 0x0200},      // Ethernet
	{offset: cfgCacheLine, writable: 0xff},
	// Prefetchable, with an address of 64 bits. A system learns the size from the bits that it cannot set.
	{offset: cfgBAR0, value: 0x0c, writable: 1<<64 - barSize},
	{offset: cfgSubVendor, value: mellanox},
	{offset: cfgCapabilities, value: cfgExpress},

	{offset: cfgExpress, value: cfgMSIX<<8 | 0x10}, // the next capability, and the kind of this one
	{offset: cfgExpressFlags, value: 2},            // version 2, an endpoint
	{offset: cfgDeviceCaps, value: 1 << 28},        // it has a function level reset
	{offset: cfgDeviceControl, writable: 0x7fff},

	{offset: cfgMSIX, value: 0x11},
	{offset: cfgMSIXControl, value: msixVectors - 1, writable: 0xc000}, // enable, and mask all
	{offset: cfgMSIXTable, value: msixTable},
	{offset: cfgMSIXPending, value: msixPending},
}

func (c *configSpace) merge(offset int, bits uint64) {
	binary.LittleEndian.PutUint64(c[offset:], binary.LittleEndian.Uint64(c[offset:])|bits)
}

func newConfigSpace() (c configSpace) {
	for _, r := range registers {
		c.merge(r.offset, r.value)
	}
	return c
}

var writableBits = func() (c configSpace) {
	for _, r := range registers {
		c.merge(r.offset, r.writable)
	}
	return c
}()

// write reports whether the system has asked for a reset.
func (c *configSpace) write(offset int, data []byte) (reset bool) {
	for i, b := range data {
		at := offset + i
		c[at] = c[at]&^writableBits[at] | b&writableBits[at]
		reset = reset || at == resetFunctionAt && b&resetFunction != 0
	}
	return reset
}

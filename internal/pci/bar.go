package pci

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/pci/vfio"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// BAR 0 starts with the init segment and the MSI-X table. Each page after those is a
// user access region (UAR), which holds doorbells. All of it is big-endian.
const (
	logBARSize = 25
	barSize    = 1 << logBARSize
	uarPages   = barSize >> nic.LogUARSize
	firstUAR   = 4

	// The EQs' doorbells in a UAR. The first also asks for the next interrupt.
	eqArmOffset, eqUpdateOffset = 0x40, 0x48
)

var be = binary.BigEndian

// Size implements vfio.Device.
func (g *guest) Size(r vfio.Region) uint64 {
	switch r {
	case vfio.BAR0:
		return barSize
	case vfio.Config:
		return uint64(len(g.config))
	}
	return 0
}

// Read implements vfio.Device. What is not a register reads as zeros.
func (g *guest) Read(r vfio.Region, offset uint64, into []byte) {
	g.fabric.Lock()
	defer g.fabric.Unlock()
	switch {
	case r == vfio.Config:
		copy(into, g.config[offset:])
	case offset < uint64(ifc.InitSegment.Size):
		copy(into, g.initSegment()[offset:])
	}
}

func (g *guest) initSegment() []byte {
	const commandInterface, firmwareError, disabled = 5, 1, 1
	f, segment := ifc.InitSegment, make([]byte, ifc.InitSegment.Size)
	var major, minor, subminor uint64
	_, _ = fmt.Sscanf(nic.Firmware, "%d.%d.%d", &major, &minor, &subminor) // it is a constant
	f.FirmwareMajor.Set(segment, major)
	f.FirmwareMinor.Set(segment, minor)
	f.FirmwareSubminor.Set(segment, subminor)
	f.CmdInterfaceRev.Set(segment, commandInterface)
	f.LogCmdSlots.Set(segment, logSlots)
	f.LogCmdStride.Set(segment, logSlotSize)

	now := g.fabric.Timers.Now()
	f.TimerHigh.Set(segment, uint64(now)>>32)
	f.TimerLow.Set(segment, uint64(now))
	f.HealthCounter.Set(segment, uint64(now.Milliseconds()))
	if g.Failure() != nil {
		f.HealthSyndrome.Set(segment, firmwareError)
		f.NICInterface.Set(segment, disabled)
	}
	return segment
}

// Write implements vfio.Device. What is not a register ignores it.
func (g *guest) Write(r vfio.Region, offset uint64, data []byte) {
	const word = 4
	g.fabric.Lock()
	defer g.fabric.Unlock()
	switch {
	case r == vfio.Config:
		if g.config.write(int(offset), data) {
			g.reset()
		}
	case len(data) < word:
	case offset>>nic.LogUARSize < firstUAR:
		g.writeRegister(int(offset), be.Uint32(data))
	default:
		g.ring(int(offset%(1<<nic.LogUARSize)), data)
	}
}

func (g *guest) writeRegister(offset int, value uint32) {
	const withinPage = 1<<nic.LogUARSize - 1
	switch f := ifc.InitSegment; offset {
	case f.CmdQueueAddrHigh.Offset():
		g.commandQueue = uint64(value)<<32 | g.commandQueue&math.MaxUint32
	case f.CmdQueuePage.Offset():
		g.commandQueue = g.commandQueue&^math.MaxUint32 | uint64(value&^withinPage)
	case f.CmdDoorbell.Offset():
		g.runCommands(value)
	}
}

// ring answers a doorbell. Those of CQs and send queues only say which to look at: as
// for a program on the host, the doorbell record says how far the driver has come.
func (g *guest) ring(offset int, data []byte) {
	const named = 8 // bytes, to the end of the queue's number
	switch {
	case offset == eqArmOffset || offset == eqUpdateOffset:
		if q, err := g.eqs.find(uint32(data[0])); err == nil {
			q.update(be.Uint32(data), offset == eqArmOffset)
		}
	case len(data) < named:
	case offset == nic.ArmOffset:
		if cq, err := g.FindCQ(g.caller.Owner, be.Uint32(data[mlx5.ArmOffset:])&lastNumber); err == nil {
			cq.Rearm()
		}
	case offset >= nic.BlueFlameOffset && offset%(nic.BlueFlameSize/2) == 0:
		// The driver writes the start of its last WQE, which has the queue's number.
		var start [mlx5.SegmentSize]byte
		var ctrl mlx5.Ctrl
		copy(start[:], data)
		ctrl.Decode(start[:])
		if sq := g.sqs.objects[ctrl.QPN]; sq != nil {
			sq.Doorbell()
		}
		if q := g.QP(roce.QPN(ctrl.QPN)); q != nil {
			q.ReadDoorbellRecord()
			g.fabric.Work()
		}
	}
}

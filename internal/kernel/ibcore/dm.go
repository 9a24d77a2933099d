package ibcore

import (
	"fmt"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
)

var errDeviceMemory = &diag.Reason{Name: "device_memory_full", Errno: syscall.ENOMEM}

// DM is a share of the card's own memory. Whoever maps it supplies the bytes.
type DM struct {
	object
	Size uint64
}

// AllocDM takes size bytes, in blocks of 64, from the device's memory.
func (c *Context) AllocDM(size uint64) (*DM, error) {
	const block = 64
	if err := c.checkCreate(); err != nil {
		return nil, err
	}
	d := c.Device
	switch free := nic.DeviceMemory - d.usedMemory; {
	case size == 0 || size > nic.DeviceMemory:
		return nil, errBadRegion.Because(
			"the length is %d, and must be from 1 to max_dm_size, %d", size, nic.DeviceMemory)
	case size > free:
		return nil, errDeviceMemory.Because(
			"%d bytes were asked for, but %d of the %d on %s are free", size, free, nic.DeviceMemory, d.Name)
	}
	dm := &DM{Size: (size + block - 1) / block * block}
	d.usedMemory += dm.Size
	c.adopt(dm, kindDM, c.owner.Track(dm))
	return dm, nil
}

func (dm *DM) String() string { return fmt.Sprintf("%d bytes of device memory", dm.Size) }

func (dm *DM) release() { dm.ctx.Device.usedMemory -= dm.Size }

package nic

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/qp"
)

var (
	errBadRegion    = &diag.Reason{Name: "bad_region", Errno: syscall.EINVAL}
	errDeviceMemory = &diag.Reason{Name: "device_memory_full", Errno: syscall.ENOMEM}
)

// Region is memory to register.
type Region struct {
	Space mem.Space
	Addr  uint64 // of the first byte in Space
	IOVA  uint64 // of the first byte in work requests
	Len   uint64
	// Access with OnDemand, an Addr of 0 and the greatest Len is an implicit region.
	Access qp.Access
	// DM is the device memory that Space stands for, if it does.
	DM *DM
	// PinError is what came of faulting its pages in, which is done without the lock.
	PinError error
}

// MR is a memory region.
type MR struct {
	object
	PD     *PD
	Region Region
	key    *mkey.Key
}

// Register returns a new memory region.
func (pd *PD) Register(r Region) (*MR, error) {
	c, needs := pd.ctx, r.needs(pd)
	if err := c.admit(kindMR, needs...); err != nil {
		return nil, err
	}
	if err := c.checkRegion(&r, 0); err != nil {
		return nil, err
	}
	key, err := c.Device.Keys.Add(mkey.Region, r.mapping(pd), c.PID)
	if err != nil {
		return nil, err
	}
	mr := &MR{PD: pd, Region: r, key: key}
	c.adopt(mr, kindMR, needs...)
	mr.repin(r.pin())
	return mr, nil
}

// Reregister changes a region in place. It keeps its key, and on failure all else.
func (mr *MR) Reregister(pd *PD, r Region) error {
	c, needs := mr.ctx, r.needs(pd)
	if err := c.checkOwn(append(needs, mr)...); err != nil {
		return err
	}
	if err := mr.checkIdle(); err != nil {
		return err
	}
	if err := c.checkRegion(&r, mr.Region.pin().bytes); err != nil {
		return err
	}
	c.Device.fabric.Settle()
	mr.PD, mr.Region, mr.key.Mapping = pd, r, r.mapping(pd)
	mr.depend(needs...)
	mr.repin(r.pin())
	return nil
}

func (r *Region) needs(pd *PD) []Object {
	if r.DM != nil {
		return []Object{pd, r.DM}
	}
	return []Object{pd}
}

func (r *Region) mapping(pd *PD) mkey.Mapping {
	return mkey.Mapping{PD: pd.Number, Space: r.Space, Addr: r.Addr, IOVA: r.IOVA, Len: r.Len, Access: r.Access}
}

func (r *Region) pin() pin {
	if r.DM != nil || r.Access&qp.OnDemand != 0 {
		return pin{space: r.Space}
	}
	return pin{r.Space, pagesOf(r.Addr, r.Len)}
}

func (c *Context) checkRegion(r *Region, unpinned uint64) error {
	const (
		known    = qp.LocalWrite | qp.RemoteAccess | qp.WindowBind | qp.ZeroBased | qp.OnDemand
		changing = qp.RemoteWrite | qp.RemoteAtomic
		writable = changing | qp.LocalWrite | qp.WindowBind
	)
	switch {
	case r.Access&^known != 0:
		return errBadRegion.Because("the access flags %v are not known", r.Access&^known)
	case r.Access&changing != 0 && r.Access&qp.LocalWrite == 0:
		return errBadRegion.Because("%v needs %v too", r.Access&changing, qp.LocalWrite)
	case r.Len == 0 && r.DM == nil:
		return errBadRegion.Because("the length is 0")
	case r.Addr+r.Len < r.Addr || r.IOVA+max(r.Len, 1)-1 < r.IOVA:
		return errBadRegion.Because("%d bytes at %#x run past the end of the address space", r.Len, max(r.Addr, r.IOVA))
	case r.Access&qp.OnDemand != 0:
		return nil
	}
	if err := c.checkMemlock(r.pin().bytes, unpinned); err != nil {
		return err
	}
	switch err := r.Space.Check(r.Addr, r.Len, r.Access&writable != 0); {
	case errors.Is(err, mem.ErrReadOnly):
		return ErrNotPinnable.Because("some of the %d bytes at %#x are %v, and %v needs them writable", r.Len, r.Addr, err, r.Access&writable)
	case err != nil:
		return ErrNotPinnable.Because("some of the %d bytes at %#x are %v", r.Len, r.Addr, err)
	case r.PinError != nil:
		return errNoPages.Because("some of the %d bytes at %#x are %v", r.Len, r.Addr, r.PinError)
	}
	return nil
}

// Key returns the region's lkey, which is also its rkey.
func (mr *MR) Key() uint32 { return mr.key.Value }

func (mr *MR) String() string { return fmt.Sprintf("memory region %#x", mr.Key()) }

func (mr *MR) checkIdle() error {
	if mr.key.Windows > 0 {
		return errInUse.Because("%s has %d memory windows bound to it", mr.String(), mr.key.Windows)
	}
	return nil
}

func (mr *MR) release() {
	how := "deregistered"
	if mr.ctx.closed {
		how = "released when its context closed"
	}
	mr.ctx.Device.Keys.Remove(mr.key, how)
}

// MW is a memory window.
type MW struct {
	object
	key *mkey.Key
}

// AllocMW returns an unbound window; k is its type.
func (pd *PD) AllocMW(k mkey.Kind) (*MW, error) {
	c := pd.ctx
	if err := c.admit(kindMW, pd); err != nil {
		return nil, err
	}
	key, err := c.Device.Keys.Add(k, mkey.Mapping{PD: pd.Number}, c.PID)
	if err != nil {
		return nil, err
	}
	mw := &MW{key: key}
	c.adopt(mw, kindMW, pd)
	return mw, nil
}

// Key returns the window's rkey, whose low byte each binding changes.
func (mw *MW) Key() uint32 { return mw.key.Value }

func (mw *MW) String() string { return fmt.Sprintf("memory window %#x", mw.Key()) }

func (mw *MW) release() { mw.ctx.Device.Keys.Remove(mw.key, "deallocated") }

// DM is a share of the card's own memory. Whoever maps it supplies the bytes.
type DM struct {
	object
	Size uint64
}

// AllocDM takes size bytes, in blocks of 64, from the device's memory.
func (c *Context) AllocDM(size uint64) (*DM, error) {
	const block = 64
	if err := c.admit(kindDM); err != nil {
		return nil, err
	}
	d := c.Device
	switch free := DeviceMemory - d.usedMemory; {
	case size == 0 || size > DeviceMemory:
		return nil, errBadRegion.Because("the length is %d, and must be from 1 to max_dm_size, %d", size, DeviceMemory)
	case size > free:
		return nil, errDeviceMemory.Because("%d bytes were asked for, but %d of the %d on %s are free", size, free, DeviceMemory, d.Name)
	}
	dm := &DM{Size: (size + block - 1) / block * block}
	d.usedMemory += dm.Size
	c.adopt(dm, kindDM)
	return dm, nil
}

func (dm *DM) String() string { return fmt.Sprintf("%d bytes of device memory", dm.Size) }

func (dm *DM) release() { dm.ctx.Device.usedMemory -= dm.Size }

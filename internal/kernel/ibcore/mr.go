package ibcore

import (
	"errors"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/qp"
)

var errBadRegion = &diag.Reason{Name: "bad_region", Errno: syscall.EINVAL}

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
	// DiskFile is the path of a file on a disk whose pages it shares, if there is one.
	DiskFile string
}

// MR is a memory region.
type MR struct {
	object
	*nic.MKey
	PD     *PD
	Region Region
}

// Register returns a new memory region.
func (pd *PD) Register(r Region) (*MR, error) {
	c := pd.ctx
	if err := c.checkCreate(pd); err != nil {
		return nil, err
	}
	if err := c.checkRegion(&r, 0); err != nil {
		return nil, err
	}
	key, err := c.Device.CreateMKey(&c.owner, nic.MKeyContext{Kind: mkey.Region, PD: pd.PD, Mapping: r.mapping()})
	if err != nil {
		return nil, err
	}
	if r.DM != nil {
		key.Need(r.DM.resource)
	}
	mr := &MR{MKey: key, PD: pd, Region: r}
	c.adopt(mr, kindMR, key, r.pin())
	return mr, nil
}

// Reregister changes a region of the host's memory in place. It keeps its key, and
// on failure all else.
func (mr *MR) Reregister(pd *PD, r Region) error {
	if err := mr.ctx.checkRegion(&r, mr.Region.pin().bytes); err != nil {
		return err
	}
	mr.ctx.Device.core.RunPending()
	if err := mr.Modify(pd.PD, r.mapping()); err != nil {
		return err
	}
	mr.PD, mr.Region = pd, r
	mr.repin(r.pin())
	mr.ctx.noteCreated(mr)
	return nil
}

func (r *Region) mapping() mkey.Mapping {
	return mkey.Mapping{Space: r.Space, Addr: r.Addr, IOVA: r.IOVA, Len: r.Len, Access: r.Access}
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
		return errBadRegion.Because(
			"%d bytes at %#x run past the end of the address space", r.Len, max(r.Addr, r.IOVA))
	case r.Access&qp.OnDemand != 0:
		return nil
	}
	if err := c.checkMemlock(r.pin().bytes, unpinned); err != nil {
		return err
	}
	switch err := r.Space.Check(r.Addr, r.Len, r.Access&writable != 0); {
	case errors.Is(err, mem.ErrReadOnly):
		return nic.ErrNotPinnable.Because(
			"some of the %d bytes at %#x are %v, and %v needs them writable", r.Len, r.Addr, err, r.Access&writable)
	case err != nil:
		return nic.ErrNotPinnable.Because("some of the %d bytes at %#x are %v", r.Len, r.Addr, err)
	case r.PinError != nil:
		return errNoPages.Because("some of the %d bytes at %#x are %v", r.Len, r.Addr, r.PinError)
	case r.DiskFile != "" && r.Access&writable != 0:
		return c.Device.core.tolerate(errDiskFile.Because("the %d bytes at %#x include a shared mapping of %q; "+
			"since 6.5, Linux will not let a card write to pages that belong to a disk", r.Len, r.Addr, r.DiskFile))
	}
	return nil
}

// MW is a memory window.
type MW struct {
	object
	*nic.MKey
}

// AllocMW returns an unbound window; k is its type.
func (pd *PD) AllocMW(k mkey.Kind) (*MW, error) {
	c := pd.ctx
	key, err := c.Device.CreateMKey(&c.owner, nic.MKeyContext{Kind: k, PD: pd.PD})
	if err != nil {
		return nil, err
	}
	mw := &MW{MKey: key}
	c.adopt(mw, kindMW, key)
	return mw, nil
}

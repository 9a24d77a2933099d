package ibcore

import (
	"fmt"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

var errOutsideUmem = &diag.Reason{Name: "outside_umem", Errno: syscall.EINVAL}

// A Umem is user memory that the kernel has pinned, so that a DEVX command can name it.
// A kernel would list the pages themselves, which a program cannot be trusted to do.
type Umem struct {
	object
	Number uint32
	Region Region

	devx *Devx
}

// RegisterUmem returns a new umem.
func (x *Devx) RegisterUmem(r Region) (*Umem, error) {
	const allowed = qp.LocalWrite | qp.RemoteRead | qp.RemoteWrite
	c := x.ctx
	switch {
	case c.Failure() != nil:
		return nil, c.Failure()
	case r.Access&^allowed != 0:
		return nil, errBadRegion.Because("a umem cannot have %v", r.Access&^allowed)
	case len(x.umems) == firmware.MaxUmems:
		return nil, nic.ErrTooMany.Because("the context has %d umems, its limit", firmware.MaxUmems)
	}
	if err := c.checkRegion(&r, 0); err != nil {
		return nil, err
	}
	u := &Umem{Region: r, devx: x}
	for u.Number == 0 || x.umems[u.Number] != nil {
		x.lastUmem = (x.lastUmem + 1) & uint32(ifc.Object.Number.Max())
		u.Number = x.lastUmem
	}
	x.umems[u.Number] = u
	c.adopt(u, kindUmem, c.owner.Track(u), r.pin())
	return u, nil
}

func (u *Umem) String() string { return fmt.Sprintf("umem %#x", u.Number) }

func (u *Umem) release() { delete(u.devx.umems, u.Number) }

// Locate implements firmware.Host.
func (x *Devx) Locate(b firmware.Buffer, r *firmware.Record) (place firmware.Place, err error) {
	if b.Size > 0 || r == nil { // a QP may have no ring at all
		if place.Buffer, err = x.locate(&place, b.Umem, b.Offset, b.Size); err != nil {
			return place, firmware.Blame(b.UmemField, err)
		}
	}
	if r == nil {
		return place, nil
	}
	const recordSize = uint64(len(mlx5.DoorbellRecord{}))
	if r.Addr%recordSize != 0 {
		return place, firmware.ErrField.Because("dbr_addr is %#x, and must be a multiple of %d", r.Addr, recordSize)
	}
	if place.Record, err = x.locate(&place, r.Umem, r.Addr, recordSize); err != nil {
		return place, firmware.Blame(r.UmemField, err)
	}
	// Programs give their queues' umems no rights, so it is the mapping that counts.
	if err := place.Space.Check(place.Record, recordSize, true); err != nil {
		return place, nic.ErrNotPinnable.Because("the doorbell record at %#x is %v", place.Record, err)
	}
	if err := place.Space.Check(place.Buffer, b.Size, true); b.Size > 0 && err != nil {
		return place, nic.ErrNotPinnable.Because("some of the ring's %d bytes at %#x are %v", b.Size, place.Buffer, err)
	}
	return place, nil
}

// locate adds a umem to a place, and returns the address of a range within it.
func (x *Devx) locate(place *firmware.Place, number uint32, offset, size uint64) (uint64, error) {
	u := x.umems[number]
	switch {
	case u == nil:
		return 0, nic.ErrNoObject.Because("this context has no umem %#x", number)
	case size > u.Region.Len || offset > u.Region.Len-size:
		return 0, errOutsideUmem.Because(
			"%s has %d bytes, and the command needs %d from offset %#x", u.String(), u.Region.Len, size, offset)
	case place.Space != nil && place.Space != u.Region.Space:
		return 0, errOutsideUmem.Because("%s is in another process than the ring", u.String())
	}
	place.Space, place.Needs = u.Region.Space, append(place.Needs, u.resource)
	return u.Region.Addr + offset, nil
}

package uverbs

import (
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
)

var (
	errBadDM      = &diag.Reason{Name: "bad_device_memory", Errno: syscall.EINVAL}
	errFragmented = &diag.Reason{Name: "device_memory_fragmented", Errno: syscall.ENOMEM}
)

// deviceMemory is an allocation in the file's region of device memory.
type deviceMemory struct {
	*ibcore.DM
	offset, length uint64
}

func (dm *deviceMemory) forget(f *file) any {
	f.pages.allocations = slices.DeleteFunc(f.pages.allocations, func(other *deviceMemory) bool { return other == dm })
	return nil
}

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }

// place gives dm the first gap that takes it. The library maps only as many
// pages as the length needs, so it must not straddle one more.
func (p *pages) place(dm *deviceMemory, alignment uint64) bool {
	page := uint64(pageSize)
	var free uint64
	for i := 0; i <= len(p.allocations); i++ {
		if dm.offset = roundUp(free, alignment); dm.offset%page+dm.Size > roundUp(dm.Size, page) {
			dm.offset = roundUp(dm.offset, page)
		}
		limit := regionPages * page
		if i < len(p.allocations) {
			next := p.allocations[i]
			limit, free = next.offset, next.offset+next.Size
		}
		if dm.offset+dm.Size <= limit {
			p.allocations = slices.Insert(p.allocations, i, dm)
			clear(p.page(abi.Mlx5PageDeviceMem)[dm.offset:][:dm.Size])
			return true
		}
	}
	return false
}

func allocDM(r *request) error {
	r.reap()
	length, logAlignment := r.number(abi.AllocDMLength), r.number(abi.AllocDMAlignment)
	dmType := r.optional(abi.AllocDMType)
	return r.do(func() error {
		switch {
		case dmType != abi.Mlx5DMTypeMemic:
			return errUnsupported.Because("rxed has no device memory for steering")
		case logAlignment > nic.LogUARSize:
			return errBadDM.Because("log_align_req is %d, and can be %d at most", logAlignment, nic.LogUARSize)
		}
		share, err := r.owner.AllocDM(length)
		if err != nil {
			return err
		}
		dm := &deviceMemory{DM: share, length: length}
		r.outputHandle(abi.AllocDMHandle, r.add(dm))
		if !r.pages.place(dm, 1<<logAlignment) {
			return errFragmented.Because("no gap takes %d bytes aligned to %d", length, 1<<logAlignment)
		}
		r.outputPlace(dm, abi.AllocDMOffset, abi.AllocDMPage)
		return nil
	})
}

func (r *request) outputPlace(dm *deviceMemory, offset, page abi.AttrID) {
	r.output(offset, dm.offset%uint64(pageSize))
	r.output(page, uint16(dm.offset/uint64(pageSize)))
}

func queryDM(r *request) error {
	dm := object[*deviceMemory](r, "dm", abi.QueryDMHandle)
	return r.do(func() error {
		r.outputPlace(dm, abi.QueryDMOffset, abi.QueryDMPage)
		r.output(abi.QueryDMLength, dm.length)
		return nil
	})
}

func registerDM(r *request) error {
	pd, dm := object[*ibcore.PD](r, "pd", abi.RegDMMRPD), object[*deviceMemory](r, "dm", abi.RegDMMRDM)
	offset, length := r.number(abi.RegDMMROffset), r.number(abi.RegDMMRLength)
	rights := access(uint32(r.number(abi.RegDMMRAccess)))
	return r.do(func() error {
		switch {
		case rights&qp.ZeroBased == 0 || rights&qp.OnDemand != 0:
			return errBadDM.Because("access is %v; device memory needs %v, and cannot be paged", rights, qp.ZeroBased)
		case offset > dm.length || length > dm.length-offset:
			return errBadDM.Because("%d bytes at dm_offset %d run past the allocation's %d", length, offset, dm.length)
		}
		h, key, err := r.register(pd, ibcore.Region{
			Space: &r.pages.memory, Addr: r.pages.memoryBase + dm.offset + offset,
			Len: length, Access: rights, DM: dm.DM,
		})
		r.outputHandle(abi.RegDMMRHandle, h)
		r.output(abi.RegDMMRLKey, key)
		r.output(abi.RegDMMRRKey, key)
		return err
	})
}

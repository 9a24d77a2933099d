package uverbs

import (
	"encoding/binary"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/qp"
)

var (
	errBadIOVA   = &diag.Reason{Name: "bad_iova", Errno: syscall.EINVAL}
	errBadRereg  = &diag.Reason{Name: "bad_rereg", Errno: syscall.EINVAL}
	errBadMWType = &diag.Reason{Name: "bad_window_type", Errno: syscall.EINVAL}

	errBadAdvice       = &diag.Reason{Name: "bad_advice", Errno: syscall.EINVAL}
	errAdviceKey       = &diag.Reason{Name: "advice_key_unknown", Errno: syscall.ENOENT}
	errAdviceForbidden = &diag.Reason{Name: "advice_forbidden", Errno: syscall.EPERM}
	errAdviceFault     = &diag.Reason{Name: "advice_fault", Errno: syscall.EFAULT}
)

func allocPD(r *request) error {
	return r.do(func() error {
		pd, err := r.owner.AllocPD()
		if err != nil {
			return err
		}
		r.output(abi.CoreOut, abi.HandleResp{Handle: uint32(r.add(pd))})
		r.output(abi.DriverOut, abi.Mlx5AllocPDResp{PDN: uint32(pd.Number)})
		return nil
	})
}

func queryPD(r *request) error {
	pd := object[*ibcore.PD](r, "pd", abi.QueryPDHandle)
	return r.do(func() error {
		r.output(abi.QueryPDNumber, uint32(pd.Number))
		return nil
	})
}

type region struct{ *ibcore.MR }

func (mr *region) forget(f *file) any {
	delete(f.regions, mr.Key())
	return nil
}

func (r *request) register(pd *ibcore.PD, memory ibcore.Region) (h handle, key uint32, err error) {
	mr, err := pd.Register(memory)
	if err != nil {
		return 0, 0, err
	}
	r.regions[mr.Key()] = &region{mr}
	return r.add(r.regions[mr.Key()]), mr.Key(), nil
}

// access drops the flags that are only hints.
func access(flags uint32) qp.Access {
	return qp.Access(flags &^ (abi.AccessOptional | abi.AccessHugeTLB))
}

// userRegion returns some of the caller's memory, with no rights yet.
func (r *request) userRegion(start, length, iova uint64) ibcore.Region {
	if page := uint64(pageSize); start%page != iova%page {
		r.fail(errBadIOVA.Because("addr is %#x and iova is %#x, which must have the same offset in a page",
			start, iova))
	}
	return ibcore.Region{Space: r.proc.Mem, Addr: start, Len: length, IOVA: iova}
}

// populate faults in the pages of a region that Linux would pin. That can take any
// time, and the file's other commands go on meanwhile. So it comes before any lookup
// of a handle that the verb keeps.
func (r *request) populate(memory *ibcore.Region) {
	if r.err != nil || memory.Access&qp.OnDemand != 0 {
		return
	}
	r.mu.Unlock()
	defer r.mu.Lock()
	memory.PinError = r.proc.Mem.Populate(memory.Addr, memory.Len)
	memory.DiskFile = r.proc.Mem.DiskFile(memory.Addr, memory.Len)
}

func registerMR(r *request) error {
	cmd := input[abi.RegMR](r, abi.CoreIn)
	memory := r.userRegion(cmd.Start, cmd.Length, cmd.IOVA)
	memory.Access = access(cmd.AccessFlags)
	r.populate(&memory)
	pd := lookup[*ibcore.PD](r, "pd", cmd.PDHandle)
	return r.do(func() error {
		h, key, err := r.register(pd, memory)
		r.output(abi.CoreOut, abi.RegMRResp{MRHandle: uint32(h), LKey: key, RKey: key})
		return err
	})
}

// registerMREx is the same as registerMR, as a method and not a command.
func registerMREx(r *request) error {
	if r.has(abi.RegMRFD) || r.has(abi.RegMRDMAHandle) {
		return r.refuse(errUnsupported.Because("rxed has no dma-buf memory, and no DMA handles"))
	}
	memory := r.userRegion(r.number(abi.RegMRAddr), r.number(abi.RegMRLength), r.number(abi.RegMRIOVA))
	memory.Access = access(uint32(r.number(abi.RegMRAccess)))
	r.populate(&memory)
	pd := object[*ibcore.PD](r, "pd", abi.RegMRPD)
	return r.do(func() error {
		h, key, err := r.register(pd, memory)
		r.outputHandle(abi.RegMRHandle, h)
		r.output(abi.RegMRLKey, key)
		r.output(abi.RegMRRKey, key)
		return err
	})
}

func reregisterMR(r *request) error {
	cmd := input[abi.ReregMR](r, abi.CoreIn)
	var memory ibcore.Region
	if mr := lookup[*region](r, "mr", cmd.MRHandle); mr != nil {
		memory = r.changedRegion(mr, &cmd)
	}
	if memory.Space == r.proc.Mem {
		r.populate(&memory)
	}
	mr := lookup[*region](r, "mr", cmd.MRHandle)
	return r.do(func() error {
		pd := mr.PD
		if cmd.Flags&abi.ReregPD != 0 {
			pd = lookup[*ibcore.PD](r, "pd", cmd.PDHandle)
		}
		if r.err != nil {
			return r.err
		}
		r.output(abi.CoreOut, abi.ReregMRResp{LKey: mr.Key(), RKey: mr.Key()})
		return mr.Reregister(pd, memory)
	})
}

// changedRegion returns the memory and the rights that cmd gives mr.
func (r *request) changedRegion(mr *region, cmd *abi.ReregMR) ibcore.Region {
	memory := mr.Region
	switch {
	case cmd.Flags == 0 || cmd.Flags&^(abi.ReregTranslation|abi.ReregPD|abi.ReregAccess) != 0:
		r.fail(errBadRereg.Because("flags is %#x, and must name the translation, the PD or the access", cmd.Flags))
	case memory.DM != nil:
		r.fail(errBadRereg.Because("%s is in device memory", mr.String()))
	case cmd.Flags&abi.ReregTranslation != 0:
		memory = r.userRegion(cmd.Start, cmd.Length, cmd.IOVA)
		memory.Access = mr.Region.Access
	}
	if cmd.Flags&abi.ReregAccess != 0 {
		memory.Access = access(cmd.AccessFlags)
	}
	return memory
}

func queryMR(r *request) error {
	mr := object[*region](r, "mr", abi.QueryMRHandle)
	return r.do(func() error {
		r.output(abi.QueryMRLKey, mr.Key())
		r.output(abi.QueryMRRKey, mr.Key())
		r.output(abi.QueryMRLength, mr.Region.Len)
		r.output(abi.QueryMRIOVA, mr.Region.IOVA)
		return nil
	})
}

// adviseMR has nothing to prefetch, since rxed keeps no page tables. It refuses
// what Linux would.
func adviseMR(r *request) error {
	pd := object[*ibcore.PD](r, "pd", abi.AdviseMRPD)
	advice, flags, raw := r.number(abi.AdviseMRAdvice), r.optional(abi.AdviseMRFlags), r.bytes(abi.AdviseMRList)
	list := make([]abi.SGE, len(raw)/binary.Size(abi.SGE{}))
	codec.DecodeInto(raw, list)
	return r.do(func() error {
		switch {
		case advice > abi.AdvicePrefetchNoFault:
			return errUnsupported.Because("rxed does not know advice %d", advice)
		case flags&^abi.AdviseFlush != 0:
			return errBadAdvice.Because("flags is %#x, and the only one is IBV_ADVISE_MR_FLAG_FLUSH", flags)
		case len(list) == 0:
			return errBadAdvice.Because("sg_list is empty")
		}
		for _, sge := range list {
			if err := r.checkPrefetch(pd, sge, advice, flags&abi.AdviseFlush != 0); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *file) checkPrefetch(pd *ibcore.PD, sge abi.SGE, advice uint64, wait bool) error {
	mr, write := f.regions[sge.LKey], advice == abi.AdvicePrefetchWrite
	switch {
	case mr == nil:
		return errAdviceKey.Because("this context has no region with the lkey %#x", sge.LKey)
	case mr.PD != pd:
		return errAdviceForbidden.Because("%s belongs to %s, not to %s", mr.String(), mr.PD.String(), pd.String())
	case mr.Region.Access&qp.OnDemand == 0:
		return errBadAdvice.Because("%s was registered without %v", mr.String(), qp.OnDemand)
	case write && mr.Region.Access&qp.LocalWrite == 0:
		return errAdviceForbidden.Because("the advice is to prefetch for writing, and %s lacks %v",
			mr.String(), qp.LocalWrite)
	case !wait: // Linux faults the pages in later, and tells nobody if it cannot
		return nil
	}
	m, length := &mr.Region, uint64(sge.Length)
	if sge.Addr < m.IOVA || length > m.Len || sge.Addr-m.IOVA > m.Len-length {
		return errAdviceFault.Because("%s covers %d bytes at %#x, and not all of the %d at %#x",
			mr.String(), m.Len, m.IOVA, length, sge.Addr)
	}
	if err := m.Space.Check(m.Addr+sge.Addr-m.IOVA, length, write); err != nil && advice != abi.AdvicePrefetchNoFault {
		return errAdviceFault.Because("some of the %d bytes at %#x are %v", length, sge.Addr, err)
	}
	return nil
}

func allocMW(r *request) error {
	cmd := input[abi.AllocMW](r, abi.CoreIn)
	pd := lookup[*ibcore.PD](r, "pd", cmd.PDHandle)
	return r.do(func() error {
		kind := mkey.Kind(cmd.MWType)
		if kind != mkey.WindowType1 && kind != mkey.WindowType2 {
			return errBadMWType.Because("type is %d, and must be IBV_MW_TYPE_1 or IBV_MW_TYPE_2", cmd.MWType)
		}
		mw, err := pd.AllocMW(kind)
		if err != nil {
			return err
		}
		r.output(abi.CoreOut, abi.AllocMWResp{MWHandle: uint32(r.add(mw)), RKey: mw.Key()})
		return nil
	})
}

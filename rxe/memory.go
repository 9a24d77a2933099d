package rxe

import (
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/qp"
)

// PD is a protection domain: a QP can use only the memory of its own.
type PD struct {
	device *Device
	card   *ibcore.PD
}

// AllocPD returns a new protection domain.
func (d *Device) AllocPD() (*PD, error) {
	pd := &PD{device: d}
	return made(pd, d.do("ibv_alloc_pd", 0, func() (err error) {
		pd.card, err = d.ctx.AllocPD()
		return err
	}))
}

func made[T any](object *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return object, nil
}

// Device returns the device that the domain is on.
func (pd *PD) Device() *Device { return pd.device }

// Close frees the domain. It fails with EBUSY while anything uses it.
func (pd *PD) Close() error { return pd.device.destroy("ibv_dealloc_pd", pd.card) }

// destroy destroys an object, and then unmaps the memory that was its own.
func (d *Device) destroy(verb string, object ibcore.Object, mapped ...uint64) error {
	return d.do(verb, 0, func() error { return d.destroyLocked(object, mapped...) })
}

func (d *Device) destroyLocked(object ibcore.Object, mapped ...uint64) error {
	err := ibcore.Destroy(object)
	if err == nil {
		for _, addr := range mapped {
			d.heap.Unmap(addr)
		}
	}
	return err
}

// MR is registered memory.
type MR struct {
	device *Device
	card   *ibcore.MR
	buf    []byte
	mapped uint64
	addr   uint64 // in work requests
	key    uint32
}

// Register lets the card use buf. Its address in work requests is one that the
// device makes up, page-aligned, or 0 with qp.ZeroBased.
func (pd *PD) Register(buf []byte, access qp.Access) (*MR, error) {
	d := pd.device
	mr := &MR{device: d, buf: buf}
	return made(mr, d.do("ibv_reg_mr", 0, func() (err error) {
		mr.mapped = d.heap.Map(buf)
		if access&qp.ZeroBased == 0 {
			mr.addr = mr.mapped
		}
		mr.card, err = pd.card.Register(ibcore.Region{
			Space: d.space, Addr: mr.mapped, IOVA: mr.addr, Len: uint64(len(buf)), Access: access,
		})
		if err != nil {
			d.heap.Unmap(mr.mapped)
			return err
		}
		mr.key = mr.card.Key()
		return nil
	}))
}

// Bytes returns the memory that was registered.
func (mr *MR) Bytes() []byte { return mr.buf }

// SGE names n bytes from offset on, for a request on this side. The card checks
// the range when it uses it.
func (mr *MR) SGE(offset, n int) qp.SGE {
	return qp.SGE{Addr: mr.addr + uint64(offset), Len: uint32(n), LKey: mr.key}
}

// Remote names the byte at offset, for a peer's request.
func (mr *MR) Remote(offset int) qp.Remote {
	return qp.Remote{Addr: mr.addr + uint64(offset), RKey: mr.key}
}

// Close deregisters the memory, which the card then never touches again. It fails
// with EBUSY while a window is bound to it.
func (mr *MR) Close() error { return mr.device.destroy("ibv_dereg_mr", mr.card, mr.mapped) }

// MW is a memory window of type 2. A qp.BindWindow request opens it, and a
// qp.LocalInvalidate or the peer's qp.SendInvalidate shuts it.
type MW struct {
	device *Device
	card   *ibcore.MW
}

// AllocMW returns a window that is not yet bound.
func (pd *PD) AllocMW() (*MW, error) {
	mw := &MW{device: pd.device}
	return made(mw, pd.device.do("ibv_alloc_mw", 0, func() (err error) {
		mw.card, err = pd.card.AllocMW(mkey.WindowType2)
		return err
	}))
}

// NextRKey returns the key for the window's next qp.Binding: that of its last,
// with the low byte advanced, as ibv_inc_rkey does it.
func (mw *MW) NextRKey() uint32 {
	mw.device.lock()
	defer mw.device.unlock()
	key := mw.card.Key()
	return key&^0xff | (key+1)&0xff
}

// Close frees the window.
func (mw *MW) Close() error { return mw.device.destroy("ibv_dealloc_mw", mw.card) }

package uverbs

import (
	"math"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/nic"
)

var (
	errBadUAR = &diag.Reason{Name: "bad_uar", Errno: syscall.EINVAL}
	errNoUAR  = &diag.Reason{Name: "too_many_uars", Errno: syscall.ENOMEM}
)

const (
	staticRegisters = regionPages * nic.BlueFlamesPerUAR
	// libmlx5 maps one page more for thread domains than it is told that it may.
	threadRegisters = staticRegisters - nic.BlueFlamesPerUAR
)

// roomOn returns how many QPs register n is given. The card looks at every register
// that has a QP, and reads the record of every QP on one that has rung. With more on
// each than on the last, both costs grow only as the root of the number of QPs.
func roomOn(n int) int { return 16 + n/2 }

// staticUAR returns the UAR on a page that libmlx5 maps without asking for it. The card
// hears of it only when a queue needs it.
func (f *file) staticUAR(page int) (u *nic.UAR, err error) {
	u = f.pages.staticUARs[page]
	if u != nil {
		return u, nil
	}
	views := [][]byte{f.pages.page(page)}
	if page < regionPages { // MLX5_SHUT_UP_BF maps another region in its place
		views = append(views, f.pages.page(abi.Mlx5PageNonCached+page))
	}
	if u, err = f.owner.Device.CreateUAR(f.owner.Owner(), views...); err == nil {
		f.pages.staticUARs[page] = u
	}
	return u, err
}

// blueFlame returns register n of the region that starts at a page.
func (f *file) blueFlame(firstPage, n int) (*nic.Doorbell, error) {
	u, err := f.staticUAR(firstPage + n/nic.BlueFlamesPerUAR)
	if err != nil {
		return nil, err
	}
	return u.BlueFlame(n % nic.BlueFlamesPerUAR), nil
}

// sendDoorbell returns a new QP's doorbell. If rxed chose it, index tells the
// library which it is.
func (f *file) sendDoorbell(cmd *abi.Mlx5CreateQP) (d *nic.Doorbell, index uint32, err error) {
	switch {
	case cmd.Flags&abi.Mlx5QPUARPage != 0:
		_, d, err = f.allocatedDoorbells(cmd.BfregIndex)
	case cmd.Flags&abi.Mlx5QPBfregIndex == 0:
		n := f.chooseRegister()
		d, err = f.blueFlame(abi.Mlx5PageRegular, n)
		// The library counts two more to a page, which are never used.
		index = uint32(n/nic.BlueFlamesPerUAR*2*nic.BlueFlamesPerUAR + n%nic.BlueFlamesPerUAR)
	case cmd.BfregIndex >= staticRegisters:
		err = errBadUAR.Because(
			"bfreg_index is %d, and thread domains have %d registers", cmd.BfregIndex, staticRegisters)
	default:
		d, err = f.blueFlame(abi.Mlx5PageDynamic, int(cmd.BfregIndex))
	}
	return d, index, err
}

// chooseRegister returns the first that has room, so that its QPs' records are
// neighbours, or else the least loaded. It passes over register 0, on which libmlx5
// does not use BlueFlame.
func (f *file) chooseRegister() int {
	best, least := 0, math.MaxInt
	for n := 1; n < staticRegisters; n++ {
		load := 0
		if u := f.pages.staticUARs[abi.Mlx5PageRegular+n/nic.BlueFlamesPerUAR]; u != nil {
			load = u.BlueFlame(n % nic.BlueFlamesPerUAR).Load()
		}
		if load < roomOn(n) {
			return n
		}
		if load < least {
			best, least = n, load
		}
	}
	return best
}

func (f *file) armDoorbell(cmd *abi.Mlx5CreateCQ) (*nic.Doorbell, error) {
	if cmd.Flags&abi.Mlx5CQUARPage != 0 {
		d, _, err := f.allocatedDoorbells(uint32(cmd.UARPageIndex))
		return d, err
	}
	u, err := f.staticUAR(abi.Mlx5PageRegular)
	if err != nil {
		return nil, err
	}
	return u.Arm(), nil
}

// An allocatedUAR is one that the library has asked for, as it does from rdma-core 29 on.
// It then picks each queue's doorbell itself, and names only the UAR.
type allocatedUAR struct {
	*nic.UAR
	slot int // among the file's pages for such UARs
}

func (f *file) allocatedDoorbells(number uint32) (arm, send *nic.Doorbell, err error) {
	u, err := f.owner.Device.FindUAR(f.owner.Owner(), number)
	if err != nil || !slices.Contains(f.pages.allocatedUARs, u) {
		return nil, nil, errBadUAR.Because("the context has no UAR page %d", number)
	}
	return u.Arm(), u.Sends(), nil
}

func (u allocatedUAR) forget(f *file) any {
	f.pages.allocatedUARs[u.slot] = nil
	f.destroyUAR(u.UAR)
	return nil
}

func (f *file) destroyUAR(u *nic.UAR) {
	if u != nil {
		_ = f.owner.Device.Destroy(f.owner.Owner(), u) // nothing needs one: its page outlasts it
	}
}

// destroyUARs follows the context's Close.
func (f *file) destroyUARs() {
	for _, u := range f.pages.staticUARs {
		f.destroyUAR(u)
	}
	for _, u := range f.pages.allocatedUARs {
		f.destroyUAR(u)
	}
}

func allocUAR(r *request) error {
	uarType := r.number(abi.AllocUARType)
	return r.do(func() error {
		slot := slices.Index(r.pages.allocatedUARs, nil)
		switch {
		case uarType > abi.Mlx5UARNonCached:
			return errUnsupported.Because("rxed has no UARs of type %d", uarType)
		case slot < 0 && len(r.pages.allocatedUARs) == maxAllocatedUARs:
			return errNoUAR.Because("the context has %d UAR pages, the limit", maxAllocatedUARs)
		case slot < 0:
			slot = len(r.pages.allocatedUARs)
			r.pages.allocatedUARs = append(r.pages.allocatedUARs, nil)
		}
		page := firstAllocatedUAR + slot
		u, err := r.device().CreateUAR(r.owner.Owner(), r.pages.page(page))
		if err != nil {
			return err
		}
		r.pages.allocatedUARs[slot] = u
		r.outputHandle(abi.AllocUARHandle, r.add(allocatedUAR{u, slot}))
		r.output(abi.AllocUAROffset, uint64(page*pageSize))
		r.output(abi.AllocUARLength, uint32(pageSize))
		r.output(abi.AllocUARPageID, u.Number)
		return nil
	})
}

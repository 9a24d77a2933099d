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

// A UAR is a page of doorbells: one for arming CQs, and two BlueFlame registers
// for sends, whose halves the library writes in turn.
const (
	armOffset        = 0x20
	blueFlameOffset  = 0x800
	blueFlameSize    = 512
	registersPerPage = 2
	logUARSize       = 12

	staticRegisters = regionPages * registersPerPage
	// libmlx5 maps one page more for thread domains than it is told that it may.
	threadRegisters = staticRegisters - registersPerPage
)

// roomOn returns how many QPs register n is given. The card looks at every register
// that has a QP, and reads the record of every QP on one that has rung. With more on
// each than on the last, both costs grow only as the root of the number of QPs.
func roomOn(n int) int { return 16 + n/2 }

// registerID is a page, and the offset of a doorbell in it or else wholePage.
type registerID struct{ page, offset int }

const wholePage = 0

func (p *pages) register(id registerID) *nic.Register {
	if r := p.registers[id]; r != nil {
		return r
	}
	offsets := []int{id.offset, id.offset + blueFlameSize/2}
	switch id.offset {
	case armOffset:
		offsets = offsets[:1]
	case wholePage:
		offsets = []int{armOffset}
		for half := range 2 * registersPerPage {
			offsets = append(offsets, blueFlameOffset+half*blueFlameSize/2)
		}
	}
	var words []*uint64
	for _, offset := range offsets {
		words = append(words, p.word(id.page, offset))
		if id.page < regionPages { // MLX5_SHUT_UP_BF maps another region in its place
			words = append(words, p.word(abi.Mlx5PageNonCached+id.page, offset))
		}
	}
	p.registers[id] = nic.NewRegister(words...)
	return p.registers[id]
}

func blueFlame(firstPage, n int) registerID {
	return registerID{firstPage + n/registersPerPage, blueFlameOffset + n%registersPerPage*blueFlameSize}
}

// sendRegister returns a new QP's doorbell. If rxed chose it, index tells the
// library which it is.
func (p *pages) sendRegister(cmd *abi.Mlx5CreateQP) (r *nic.Register, index uint32, err error) {
	switch {
	case cmd.Flags&abi.Mlx5QPUARPage != 0:
		r, err = p.allocatedRegister(cmd.BfregIndex)
		return r, 0, err
	case cmd.Flags&abi.Mlx5QPBfregIndex == 0:
		n := p.chooseRegister()
		// The library counts two more to a page, which are never used.
		return p.register(blueFlame(abi.Mlx5PageRegular, n)), uint32(n/registersPerPage*2*registersPerPage + n%registersPerPage), nil
	case cmd.BfregIndex >= staticRegisters:
		return nil, 0, errBadUAR.Because("bfreg_index is %d, and thread domains have %d registers", cmd.BfregIndex, staticRegisters)
	}
	return p.register(blueFlame(abi.Mlx5PageDynamic, int(cmd.BfregIndex))), 0, nil
}

// chooseRegister returns the first that has room, so that its QPs' records are
// neighbours, or else the least loaded. It passes over register 0, on which libmlx5
// does not use BlueFlame.
func (p *pages) chooseRegister() int {
	best, least := 0, math.MaxInt
	for n := 1; n < staticRegisters; n++ {
		load := p.register(blueFlame(abi.Mlx5PageRegular, n)).Load()
		if load < roomOn(n) {
			return n
		}
		if load < least {
			best, least = n, load
		}
	}
	return best
}

func (p *pages) armRegister(cmd *abi.Mlx5CreateCQ) (*nic.Register, error) {
	if cmd.Flags&abi.Mlx5CQUARPage != 0 {
		return p.allocatedRegister(uint32(cmd.UARPageIndex))
	}
	return p.register(registerID{abi.Mlx5PageRegular, armOffset}), nil
}

// A uar is a page that the library has allocated, as it does for an imported
// context. It then picks each queue's doorbell itself, and names only the page.
type uar uint32

func (p *pages) allocatedRegister(id uint32) (*nic.Register, error) {
	if id >= maxAllocatedUARs || !p.uars[id] {
		return nil, errBadUAR.Because("the context has no UAR page %d", id)
	}
	return p.register(registerID{firstAllocatedUAR + int(id), wholePage}), nil
}

func (u uar) forget(f *file) any {
	f.pages.uars[u] = false
	return nil
}

func allocUAR(r *request) error {
	uarType := r.number(abi.AllocUARType)
	return r.do(func() error {
		id := slices.Index(r.pages.uars[:], false)
		switch {
		case uarType > abi.Mlx5UARNonCached:
			return errUnsupported.Because("rxed has no UARs of type %d", uarType)
		case id < 0:
			return errNoUAR.Because("the context has %d UAR pages, the limit", maxAllocatedUARs)
		}
		r.pages.uars[id] = true
		r.outputHandle(abi.AllocUARHandle, r.add(uar(id)))
		r.output(abi.AllocUAROffset, uint64((firstAllocatedUAR+id)*pageSize))
		r.output(abi.AllocUARLength, uint32(pageSize))
		r.output(abi.AllocUARPageID, uint32(id))
		return nil
	})
}

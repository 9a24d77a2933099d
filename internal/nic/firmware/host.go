package firmware

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

// Host is what differs between a program and a guest: how it names memory, how it
// rings doorbells, and where its events go.
type Host interface {
	// Locate finds a buffer and, unless it is nil, a doorbell record.
	Locate(b Buffer, r *Record) (Place, error)
	// Doorbells returns those of a UAR for arming CQs and for sends. They are nil if the
	// host sees each write itself, and then calls the queue.
	Doorbells(uar uint32) (arm, send *nic.Doorbell, err error)
	// EQ returns the way to the event queue that a CQ names for its completion events.
	EQ(number uint32) (func(Event), error)
	// Raise takes all other events.
	Raise(Event)
}

// MaxUmems is how many umems one program's context can have.
const MaxUmems = 1 << 20

// A Buffer is memory as a command names it. A program gives an offset in a umem, which
// is memory that its kernel has pinned for it. A kernel lists the pages themselves.
type Buffer struct {
	Size uint64
	// Offset is that of its first byte in the umem, or in the first page.
	Offset uint64

	Umem      uint32
	UmemField ifc.Field // in which the command gave Umem

	Pages    []byte // big-endian addresses of 8 bytes; they last only for the call
	PageSize uint64
}

// A Record is a doorbell record as a command names it. Addr is an offset if there is a umem.
type Record struct {
	Umem      uint32
	UmemField ifc.Field
	Addr      uint64
}

// A Place is where a Host has found a buffer and its record.
type Place struct {
	Space          mem.Space
	Buffer, Record uint64
	// Needs must not be destroyed before the new object is.
	Needs []nic.Object
}

// Ring returns the queue that starts at an offset in the buffer.
func (p *Place) Ring(offset int, shape mlx5.Ring) ring.Memory {
	return ring.Memory{Space: p.Space, Buffer: p.Buffer + uint64(offset), Record: p.Record, Shape: shape}
}

// pageSizeOf reads a field that gives a page size as 4096 << n.
func pageSizeOf(f ifc.Field, context []byte) uint64 { return 4096 << f.Get(context) }

// inPages completes a buffer for a driver that lists pages. The offset in the first
// comes in 64ths of a page.
func (b *Buffer) inPages(pages []byte, size uint64, offset ifc.Field, context []byte) {
	b.Pages, b.PageSize = pages, size
	if b.Umem == 0 {
		b.Offset = size / 64 * offset.Get(context)
	}
}

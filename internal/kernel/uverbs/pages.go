package uverbs

import (
	"bytes"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mem"
)

// libmlx5 computes most offsets in the file itself, as a command and an index
// within that command's region. Those of allocated UARs are ours to choose.
const (
	regionPages       = 256
	firstAllocatedUAR = abi.Mlx5PageDeviceMem + regionPages
	maxAllocatedUARs  = 1024
	totalPages        = firstAllocatedUAR + maxAllocatedUARs
)

var pageSize = os.Getpagesize()

// pages is what a program maps from an open node: doorbells, the clock and
// device memory. It is sparse, so only those in use cost memory.
type pages struct {
	memfd int
	bytes []byte

	staticUARs    map[int]*nic.UAR // by page
	allocatedUARs []*nic.UAR       // from firstAllocatedUAR on; nil marks a gap

	// memory is the card's view of the region of device memory, at memoryBase.
	memory      mem.Heap
	memoryBase  uint64
	allocations []*deviceMemory // by offset
}

// newPages also returns the program's own opening of the file. That holds a
// shared lock, which ends only with its last descriptor and its last mapping.
func newPages() (*pages, *os.File, error) {
	memfd, err := unix.MemfdCreate("uverbs", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, nil, err
	}
	p := &pages{memfd: memfd, staticUARs: map[int]*nic.UAR{}}
	theirs, err := p.share()
	if err != nil {
		p.free()
		return nil, nil, err
	}
	p.memoryBase = p.memory.Map(p.page(abi.Mlx5PageDeviceMem)[:regionPages*pageSize])
	return p, theirs, nil
}

func (p *pages) share() (*os.File, error) {
	size := totalPages * pageSize
	err := unix.Ftruncate(p.memfd, int64(size))
	if err != nil {
		return nil, err
	}
	// A program that shrank the file would kill rxed with SIGBUS.
	_, err = unix.FcntlInt(uintptr(p.memfd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	if err != nil {
		return nil, err
	}
	if p.bytes, err = unix.Mmap(p.memfd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return nil, err
	}
	fd, err := unix.Open(ownFD(p.memfd), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(fd, unix.LOCK_SH); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "uverbs"), nil
}

func (p *pages) awaitLastClose() {
	for errors.Is(unix.Flock(p.memfd, unix.LOCK_EX), unix.EINTR) {
		continue
	}
}

// abandoned reports whether awaitLastClose has returned, or is about to.
func (p *pages) abandoned() bool { return unix.Flock(p.memfd, unix.LOCK_EX|unix.LOCK_NB) == nil }

// free comes after the card has let go of every doorbell.
func (p *pages) free() {
	_ = unix.Munmap(p.bytes) // fails only if it was never mapped
	unix.Close(p.memfd)
}

// page returns the file from page n on.
func (p *pages) page(n int) []byte { return p.bytes[n*pageSize:] }

func (p *pages) word(page, offset int) *uint64 {
	return (*uint64)(unsafe.Pointer(&p.page(page)[offset]))
}

// holds reports whether the library has mapped a queue's buffer from the file.
// Linux refuses that mapping; here it succeeds, and all such queues would overlap.
func (p *pages) holds(program *mem.Process, buffer uint64) bool {
	const orders = 32 // the buffer starts at the page that its size's logarithm names
	data, err := unix.Seek(p.memfd, int64(abi.Mlx5PageContiguous*pageSize), unix.SEEK_DATA)
	if err != nil || data >= int64((abi.Mlx5PageContiguous+orders)*pageSize) {
		return false
	}
	// A huge page would fill the region too, so see whether a mark shows through.
	mark := []byte("rxed was here")
	for order := range orders {
		copy(p.page(abi.Mlx5PageContiguous+order), mark)
	}
	seen := make([]byte, len(mark))
	return program.CopyIn(buffer, seen) == nil && bytes.Equal(seen, mark)
}

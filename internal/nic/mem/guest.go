package mem

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sort"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// What one guest may take of rxed's own address space.
const (
	MaxGuestAreas = 1024
	maxGuestBytes = 1 << 42
)

// Guest is the physical memory of a virtual machine. Its monitor shares the files that
// hold it, and rxed maps them, so an access is a copy and takes no system call. The zero
// value is empty.
type Guest struct {
	areas  []guestArea // by address
	mapped uint64
	fence  atomic.Uint32
}

type guestArea struct {
	Span
	writable bool
}

// A GuestFile is the part of a file that holds the memory from Addr on.
type GuestFile struct {
	FD                 int
	Offset, Addr, Size uint64
	Writable           bool
}

// Map adds memory. It does not keep the descriptor.
func (g *Guest) Map(f GuestFile) error {
	at := g.firstAfter(f.Addr)
	switch {
	case f.Size > maxGuestBytes-g.mapped || len(g.areas) == MaxGuestAreas:
		return fmt.Errorf("a guest may have %d bytes in %d pieces: %w",
			uint64(maxGuestBytes), MaxGuestAreas, unix.ENOSPC)
	case f.Addr > PagesBase-f.Size || f.Offset > math.MaxInt64 || f.Size > math.MaxInt:
		return unix.EINVAL
	case at < len(g.areas) && g.areas[at].Addr < f.Addr+f.Size:
		return unix.EEXIST
	}
	protection := unix.PROT_READ
	if f.Writable {
		protection |= unix.PROT_WRITE
	}
	data, err := unix.Mmap(f.FD, int64(f.Offset), int(f.Size), protection, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	_ = unix.Madvise(data, unix.MADV_DONTDUMP) // only to keep rxed's core files small
	g.areas = slices.Insert(g.areas, at, guestArea{Span{f.Addr, data}, f.Writable})
	g.mapped += f.Size
	return nil
}

// Unmap takes away every piece that has a byte among the size at addr.
func (g *Guest) Unmap(addr, size uint64) {
	g.areas = slices.DeleteFunc(g.areas, func(a guestArea) bool {
		overlaps := a.end() > addr && max(a.Addr, addr)-addr < size
		if overlaps {
			g.mapped -= uint64(len(a.Data))
			_ = unix.Munmap(a.Data) // it fails only for what Mmap did not return
		}
		return overlaps
	})
}

// firstAfter returns the index of the first area that ends after addr.
func (g *Guest) firstAfter(addr uint64) int {
	return sort.Search(len(g.areas), func(i int) bool { return g.areas[i].end() > addr })
}

// from returns the memory from addr to the end of its area.
func (g *Guest) from(addr uint64, write bool) ([]byte, error) {
	i := g.firstAfter(addr)
	switch {
	case i == len(g.areas) || g.areas[i].Addr > addr:
		return nil, ErrOutsideGuest
	case write && !g.areas[i].writable:
		return nil, ErrReadOnly
	}
	return g.areas[i].Data[addr-g.areas[i].Addr:], nil
}

// ErrOutsideGuest is how an access to a Guest fails where it has no memory.
var ErrOutsideGuest = errors.New("outside the guest's memory")

// Read implements Space.
func (g *Guest) Read(spans []Span) (int, error) { return g.move(spans, false) }

// Write implements Space.
func (g *Guest) Write(spans []Span) (int, error) { return g.move(spans, true) }

func (g *Guest) move(spans []Span, write bool) (done int, err error) {
	// The monitor can shrink a file at any moment. Touching what it cut off raises SIGBUS.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrNoPages
		default:
			panic(cause)
		}
	}()
	for ; done < len(spans); done++ {
		g.fence.Add(1) // a full barrier, since the guest's processors watch the order
		for addr, ours := spans[done].Addr, spans[done].Data; len(ours) > 0; {
			theirs, err := g.from(addr, write)
			if err != nil {
				return done, err
			}
			var n int
			if write {
				n = copy(theirs, ours)
			} else {
				n = copy(ours, theirs)
			}
			addr, ours = addr+uint64(n), ours[n:]
		}
	}
	return done, nil
}

// Check implements Space.
func (g *Guest) Check(addr, n uint64, write bool) error {
	for n > 0 {
		theirs, err := g.from(addr, write)
		if err != nil {
			return err
		}
		step := min(n, uint64(len(theirs)))
		addr, n = addr+step, n-step
	}
	return nil
}

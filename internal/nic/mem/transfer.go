package mem

import (
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// pageSize is the smallest on any architecture: bytes that share such a
	// page are readable together.
	pageSize = 4096
	// shortRead is the length up to which reads that share a page are served
	// from one copy of what lies between them. Each range that the kernel
	// visits costs about as much as copying a page.
	shortRead = 512
	maxIovecs = 1024
	// trustPID is how long a PID is taken to name the same address space after
	// /proc/PID/mem has shown it alive: less than any exec takes.
	trustPID = 50 * time.Microsecond
)

// epoch lets the time be read from one clock, where time.Now reads two.
var epoch = time.Now()

// piece is a run of spans that one range of the application's memory serves.
type piece struct {
	addr, end  uint64
	from, to   int  // indices of its spans
	hasOverlap bool // or gaps: the spans are not simply one after another
}

func (c *piece) len() int { return int(c.end - c.addr) }

// Read implements Space.
func (p *Process) Read(spans []Span) (int, error) {
	p.plan(spans, true)
	return p.run(spans, false)
}

// Write implements Space.
func (p *Process) Write(spans []Span) (int, error) {
	p.plan(spans, false)
	return p.run(spans, true)
}

// plan merges spans into as few pieces as it can.
func (p *Process) plan(spans []Span, sharePages bool) {
	p.pieces = p.pieces[:0]
	var open *piece
	for i, s := range spans {
		switch {
		case len(s.Data) == 0:
			open = nil
			continue
		case open == nil || i-open.from == maxIovecs:
		case s.Addr == open.end && !open.hasOverlap:
			open.end, open.to = s.end(), i+1
			continue
		case sharePages && len(s.Data) <= shortRead &&
			min(s.Addr, open.addr)/pageSize == (max(s.end(), open.end)-1)/pageSize:
			open.addr, open.end = min(s.Addr, open.addr), max(s.end(), open.end)
			open.to, open.hasOverlap = i+1, true
			continue
		}
		p.pieces = append(p.pieces, piece{})
		open = &p.pieces[len(p.pieces)-1]
		open.addr, open.end, open.from, open.to = s.Addr, s.end(), i, i+1
	}
}

func (p *Process) run(spans []Span, write bool) (int, error) {
	for pieces := p.pieces; len(pieces) > 0; {
		// A short range is quicker through the file if it is the only one, or if the PID
		// would otherwise have to be checked.
		now := time.Since(epoch)
		if p.vm.pid != 0 && (pieces[0].len() > pageSize || len(pieces) > 1 && now < p.vm.trustedUntil) {
			if n := p.runVectored(spans, pieces, write, now); n > 0 {
				pieces = pieces[n:]
				continue
			}
		}
		// The file also settles whatever the other way could not do: it writes
		// to pages that were made read-only after they were registered, as DMA
		// does, and it tells a fault from an exit.
		if done, err := p.runFile(spans, &pieces[0], write); err != nil {
			return done, err
		}
		p.vm.trustedUntil = now + trustPID
		pieces = pieces[1:]
	}
	return len(spans), nil
}

func (p *Process) runFile(spans []Span, c *piece, write bool) (int, error) {
	trap := uintptr(unix.SYS_PREAD64)
	if write {
		trap = unix.SYS_PWRITE64
	}
	if c.to-c.from > 1 {
		p.staging = slices.Grow(p.staging[:0], c.len())[:c.len()]
		if write {
			for _, s := range spans[c.from:c.to] {
				copy(p.staging[s.Addr-c.addr:], s.Data)
			}
		}
		if p.transfer(trap, c.addr, p.staging) == nil {
			if !write {
				c.distribute(spans, p.staging)
			}
			return c.to, nil
		}
	}
	for i := c.from; i < c.to; i++ {
		if err := p.transfer(trap, spans[i].Addr, spans[i].Data); err != nil {
			return i, err
		}
	}
	return c.to, nil
}

func (c *piece) distribute(spans []Span, data []byte) {
	for _, s := range spans[c.from:c.to] {
		copy(s.Data, data[s.Addr-c.addr:])
	}
}

func (p *Process) transfer(trap uintptr, addr uint64, b []byte) error {
	if len(b) == 0 {
		return nil
	}
	n, _, errno := unix.Syscall6(trap, uintptr(p.fd), uintptr(unsafe.Pointer(&b[0])),
		uintptr(len(b)), uintptr(addr), 0, 0)
	switch {
	case errno == 0 && n == 0:
		return ErrGone
	case errno != 0 || int(n) < len(b):
		return ErrUnmapped
	}
	return nil
}

// vectored is the state of the process_vm way in.
type vectored struct {
	pid          int           // 0 if that way is closed
	trustedUntil time.Duration // since epoch
	local        []unix.Iovec
	remote       []unix.RemoteIovec
}

// runVectored moves a prefix of pieces in one system call and returns its length.
func (p *Process) runVectored(spans []Span, pieces []piece, write bool, now time.Duration) int {
	vm := &p.vm
	if now >= vm.trustedUntil {
		var probe [1]byte
		if p.CopyIn(pieces[0].addr, probe[:]) != nil {
			return 0
		}
		vm.trustedUntil = now + trustPID
	}

	pieces = p.fillIovecs(spans, pieces)
	move := unix.ProcessVMReadv
	if write {
		move = unix.ProcessVMWritev
	}
	moved, err := move(vm.pid, vm.local, vm.remote, 0)
	runtime.KeepAlive(spans)
	if err == unix.EPERM || err == unix.ENOSYS { //nolint:errorlint // a bare errno
		vm.pid = 0
	}

	staged := p.staging
	for i := range pieces {
		c := &pieces[i]
		moved -= c.len()
		if moved < 0 {
			return i
		}
		if c.hasOverlap {
			c.distribute(spans, staged)
			staged = staged[c.len():]
		}
	}
	return len(pieces)
}

// fillIovecs describes as many pieces as one call takes, and returns them.
func (p *Process) fillIovecs(spans []Span, pieces []piece) []piece {
	iovecs, staged := 0, 0
	for i := range pieces {
		c := &pieces[i]
		iovecs += c.to - c.from
		if iovecs > maxIovecs {
			pieces = pieces[:i]
			break
		}
		if c.hasOverlap {
			staged += c.len()
		}
	}
	p.staging = slices.Grow(p.staging[:0], staged)[:staged]

	vm, staging := &p.vm, p.staging
	vm.local, vm.remote = vm.local[:0], vm.remote[:0]
	for i := range pieces {
		c := &pieces[i]
		vm.remote = append(vm.remote, unix.RemoteIovec{Base: uintptr(c.addr), Len: c.len()})
		if c.hasOverlap {
			vm.local = append(vm.local, iovec(staging[:c.len()]))
			staging = staging[c.len():]
			continue
		}
		for _, s := range spans[c.from:c.to] {
			vm.local = append(vm.local, iovec(s.Data))
		}
	}
	return pieces
}

func iovec(b []byte) unix.Iovec { return unix.Iovec{Base: &b[0], Len: uint64(len(b))} }

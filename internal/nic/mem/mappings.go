package mem

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapping is one line of /proc/PID/maps.
type mapping struct {
	start, end         uint64
	readable, writable bool
	shared             bool
	major, minor       uint32 // of the file's device
	file               string // the start of its path, or "" for private anonymous memory
}

// mapsFile is /proc/PID/maps, which is opened when it is first needed.
type mapsFile struct {
	mu   sync.Mutex
	file *os.File
}

func (p *Process) openMaps() (*os.File, error) {
	p.maps.mu.Lock()
	defer p.maps.mu.Unlock()
	var err error
	if p.maps.file == nil {
		p.maps.file, err = p.openProcFile("maps")
	}
	return p.maps.file, err
}

func (m *mapsFile) close() {
	if m.file != nil {
		m.file.Close()
	}
}

// Check implements Space. It asks the kernel's list of mappings, because
// /proc/PID/mem would write through a read-only page.
func (p *Process) Check(addr, n uint64, write bool) error {
	end := addr + n
	if end < addr {
		return ErrUnmapped
	}
	if _, err := p.openMaps(); err != nil {
		return ErrGone
	}
	for m := range p.mappingsOf(addr, end) {
		switch {
		case !m.readable && !m.writable:
			return ErrUnmapped
		case write && !m.writable:
			return ErrReadOnly
		}
		addr = m.end
	}
	if addr < end {
		return ErrUnmapped
	}
	return nil
}

// mappingsOf yields the mappings that cover a range, as far as its first hole.
func (p *Process) mappingsOf(addr, end uint64) iter.Seq[mapping] {
	return func(yield func(mapping) bool) {
		maps, err := p.openMaps()
		var text *bufio.Scanner
		for err == nil && addr < end {
			m, errno := queryMapping(maps, addr)
			if errno != 0 && errno != unix.ENOENT {
				if text == nil {
					text = bufio.NewScanner(io.NewSectionReader(maps, 0, math.MaxInt64))
				}
				m = scanTo(text, addr)
			}
			if addr < m.start || addr >= m.end || !yield(m) {
				return
			}
			addr = m.end
		}
	}
}

// procmapQuery is the head of struct procmap_query, from <linux/fs.h>.
type procmapQuery struct {
	size, flags, addr     uint64
	start, end, vmaFlags  uint64
	_, _, inode           uint64 // the page size and the offset come first
	major, minor          uint32 // of the device
	nameSize, buildIDSize uint32
	name                  *[unix.PathMax]byte
}

const (
	procmapQueryIoctl = 0xc0686611
	procmapReadable   = 1
	procmapWritable   = 2
	procmapShared     = 8
)

var nameBuffers = sync.Pool{New: func() any { return new([unix.PathMax]byte) }}

// queryMapping finds the mapping at addr without formatting all the others. It fails
// with ENOENT if there is none, and otherwise before Linux 6.11 or in a sandbox.
func queryMapping(maps *os.File, addr uint64) (mapping, unix.Errno) {
	name := nameBuffers.Get().(*[unix.PathMax]byte)
	defer nameBuffers.Put(name)
	q := procmapQuery{size: uint64(unsafe.Sizeof(procmapQuery{})), addr: addr, name: name, nameSize: unix.PathMax}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, maps.Fd(), procmapQueryIoctl, uintptr(unsafe.Pointer(&q)))
	runtime.KeepAlive(name)
	m := mapping{
		start: q.start, end: q.end,
		readable: q.vmaFlags&procmapReadable != 0, writable: q.vmaFlags&procmapWritable != 0,
		shared: q.vmaFlags&procmapShared != 0, major: q.major, minor: q.minor,
	}
	if q.inode != 0 {
		m.file = unix.ByteSliceToString(name[:q.nameSize])
	}
	return m, errno
}

// scanTo returns the next mapping that ends after addr, or an empty one. It passes
// over the lines that smaps has between them.
func scanTo(text *bufio.Scanner, addr uint64) mapping {
	const rights, device, inode, path = 0, 2, 3, 4 // the columns after the range
	for text.Scan() {
		span, rest, _ := strings.Cut(text.Text(), " ")
		start, end, _ := strings.Cut(span, "-")
		var m mapping
		m.end, _ = strconv.ParseUint(end, 16, 64)
		if m.end <= addr {
			continue
		}
		columns := strings.Fields(rest)
		m.start, _ = strconv.ParseUint(start, 16, 64)
		m.readable, m.writable = columns[rights][0] == 'r', columns[rights][1] == 'w'
		if len(columns) > path && columns[inode] != "0" {
			m.file, m.shared = columns[path], columns[rights][3] == 's'
			_, _ = fmt.Sscanf(columns[device], "%x:%x", &m.major, &m.minor) // the kernel wrote it
		}
		return m
	}
	return mapping{}
}

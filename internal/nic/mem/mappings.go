package mem

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapping is one line of /proc/PID/maps.
type mapping struct {
	start, end         uint64
	readable, writable bool
}

// mappings looks addresses up in /proc/PID/maps.
type mappings struct {
	file *os.File
}

func (m *mappings) close() {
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
	if p.maps.file == nil {
		f, err := p.openProcFile("maps")
		if err != nil {
			return ErrGone
		}
		p.maps.file = f
	}
	var text *bufio.Scanner
	for addr < end {
		m, errno := p.maps.query(addr)
		if errno != 0 && errno != unix.ENOENT {
			if text == nil {
				text = bufio.NewScanner(io.NewSectionReader(p.maps.file, 0, math.MaxInt64))
			}
			m = scanTo(text, addr)
		}
		switch {
		case addr < m.start || addr >= m.end || !m.readable && !m.writable:
			return ErrUnmapped
		case write && !m.writable:
			return ErrReadOnly
		}
		addr = m.end
	}
	return nil
}

// procmapQuery is the head of struct procmap_query, from <linux/fs.h>.
type procmapQuery struct {
	size, flags, addr    uint64
	start, end, vmaFlags uint64
}

const (
	procmapQueryIoctl = 0xc0686611
	procmapReadable   = 1
	procmapWritable   = 2
)

// query finds the mapping at addr without formatting all the others. It fails with
// ENOENT if there is none, and otherwise before Linux 6.11 or in a sandbox.
func (m *mappings) query(addr uint64) (mapping, unix.Errno) {
	q := procmapQuery{size: uint64(unsafe.Sizeof(procmapQuery{})), addr: addr}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, m.file.Fd(), procmapQueryIoctl, uintptr(unsafe.Pointer(&q)))
	return mapping{q.start, q.end, q.vmaFlags&procmapReadable != 0, q.vmaFlags&procmapWritable != 0}, errno
}

// scanTo returns the next mapping that ends after addr, or an empty one.
func scanTo(text *bufio.Scanner, addr uint64) mapping {
	for text.Scan() {
		start, rest, _ := bytes.Cut(text.Bytes(), []byte("-"))
		end, perms, _ := bytes.Cut(rest, []byte(" "))
		var m mapping
		if m.end, _ = strconv.ParseUint(string(end), 16, 64); m.end > addr {
			m.start, _ = strconv.ParseUint(string(start), 16, 64)
			m.readable, m.writable = perms[0] == 'r', perms[1] == 'w'
			return m
		}
	}
	return mapping{}
}

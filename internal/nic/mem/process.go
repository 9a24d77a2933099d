package mem

import (
	"errors"
	"io"
	"os"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/procfs"
)

// Process is the address space of another process.
//
// There are two ways in. /proc/PID/mem always works, and dies with the address
// space. process_vm_readv and process_vm_writev take many ranges at once and
// copy them only once, but Yama may forbid them, and they name a PID.
type Process struct {
	pid       int // 0 if it is in another PID namespace
	dir, file *os.File
	dirFD, fd int
	holds     atomic.Int32

	vm   vectored
	maps mapsFile

	// Scratch space of Read and Write.
	pieces  []piece
	staging []byte
}

// NewProcess takes over dir and file, which are /proc/PID and /proc/PID/mem.
// The caller has the first hold.
func NewProcess(pid int, dir, file *os.File) *Process {
	p := &Process{dir: dir, file: file, dirFD: int(dir.Fd()), fd: int(file.Fd())}
	p.holds.Store(1)
	// From another PID namespace, the number would name somebody else.
	theirs, err1 := dir.Stat()
	ours, err2 := os.Stat("/proc/" + strconv.Itoa(pid))
	if err1 == nil && err2 == nil && os.SameFile(theirs, ours) {
		p.pid, p.vm.pid = pid, pid
	}
	return p
}

// Hold keeps the process's files open until a matching Release.
func (p *Process) Hold() { p.holds.Add(1) }

// Release undoes one Hold.
func (p *Process) Release() {
	if p.holds.Add(-1) == 0 {
		p.maps.close()
		_ = errors.Join(p.dir.Close(), p.file.Close()) // neither buffers anything
	}
}

// ProcDir returns the descriptor of /proc/PID.
func (p *Process) ProcDir() int { return p.dirFD }

// ReadProcFile returns a file below /proc/PID.
func (p *Process) ReadProcFile(name string) ([]byte, error) {
	f, err := p.openProcFile(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

func (p *Process) openProcFile(name string) (*os.File, error) {
	var fd int
	err := procfs.Retry(p.dirFD, func() (err error) {
		fd, err = unix.Openat(p.dirFD, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// CopyIn fills b from addr. Unlike Read, it needs no lock.
func (p *Process) CopyIn(addr uint64, b []byte) error { return p.transfer(unix.SYS_PREAD64, addr, b) }

// CopyOut stores b at addr. Unlike Write, it needs no lock.
func (p *Process) CopyOut(addr uint64, b []byte) error { return p.transfer(unix.SYS_PWRITE64, addr, b) }

// Gone reports whether the address space has ended, by exit or by exec.
func (p *Process) Gone() bool {
	var b [1]byte
	return errors.Is(p.CopyIn(0, b[:]), ErrGone)
}

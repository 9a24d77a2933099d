package task

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/quota"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/procfs"
)

// Process is one program image: a process between one exec and the next.
type Process struct {
	PID int
	// Mem is counted: whoever keeps it past a call must Hold it.
	Mem *mem.Process
	// Descriptors limits those that drivers keep open for the process. All processes of
	// an attached run share one. In a plain run it is nil, which has no limit.
	Descriptors *quota.Descriptors

	dir, memory *os.File
	closed      chan struct{}
	closing     sync.Mutex
}

// NewProcess takes over dir and memory, the process's /proc/PID and
// /proc/PID/mem. The launcher opens them, since Yama lets only an ancestor.
func NewProcess(pid int, dir, memory *os.File) *Process {
	return &Process{
		PID: pid, Mem: mem.NewProcess(pid, dir, memory), dir: dir, memory: memory, closed: make(chan struct{}),
	}
}

// OpenProcess opens ourselves, or a descendant.
func OpenProcess(pid int) (*Process, error) {
	dir, err := os.Open("/proc/" + strconv.Itoa(pid))
	if err != nil {
		return nil, err
	}
	fd, err := unix.Openat(int(dir.Fd()), "mem", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		dir.Close()
		return nil, &fs.PathError{Op: "open", Path: dir.Name() + "/mem", Err: err}
	}
	return NewProcess(pid, dir, os.NewFile(uintptr(fd), "mem")), nil
}

// Files returns what NewProcess took over, to be sent to another process.
func (p *Process) Files() (dir, memory *os.File) { return p.dir, p.memory }

// Close gives up the creator's hold on the process's memory.
func (p *Process) Close() {
	p.closing.Lock()
	defer p.closing.Unlock()
	close(p.closed)
	p.Mem.Release()
}

// Gone reports whether the program has ended. It needs no hold on Mem.
func (p *Process) Gone() bool {
	p.closing.Lock()
	defer p.closing.Unlock()
	select {
	case <-p.closed:
		return true
	default:
		return p.Mem.Gone()
	}
}

// Closed is closed by Close, which follows the program's exit or exec.
func (p *Process) Closed() <-chan struct{} { return p.closed }

// Name returns the program's name, or "" once it has gone.
func (p *Process) Name() string {
	comm, _ := p.Mem.ReadProcFile("comm")
	return strings.TrimSuffix(string(comm), "\n")
}

// FileID identifies an open file's inode, whichever process holds it.
type FileID struct{ Dev, Ino uint64 }

// IDOf returns the identity of one of our own files. It leaves the file's
// blocking mode alone.
func IDOf(f *os.File) (FileID, error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return FileID{}, err
	}
	var st unix.Stat_t
	if ctlErr := raw.Control(func(fd uintptr) { err = unix.Fstat(int(fd), &st) }); ctlErr != nil {
		return FileID{}, ctlErr
	}
	return FileID{Dev: st.Dev, Ino: st.Ino}, err
}

// FileID returns the identity of the program's descriptor fd, or EBADF.
func (p *Process) FileID(fd int) (FileID, error) {
	var st unix.Stat_t
	dir := p.Mem.ProcDir()
	if procfs.Retry(dir, func() error { return unix.Fstatat(dir, "fd/"+strconv.Itoa(fd), &st, 0) }) != nil {
		return FileID{}, unix.EBADF
	}
	return FileID{Dev: st.Dev, Ino: st.Ino}, nil
}

// Nonblocking reports whether the program's descriptor fd has O_NONBLOCK.
func (p *Process) Nonblocking(fd int) (bool, error) {
	info, err := p.Mem.ReadProcFile("fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		return false, unix.EBADF
	}
	var pos int64
	var flags int
	if _, err := fmt.Sscanf(string(info), "pos: %d\nflags: %o", &pos, &flags); err != nil {
		return false, &fs.PathError{Op: "parse", Path: "fdinfo", Err: err}
	}
	return flags&unix.O_NONBLOCK != 0, nil
}

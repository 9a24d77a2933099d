package task

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/nic/mem"
)

// Process is one program image: a process between one exec and the next.
type Process struct {
	PID int
	// Mem is counted: whoever keeps it past a call must Hold it.
	Mem *mem.Process
}

// NewProcess takes over dir and memory, the process's /proc/PID and
// /proc/PID/mem. The launcher opens them, since Yama lets only an ancestor.
func NewProcess(pid int, dir, memory *os.File) *Process {
	return &Process{PID: pid, Mem: mem.NewProcess(pid, dir, memory)}
}

// Close gives up the creator's hold on the process's memory.
func (p *Process) Close() { p.Mem.Release() }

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
	if err := unix.Fstatat(p.Mem.ProcDir(), "fd/"+strconv.Itoa(fd), &st, 0); err != nil {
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

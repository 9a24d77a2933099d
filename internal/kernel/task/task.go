// Package task is the boundary between a program and the drivers that serve it. In
// Linux that is struct file_operations, and the calling process is a "task".
//
// The launcher traps a program's system calls and makes them on a Kernel, which
// may be in another process. Start at Kernel, and then read Driver and File.
package task

import (
	"context"
	"os"
	"syscall"

	"github.com/rxed/rxed/internal/kernel/sysfs"
)

// A Kernel has the devices, in this process or behind a control socket.
type Kernel interface {
	// Devices describes the devices as they are now.
	Devices() []sysfs.Device
	// Watch calls update with the devices at once and after each change, until
	// ctx ends. After the first call it may leave out counters that are unchanged.
	Watch(ctx context.Context, update func([]sysfs.Device))
	// Driver returns the driver of one of sysfs.Nodes.
	Driver(node string) Driver
	// Netlink returns the datagrams that answer one from the RDMA netlink socket
	// with the given port ID. It fails if the kernel cannot be asked.
	Netlink(port uint32, request []byte) ([][]byte, error)
}

// A Driver is one node of /dev/infiniband.
type Driver interface {
	// Open serves open(2). The launcher installs handle in p and closes its own
	// copy. A program's descriptor leads back to the File by its FileID.
	//
	// Reopening handle through /proc must give a descriptor that is as good
	// as the first once it holds a shared flock; that is how dup is served.
	Open(p *Process) (f File, handle *os.File, err error)
}

// A File is an open device node. Its methods may be called concurrently, and by
// any process that holds the descriptor.
type File interface {
	// Call serves one system call. It may block, as the kernel would, until ctx
	// ends; it then returns EINTR, having done nothing.
	Call(ctx context.Context, p *Process, c Call) Result

	// Released is closed once no program holds the file and all that it owned
	// has been freed.
	Released() <-chan struct{}

	// Close frees all that the file owns without waiting for the programs,
	// which see a device that has failed.
	Close()
}

// Op is a system call on a device file.
type Op uint8

// The calls that reach a File.
const (
	Ioctl Op = iota // ioctl(FD, RDMA_VERBS_IOCTL, Addr)
	Write           // write(FD, Addr, Len)
)

// Call is a trapped system call's arguments.
type Call struct {
	Op   Op
	FD   int
	Addr uint64
	Len  uint64
}

// Result is how a call ends.
type Result struct {
	Value   int64
	Errno   syscall.Errno
	Install []Install
}

// Install is a descriptor that a call creates. Only the launcher can put one in
// the program, so it also stores the number where the program expects it.
type Install struct {
	// File passes to the launcher, which closes it.
	File *os.File
	// Addr and Size locate the host-endian integer, of 4 or 8 bytes.
	Addr uint64
	Size int
	// LastWords, if any, is what the program must read from File, the read end
	// of a pipe, should the daemon die.
	LastWords []byte
}

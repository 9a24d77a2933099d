package launch

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/procfs"
)

// A mover is process_vm_readv or process_vm_writev.
type mover func(pid int, local []unix.Iovec, remote []unix.RemoteIovec, flags uint) (int, error)

// move copies between b and the caller's memory at addr, as far as that is mapped.
func (c *call) move(how mover, addr uint64, b []byte) (n int, err error) {
	local := []unix.Iovec{{Base: unsafe.SliceData(b), Len: uint64(len(b))}}
	remote := []unix.RemoteIovec{{Base: uintptr(addr), Len: len(b)}}
	err = procfs.RetryPID(c.thread(), func() (err error) {
		n, err = how(c.thread(), local, remote, 0)
		return err
	})
	return max(n, 0), err
}

// read fills b from addr.
func (c *call) read(addr uint64, b []byte) error {
	if n, _ := c.move(unix.ProcessVMReadv, addr, b); n != len(b) {
		return unix.EFAULT
	}
	return nil
}

// write stores b at addr.
func (c *call) write(addr uint64, b []byte) error {
	if n, _ := c.move(unix.ProcessVMWritev, addr, b); n != len(b) {
		return unix.EFAULT
	}
	return nil
}

// maxPath bounds the paths that can be ours.
const maxPath = 512

// path returns the string that an argument points to, or "" if it cannot be ours.
func (c *call) path(arg int) string {
	buffer := make([]byte, maxPath)
	n, _ := c.move(unix.ProcessVMReadv, c.args[arg], buffer)
	text, _, terminated := bytes.Cut(buffer[:n], []byte{0})
	if !terminated {
		return ""
	}
	return string(text)
}

// bytesOf returns a struct as the kernel would store it.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

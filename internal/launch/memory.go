package launch

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/procfs"
)

// A direction is that of a copy between the caller's memory and ours.
type direction bool

const fromCaller, toCaller direction = false, true

// move copies between b and the caller's memory at addr, as far as that is mapped.
func (c *call) move(way direction, addr uint64, b []byte) (n int, err error) {
	local := []unix.Iovec{{Base: unsafe.SliceData(b), Len: uint64(len(b))}}
	remote := []unix.RemoteIovec{{Base: uintptr(addr), Len: len(b)}}
	err = procfs.RetryPID(c.thread(), func() (err error) {
		if way == toCaller {
			n, err = unix.ProcessVMWritev(c.thread(), local, remote, 0)
		} else {
			n, err = unix.ProcessVMReadv(c.thread(), local, remote, 0)
		}
		return err
	})
	return max(n, 0), err
}

// read fills b from addr.
func (c *call) read(addr uint64, b []byte) error {
	if n, _ := c.move(fromCaller, addr, b); n != len(b) {
		return unix.EFAULT
	}
	return nil
}

// write stores b at addr.
func (c *call) write(addr uint64, b []byte) error {
	if n, _ := c.move(toCaller, addr, b); n != len(b) {
		return unix.EFAULT
	}
	return nil
}

// A buffer is a struct iovec in the caller's memory.
type buffer struct{ addr, length uint64 }

// oneBuffer finds the data of write and sendto.
func oneBuffer(c *call) ([]buffer, error) { return []buffer{{c.args[1], c.args[2]}}, nil }

// messageBuffers finds the data of sendmsg.
func messageBuffers(c *call) ([]buffer, error) {
	const maxBuffers = 1024 // UIO_MAXIOV
	// The start of struct msghdr. package unix's has pointers, which must be our own.
	var header struct{ name, nameLength, buffers, count uint64 }
	if err := c.read(c.args[1], bytesOf(&header)); err != nil {
		return nil, err
	}
	if header.count > maxBuffers {
		return nil, unix.EMSGSIZE
	}
	buffers := make([]buffer, header.count)
	for i := range buffers {
		if err := c.read(header.buffers+uint64(i)*uint64(unsafe.Sizeof(buffer{})), bytesOf(&buffers[i])); err != nil {
			return nil, err
		}
	}
	return buffers, nil
}

// gather returns the contents of buffers, or EMSGSIZE if that is more than limit.
func (c *call) gather(buffers []buffer, limit int) (data []byte, err error) {
	for _, b := range buffers {
		if b.length > uint64(limit-len(data)) {
			return nil, unix.EMSGSIZE
		}
		part := make([]byte, b.length)
		if err := c.read(b.addr, part); err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	return data, nil
}

// maxPath bounds the paths that can be ours.
const maxPath = 512

// path returns the string that an argument points to, or "" if it cannot be ours.
func (c *call) path(arg int) string {
	buffer := make([]byte, maxPath)
	n, _ := c.move(fromCaller, c.args[arg], buffer)
	text, _, terminated := bytes.Cut(buffer[:n], []byte{0})
	if !terminated {
		return ""
	}
	return string(text)
}

// bytesOf returns a struct as the kernel would store it.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

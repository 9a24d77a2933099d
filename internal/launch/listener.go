package launch

import (
	"bytes"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The structs of <linux/seccomp.h>.
type (
	seccompData struct {
		number, arch uint32
		_            uint64 // instruction_pointer
		args         [6]uint64
	}
	seccompNotif struct {
		id  uint64
		tid int32
		_   uint32 // flags
		seccompData
	}
	seccompNotifResp struct {
		id    uint64
		value int64
		errno int32 // negated
		flags uint32
	}
	seccompNotifAddFD struct {
		id                  uint64
		flags               uint32
		source, at, atFlags uint32
	}
)

// A listener delivers the calls that the filter traps.
type listener struct {
	file *os.File
	fd   uintptr
}

func newListener(file *os.File) *listener {
	l := &listener{file: file, fd: file.Fd()}
	// From Linux 6.6 this hands the caller's CPU straight to us, and back.
	_ = unix.IoctlSetInt(int(l.fd), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return l
}

func (l *listener) close() { l.file.Close() }

func (l *listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, l.fd, request, uintptr(arg))
		switch errno {
		case 0:
			return int(n), nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

// next waits for a call. It returns nil once no process has the filter.
func (l *listener) next() *call {
	for {
		c := &call{listener: l}
		_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.seccompNotif))
		if err == nil {
			return c
		}
		// ENOENT also means that a signal took the caller away.
		state := []unix.PollFd{{Fd: int32(l.fd)}}
		if n, _ := unix.Poll(state, 0); n > 0 && state[0].Revents&unix.POLLHUP != 0 || !errors.Is(err, unix.ENOENT) {
			return nil
		}
	}
}

// A call is a trapped system call, whose thread waits for the reply.
type call struct {
	seccompNotif
	listener *listener
}

// A reply ends a call.
type reply struct {
	value int64
	errno unix.Errno
	flags uint32
	sent  bool
}

var (
	// proceed has the kernel carry the call out.
	proceed = reply{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	// replied is returned by those who had to send their reply themselves.
	replied = reply{sent: true}
)

func succeed(value int) reply { return reply{value: int64(value)} }

// fail replies with err's errno, or with success if err is nil.
func fail(err error) reply {
	errno, ok := errors.AsType[unix.Errno](err)
	if err != nil && !ok {
		errno = unix.EIO
	}
	return reply{errno: errno}
}

func (c *call) send(r reply) {
	if !r.sent {
		response := seccompNotifResp{id: c.id, value: r.value, errno: -int32(r.errno), flags: r.flags}
		_, _ = c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // the caller may have been killed
	}
}

// waiting reports whether the caller is still there. If so, whatever was looked
// up by its thread ID was the caller's.
func (c *call) waiting() bool {
	_, err := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return err == nil
}

// anywhere asks install for the lowest free descriptor.
const anywhere = -1

// install gives the caller a copy of our descriptor fd, and returns its number.
// Of flags, only O_CLOEXEC counts.
func (c *call) install(fd, at, flags int) (int, error) {
	request := seccompNotifAddFD{id: c.id, source: uint32(fd), atFlags: uint32(flags & unix.O_CLOEXEC)}
	if at != anywhere {
		request.flags, request.at = unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(at)
	}
	return c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// thread returns the caller's thread ID.
func (c *call) thread() int { return int(c.tid) }

// intArg returns an argument whose C type is int.
func (c *call) intArg(i int) int { return int(int32(c.args[i])) }

// read fills as much of b as the caller has memory at addr.
func (c *call) read(addr uint64, b []byte) []byte {
	n, _ := unix.ProcessVMReadv(c.thread(), localRange(b), []unix.RemoteIovec{{Base: uintptr(addr), Len: len(b)}}, 0)
	return b[:max(n, 0)]
}

func (c *call) write(addr uint64, b []byte) error {
	if n, _ := unix.ProcessVMWritev(c.thread(), localRange(b), []unix.RemoteIovec{{Base: uintptr(addr), Len: len(b)}}, 0); n != len(b) {
		return unix.EFAULT
	}
	return nil
}

func localRange(b []byte) []unix.Iovec {
	return []unix.Iovec{{Base: unsafe.SliceData(b), Len: uint64(len(b))}}
}

// maxPath bounds the paths that can be ours.
const maxPath = 512

// path returns the string that an argument points to, or "" if it cannot be ours.
func (c *call) path(arg int) string {
	text, _, terminated := bytes.Cut(c.read(c.args[arg], make([]byte, maxPath)), []byte{0})
	if !terminated {
		return ""
	}
	return string(text)
}

// bytesOf returns a struct as the kernel would store it.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

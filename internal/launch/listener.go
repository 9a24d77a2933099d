package launch

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The structs of <linux/seccomp.h>.
type (
	seccompData struct {
		number, arch  uint32
		returnAddress uint64 // instruction_pointer
		args          [6]uint64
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
	file      *os.File
	fd        uintptr
	waitMode  waitMode
	wakesHere atomic.Bool
}

func newListener(file *os.File, mode waitMode) *listener {
	return &listener{file: file, fd: file.Fd(), waitMode: mode}
}

// wakeOnThisCPU has a caller hand its processor straight to us, and our reply hand
// it back. Linux can do that from 6.6.
func (l *listener) wakeOnThisCPU(on bool) {
	if l.wakesHere.Load() == on {
		return
	}
	l.wakesHere.Store(on)
	flags := 0
	if on {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	_ = unix.IoctlSetInt(int(l.fd), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) // it is only a hint
}

func (l *listener) close() { l.file.Close() }

func (l *listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, l.fd, request, uintptr(arg))
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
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
		if !errors.Is(err, unix.ENOENT) || l.poll()&unix.POLLHUP != 0 {
			return nil
		}
	}
}

// poll returns POLLIN if a call waits, and POLLHUP if the last process that had the filter has ended.
func (l *listener) poll() int16 {
	state := [1]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(state[:], 0) // after a failure, nothing is set
	return state[0].Revents
}

// A call is a trapped system call, whose thread waits for the reply.
type call struct {
	seccompNotif
	listener *listener
	receiver *receiver

	// See supervisor.guard.
	guarded bool
	tracee  *tracee
	// unlock lets the thread's next call be served.
	unlock func()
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
	// restart is for a call that has done nothing, and whose thread has a signal or
	// a stop pending. The thread makes the call again, or gets EINTR.
	restart = reply{errno: errRestart}
	// replied is returned by those who had to send their reply themselves.
	replied = reply{sent: true}
)

func succeed(value int) reply { return reply{value: int64(value)} }

// returning replies with value, unless there is an error.
func returning(value int, err error) reply {
	if err != nil {
		return fail(err)
	}
	return succeed(value)
}

// fail replies with err's errno, or with success if err is nil.
func fail(err error) reply {
	errno, ok := errors.AsType[unix.Errno](err)
	if err != nil && !ok {
		errno = unix.EIO
	}
	return reply{errno: errno}
}

func (c *call) send(r reply) error {
	response := seccompNotifResp{id: c.id, value: r.value, errno: -int32(r.errno), flags: r.flags}
	_, err := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
	return err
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
	number, err := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return 0, errRestart // a signal took the caller away
	}
	return number, err
}

// thread returns the caller's thread ID.
func (c *call) thread() int { return int(c.tid) }

// intArg returns an argument whose C type is int.
func (c *call) intArg(i int) int { return int(int32(c.args[i])) }

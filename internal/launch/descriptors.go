package launch

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/procfs"
)

// descriptorPath names the descriptor that is the call's first argument.
func (c *call) descriptorPath() string { return procPath(c.thread(), "fd/"+strconv.Itoa(c.intArg(0))) }

// statDescriptor describes the descriptor that is the call's first argument.
func (c *call) statDescriptor() (st unix.Stat_t, err error) {
	err = procfs.RetryPID(c.thread(), func() error { return unix.Stat(c.descriptorPath(), &st) })
	return st, err
}

// withDescriptor calls use with an O_PATH descriptor of the call's first argument.
func (c *call) withDescriptor(use func(fd int) reply) reply {
	var fd int
	err := procfs.RetryPID(c.thread(), func() (err error) {
		fd, err = unix.Open(c.descriptorPath(), unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return fail(err)
	}
	defer unix.Close(fd)
	return use(fd)
}

// dup keeps the copy of a device file among the reserved numbers. Containers forbid
// pidfd_getfd, so the copy is a new open file: see task.Driver.
func dup(flags int) func(*supervisor, *call) reply {
	return func(s *supervisor, c *call) reply {
		if s.fileOf(c) == nil {
			return proceed
		}
		if !s.guard(c) {
			return restart
		}
		status, err := strconv.ParseInt(procField(c.thread(), "fdinfo/"+strconv.Itoa(c.intArg(0)), "flags"), 8, 0)
		if err != nil {
			return fail(unix.EBADF)
		}
		return c.withDescriptor(func(original int) reply {
			fd, err := unix.Open(ownFD(original), int(status)&unix.O_ACCMODE|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
			if err != nil {
				return fail(err)
			}
			defer unix.Close(fd)
			err = errors.Join(unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB),
				unix.SetNonblock(fd, status&unix.O_NONBLOCK != 0))
			if err != nil {
				return fail(err)
			}
			return s.installReserved(c, s.reserved.Devices, fd, flags)
		})
	}
}

// dupTo warns of a copy of a device file at a number on which few calls are trapped.
func (s *supervisor) dupTo(c *call) reply {
	target := c.intArg(1)
	isReserved := slices.ContainsFunc(s.reserved.Devices, func(r span) bool { return r.contains(target) })
	if !isReserved && s.fileOf(c) != nil {
		s.warnOnce("process %d copied a device's descriptor to %d, where rdma_cm and ibv_import_device fail\n"+
			"Use dup(2), or `rxed run --any-descriptor`.", c.thread(), target)
	}
	return proceed
}

// withFD calls use with f's descriptor. Unlike f.Fd, it leaves the blocking
// mode alone, which the program will share.
func withFD(f *os.File, use func(fd int) reply) reply {
	var r reply
	raw, err := f.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { r = use(int(fd)) })
	}
	if err != nil {
		return fail(err)
	}
	return r
}

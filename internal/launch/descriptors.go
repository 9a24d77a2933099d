package launch

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A filter sees only a descriptor's number, and trapping every write and fstat
// would slow all programs. So device files get numbers from reserved ranges.
// Other files that land there work as ever, at the cost of a trap.
type reserved []struct{ First, Last int }

// reserveDescriptors picks a range that select(2) can use and, where the limit
// allows, a larger one for programs with many event channels.
func reserveDescriptors() reserved {
	const (
		lowEnd, lowSize   = 1024, 128
		highEnd, highSize = 1 << 16, 2048
		// Valgrind keeps the last few descriptors to itself.
		headroom = 16
	)
	limit := unix.Rlimit{Max: lowEnd}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail
	end := int(min(limit.Max, lowEnd))
	r := reserved{{end - min(lowSize, end/4), end - 1}}
	if end := int(min(limit.Max, highEnd)) - headroom; end-highSize >= lowEnd {
		r = append(r, reserved{{end - highSize, end - 1}}...)
	}
	return r
}

// installReserved gives the caller a copy of fd in a reserved range.
func (s *supervisor) installReserved(c *call, fd, flags int) reply {
	s.slots.Lock()
	defer s.slots.Unlock()

	dir, err := unix.Open(procPath(c.thread(), "fd"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fail(err)
	}
	defer unix.Close(dir)
	for _, r := range s.reserved {
		for slot := r.First; slot <= r.Last; slot++ {
			var st unix.Stat_t
			if !errors.Is(unix.Fstatat(dir, strconv.Itoa(slot), &st, unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT) {
				continue
			}
			if err := installPastLimit(c, fd, slot, flags); !errors.Is(err, unix.EBADF) {
				if err != nil {
					return fail(err)
				}
				return succeed(slot)
			}
			s.warnOnce("process %d cannot open a device: its hard limit on open files is below %d\n"+
				"Set the limit outside `rxed run`, or lower only the soft limit.", c.thread(), slot+1)
			return fail(unix.EMFILE)
		}
	}
	s.warnOnce("process %d cannot open a device: the descriptors reserved for devices, %v, are all in use", c.thread(), s.reserved)
	return fail(unix.EMFILE)
}

// installPastLimit lifts the caller's soft limit for a moment, if it must.
func installPastLimit(c *call, fd, slot, flags int) error {
	_, err := c.install(fd, slot, flags)
	var limit unix.Rlimit
	if !errors.Is(err, unix.EBADF) || unix.Prlimit(c.thread(), unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return err
	}
	if unix.Prlimit(c.thread(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}, nil) != nil {
		return err
	}
	_, err = c.install(fd, slot, flags)
	return errors.Join(err, unix.Prlimit(c.thread(), unix.RLIMIT_NOFILE, &limit, nil))
}

// dup keeps the copy of a device file in a reserved range. Containers forbid
// pidfd_getfd, so the copy is a new open file: see task.Driver.
func dup(flags int) func(*supervisor, *call) reply {
	return func(s *supervisor, c *call) reply {
		if s.fileOf(c) == nil {
			return proceed
		}
		status, err := strconv.ParseInt(procField(c.thread(), "fdinfo/"+strconv.Itoa(c.intArg(0)), "flags"), 8, 0)
		if err != nil {
			return fail(unix.EBADF)
		}
		fd, err := unix.Open(c.descriptorPath(), int(status)&unix.O_ACCMODE|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return fail(err)
		}
		defer unix.Close(fd)
		if err := errors.Join(unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB), unix.SetNonblock(fd, status&unix.O_NONBLOCK != 0)); err != nil {
			return fail(err)
		}
		return s.installReserved(c, fd, flags)
	}
}

// withFD calls use with f's descriptor. Unlike f.Fd, it leaves the blocking
// mode alone, which the program will share.
func withFD(f *os.File, use func(fd int)) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { use(int(fd)) })
}

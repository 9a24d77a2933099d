package launch

import "golang.org/x/sys/unix"

// A statFormat describes one of our descriptors as a stat call would. A node,
// which has a device number, is shown as a character device.
type statFormat func(fd int, number uint64) ([]byte, error)

const nodeMode = unix.S_IFCHR | 0o666

func statOf(fd int, number uint64) ([]byte, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	if number != 0 {
		st.Mode, st.Rdev, st.Nlink, st.Size, st.Blocks = nodeMode, number, 1, 0, 0
	}
	return bytesOf(&st), err
}

func statxOf(fd int, number uint64) ([]byte, error) {
	var st unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &st)
	if number != 0 {
		st.Mode, st.Nlink, st.Size, st.Blocks = nodeMode, 1, 0, 0
		st.Rdev_major, st.Rdev_minor = unix.Major(number), unix.Minor(number)
	}
	return bytesOf(&st), err
}

func (format statFormat) reply(c *call, out, fd int, number uint64) reply {
	st, err := format(fd, number)
	if err != nil {
		return fail(err)
	}
	return fail(c.write(c.args[out], st))
}

// fstat describes a device file in the buffer of argument out. The libraries
// check that they have opened the character device that sysfs names.
func fstat(out int, format statFormat) func(*supervisor, *call) reply {
	return func(s *supervisor, c *call) reply {
		f := s.fileOf(c)
		if f == nil {
			return proceed
		}
		if !s.guard(c) {
			return restart
		}
		return c.withDescriptor(func(fd int) reply { return format.reply(c, out, fd, f.number) })
	}
}

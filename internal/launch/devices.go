package launch

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/task"
)

// A deviceFile is an open node.
type deviceFile struct {
	task.File
	number uint64 // the node's device number
}

// caller returns the calling program, whose memory must be released.
func (s *supervisor) caller(c *call) (*task.Process, error) {
	p, isNew, err := s.processes.hold(c)
	s.warnIfShutOut(c, err)
	if isNew && s.command.Nice > 0 {
		lowerPriority(p.PID, s.command.Nice)
	}
	return p, err
}

func (s *supervisor) openNode(c *call, node string, flags int) reply {
	if !s.guard(c) {
		return restart
	}
	p, err := s.caller(c)
	if err != nil {
		return fail(err)
	}
	defer p.Mem.Release()

	file, handle, err := s.kernel.Driver(node).Open(p)
	if err != nil {
		return fail(err)
	}
	// Should the program not get it, this is the last close, and frees the file.
	defer handle.Close()
	id, err := task.IDOf(handle)
	if err != nil {
		return fail(err)
	}
	s.track(id, &deviceFile{file, s.nodes[node]})

	return withFD(handle, func(fd int) reply {
		if err := unix.SetNonblock(fd, flags&unix.O_NONBLOCK != 0); err != nil {
			return fail(err)
		}
		return s.installReserved(c, s.reserved.Devices, fd, flags)
	})
}

func (s *supervisor) track(id task.FileID, f *deviceFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[id] = f
	go func() {
		<-f.Released()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.files[id] == f {
			delete(s.files, id)
		}
	}()
}

// fileOf returns the device file that is the call's first argument, or nil.
func (s *supervisor) fileOf(c *call) *deviceFile {
	st, err := c.statDescriptor()
	if err != nil {
		// Of the calls that come here, only the ioctl is sure to be meant for us.
		if c.number == unix.SYS_IOCTL {
			s.warnIfShutOut(c, err)
		}
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.files[task.FileID{Dev: st.Dev, Ino: st.Ino}]
}

func (s *supervisor) ioctl(c *call) reply {
	return s.callFile(c, task.Call{Op: task.Ioctl, FD: c.intArg(0), Addr: c.args[2]})
}

func (s *supervisor) write(c *call) reply {
	return s.callFile(c, task.Call{Op: task.Write, FD: c.intArg(0), Addr: c.args[1], Len: c.args[2]})
}

func (s *supervisor) callFile(c *call, args task.Call) reply {
	f := s.fileOf(c)
	if f == nil {
		if args.Op == task.Write && asksForEvent(c, args) {
			return lingerIfClosed(c)
		}
		return proceed
	}
	if !s.guard(c) {
		return restart
	}
	p, err := s.caller(c)
	if err != nil {
		return fail(err)
	}
	defer p.Mem.Release()

	ctx, stop := untilSignal(c)
	result := f.Call(ctx, p, args)
	if result.Errno == unix.EINTR && ctx.Err() != nil {
		result.Errno = errRestart
	}
	stop()

	for _, in := range result.Install {
		if result.Errno == 0 {
			result.Errno = installResult(c, p, in).errno
		}
		in.File.Close()
	}
	if result.Errno != 0 {
		return fail(result.Errno)
	}
	return reply{value: result.Value}
}

// asksForEvent reports whether a write is that of rdma_get_cm_event.
func asksForEvent(c *call, write task.Call) bool {
	var header abi.CMHeader
	err := c.read(write.Addr, bytesOf(&header))
	return err == nil && header.Cmd == abi.CMGetEvent && write.Len == uint64(unsafe.Sizeof(header))+uint64(header.In)
}

// lingerIfClosed puts off the EBADF of a wait for an event. Linux takes hold of a
// file as a call begins, and we only some time later. Programs such as rping close
// their channel just as a thread goes back to waiting on it, and count on that
// thread's sleeping until they have exited.
func lingerIfClosed(c *call) reply {
	const linger = 2 * time.Second
	if _, err := c.statDescriptor(); !errors.Is(err, unix.ENOENT) {
		return proceed
	}
	ctx, stop := untilSignal(c)
	defer stop()
	select {
	case <-ctx.Done():
	case <-time.After(linger):
	}
	return fail(unix.EBADF)
}

// installResult gives the program a descriptor that its call has created. If that
// fails, closing our copy takes the call back.
func installResult(c *call, p *task.Process, in task.Install) reply {
	installed := withFD(in.File, func(fd int) reply { return returning(c.install(fd, anywhere, unix.O_CLOEXEC)) })
	if installed.errno != 0 {
		return installed
	}
	encoded := binary.NativeEndian.AppendUint64(nil, uint64(installed.value))
	if in.Size == 4 {
		encoded = binary.NativeEndian.AppendUint32(nil, uint32(installed.value))
	}
	if p.Mem.CopyOut(in.Addr, encoded) != nil {
		return fail(unix.EFAULT)
	}
	return installed
}

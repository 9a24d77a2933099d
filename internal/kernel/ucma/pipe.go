package ucma

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/task"
)

// maxBytes is how many bytes the pipe ever holds.
const maxBytes = 512

// An eventPipe is the program's descriptor for a channel: a pipe that holds bytes
// exactly while events wait, so that poll and epoll need no trap.
type eventPipe struct {
	id    task.FileID
	file  *os.File // the write end
	fd    int      // file's
	bytes int
}

func newEventPipe() (p *eventPipe, theirs *os.File, err error) {
	var fds [2]int
	if err = unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, nil, fmt.Errorf("make a pipe for rdma_cm's events: %w", err)
	}
	err = unix.SetNonblock(fds[0], false) // that is the program's to choose
	theirs = os.NewFile(uintptr(fds[0]), "rdma_cm")
	p = &eventPipe{file: os.NewFile(uintptr(fds[1]), "rdma_cm"), fd: fds[1]}
	if err == nil {
		p.id, err = task.IDOf(p.file)
	}
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close(), p.file.Close())
	}
	return p, theirs, nil
}

// signal adds a byte for each event, which gives an edge-triggered epoll its edge.
func (p *eventPipe) signal() {
	if p.bytes >= maxBytes {
		p.drain()
	}
	p.bytes++
	_, _ = unix.Write(p.fd, []byte{0}) // it fails once nobody listens
}

// drain empties the pipe. To keep a read end for that would hide the moment at
// which the program closes its own.
func (p *eventPipe) drain() {
	if p.bytes == 0 {
		return
	}
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", p.fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return // the program wakes in vain, and the next event tries again
	}
	defer unix.Close(fd)
	_, _ = unix.Read(fd, make([]byte, p.bytes))
	p.bytes = 0
}

// hungUp reports whether every copy of the program's end has been closed.
func (p *eventPipe) hungUp() bool {
	state := []unix.PollFd{{Fd: int32(p.fd)}}
	for {
		if _, err := unix.Poll(state, 0); !errors.Is(err, unix.EINTR) {
			return state[0].Revents&unix.POLLERR != 0
		}
	}
}

// awaitHangUp returns once hungUp is true, or after stop.
func (p *eventPipe) awaitHangUp() {
	if raw, err := p.file.SyscallConn(); err == nil {
		_ = raw.Write(func(uintptr) bool { return p.hungUp() }) // an error is the deadline
	}
}

func (p *eventPipe) stop() {
	_ = p.file.SetWriteDeadline(time.Unix(1, 0)) // fails only once the wait is over
}

package ucma

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/task"
)

// maxRings is how many bytes a bell's pipe ever holds.
const maxRings = 512

// A bell is the program's descriptor for a channel: a pipe that holds bytes
// exactly while events wait, so that poll and epoll need no trap.
type bell struct {
	id    task.FileID
	pipe  *os.File // the write end
	fd    int      // pipe's
	rings int
}

func newBell() (b *bell, theirs *os.File, err error) {
	var fds [2]int
	if err = unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, nil, fmt.Errorf("make a pipe for rdma_cm's events: %w", err)
	}
	err = unix.SetNonblock(fds[0], false) // that is the program's to choose
	theirs = os.NewFile(uintptr(fds[0]), "rdma_cm")
	b = &bell{pipe: os.NewFile(uintptr(fds[1]), "rdma_cm"), fd: fds[1]}
	if err == nil {
		b.id, err = task.IDOf(b.pipe)
	}
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close(), b.pipe.Close())
	}
	return b, theirs, nil
}

// ring adds a byte for each event, which gives an edge-triggered epoll its edge.
func (b *bell) ring() {
	if b.rings >= maxRings {
		b.silence()
	}
	b.rings++
	_, _ = unix.Write(b.fd, []byte{0}) // it fails once nobody listens
}

// silence empties the pipe. To keep a read end for that would hide the moment at
// which the program closes its own.
func (b *bell) silence() {
	if b.rings == 0 {
		return
	}
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", b.fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return // the program wakes in vain, and the next event tries again
	}
	defer unix.Close(fd)
	_, _ = unix.Read(fd, make([]byte, b.rings))
	b.rings = 0
}

// hungUp reports whether every copy of the program's end has been closed.
func (b *bell) hungUp() bool {
	state := []unix.PollFd{{Fd: int32(b.fd)}}
	for {
		if _, err := unix.Poll(state, 0); !errors.Is(err, unix.EINTR) {
			return state[0].Revents&unix.POLLERR != 0
		}
	}
}

// awaitHangUp returns once hungUp is true, or after stop.
func (b *bell) awaitHangUp() {
	if raw, err := b.pipe.SyscallConn(); err == nil {
		_ = raw.Write(func(uintptr) bool { return b.hungUp() }) // an error is the deadline
	}
}

func (b *bell) stop() {
	_ = b.pipe.SetWriteDeadline(time.Unix(1, 0)) // fails only once the wait is over
}

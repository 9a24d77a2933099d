package uverbs

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/task"
)

const (
	// A channel keeps so many events beyond those in its pipe, in no more than so many bytes.
	maxBacklog      = 1 << 20
	maxBacklogBytes = 16 << 20

	// pipeBuf is the size up to which a write to a pipe is all or nothing.
	pipeBuf = 4096
	// anySize is the eventSize of a channel on which the program does not know how much to
	// read. Its pipe is in packet mode, so that one read gives one event, of up to pipeBuf.
	anySize = 0
)

// A channel carries events to a program, through a pipe so that
// poll, epoll and read need no trap. What the pipe will not take waits in a
// backlog: posting never blocks the card.
type channel struct {
	id        task.FileID
	eventSize int
	pipe      *os.File // the write end

	mu      sync.Mutex
	fd      int // pipe's, or -1 once it is closed
	backlog []byte
	sizes   []int  // of the events in the backlog, if they have anySize
	posted  uint64 // bytes
}

// newChannel returns a channel and the program's end of it. It calls abandoned,
// on a goroutine of its own, when the last reader has closed that end.
func newChannel(eventSize int, abandoned func(*channel)) (*channel, *os.File, error) {
	var fds [2]int
	flags := unix.O_CLOEXEC
	if eventSize == anySize {
		flags |= unix.O_DIRECT
	}
	if err := unix.Pipe2(fds[:], flags); err != nil {
		return nil, nil, fmt.Errorf("make a pipe for events: %w", err)
	}
	err := unix.SetNonblock(fds[1], true) // only our end, which puts it in Go's poller
	theirs := os.NewFile(uintptr(fds[0]), "events")
	c := &channel{eventSize: eventSize, pipe: os.NewFile(uintptr(fds[1]), "events"), fd: fds[1]}
	if err == nil {
		c.id, err = task.IDOf(c.pipe)
	}
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close(), c.pipe.Close())
	}
	go func() {
		c.feed()
		abandoned(c)
	}()
	return c, theirs, nil
}

// feed moves the backlog into the pipe as the program makes room, until either
// end is closed.
func (c *channel) feed() {
	raw, err := c.pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Write(func(fd uintptr) (done bool) { // an error means that we closed it
		c.mu.Lock()
		defer c.mu.Unlock()
		c.flush()
		state := []unix.PollFd{{Fd: int32(fd)}}
		for {
			if _, err := unix.Poll(state, 0); !errors.Is(err, unix.EINTR) {
				return state[0].Revents&unix.POLLERR != 0
			}
		}
	})
}

// post queues an event, and reports whether there was room for it.
func (c *channel) post(event []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fd < 0 || len(c.backlog) >= min(maxBacklog*len(event), maxBacklogBytes) {
		return false
	}
	waiting := len(c.backlog) > 0
	c.backlog = append(c.backlog, event...)
	c.posted += uint64(len(event))
	if c.eventSize == anySize {
		c.sizes = append(c.sizes, len(event))
	}
	if !waiting {
		c.flush()
	}
	return true
}

// flush writes as much of the backlog as the pipe takes, and never splits an event.
func (c *channel) flush() {
	for len(c.backlog) > 0 && c.fd >= 0 {
		size := min(len(c.backlog), pipeBuf)
		if c.eventSize == anySize {
			size = c.sizes[0]
		}
		if _, err := unix.Write(c.fd, c.backlog[:size]); err != nil {
			return
		}
		if c.eventSize == anySize {
			c.sizes = c.sizes[1:]
		}
		if size == len(c.backlog) {
			c.backlog = c.backlog[:0]
		} else {
			c.backlog = c.backlog[size:]
		}
	}
}

// progress returns how many bytes have been posted, and how many of them are unread.
func (c *channel) progress() (posted, unread uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	inPipe, _ := unix.IoctlGetInt(c.fd, unix.TIOCINQ) // a closed one holds nothing
	return c.posted, uint64(inPipe + len(c.backlog))
}

// retract takes back the unread events that match, and returns their number.
func (c *channel) retract(match func(event []byte) bool) (n uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var kept []byte
	for event := range slices.Chunk(append(c.drain(), c.backlog...), c.eventSize) {
		if len(event) == c.eventSize && match(event) {
			n++
		} else {
			kept = append(kept, event...)
		}
	}
	c.backlog = kept
	c.flush()
	return n
}

// drain empties the pipe. It opens a read end just for that, since keeping one
// would hide the moment at which the program closes its own.
func (c *channel) drain() []byte {
	unread, err := unix.IoctlGetInt(c.fd, unix.TIOCINQ)
	if err != nil || unread == 0 {
		return nil
	}
	fd, err := unix.Open(ownFD(c.fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	b := make([]byte, unread)
	n, _ := unix.Read(fd, b) // the program may have got there first
	return b[:max(n, 0)]
}

// close lets the program read what is in the pipe, and then the end of file.
func (c *channel) close() {
	c.mu.Lock()
	c.fd, c.backlog = -1, nil
	c.mu.Unlock()
	c.pipe.Close()
}

// ownFD returns the path that opens one of our descriptors afresh.
func ownFD(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

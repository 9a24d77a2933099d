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
	waiting []waitingEvent // one for each event in the backlog
	stale   int            // how many of those have been retracted
	posted  uint64         // bytes
}

type waitingEvent struct {
	size int
	of   *share // nil if it cannot be retracted
}

// A share is one object's part of a backlog. Its events are retracted by a mark, and left out
// when they reach the pipe, so that destroying an object does not cost a walk through them all.
type share struct {
	events    int
	retracted bool
}

func (e waitingEvent) isStale() bool { return e.of != nil && e.of.retracted }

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

// post queues an event that nobody will retract, and reports whether there was room for it.
func (c *channel) post(event []byte) bool { return c.postFor(nil, event) }

// postFor is post for an event of an object.
func (c *channel) postFor(of *share, event []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fd < 0 || len(c.waiting) >= maxBacklog || len(c.backlog) >= maxBacklogBytes {
		return false
	}
	c.backlog, c.waiting = append(c.backlog, event...), append(c.waiting, waitingEvent{len(event), of})
	c.posted += uint64(len(event))
	if of != nil {
		of.events++
	}
	if len(c.waiting) == 1 {
		c.flush()
	}
	return true
}

// flush writes as much of the backlog as the pipe takes, and never splits an event.
func (c *channel) flush() {
	var scratch [pipeBuf]byte
	for len(c.waiting) > 0 && c.fd >= 0 {
		events := 1
		if c.eventSize != anySize {
			events = min(len(c.waiting), pipeBuf/c.eventSize)
		}
		if live := c.appendLive(scratch[:0], events); len(live) > 0 {
			if _, err := unix.Write(c.fd, live); err != nil {
				return
			}
		}
		c.forget(events)
	}
}

// appendLive appends those of the backlog's first n events that have not been retracted.
func (c *channel) appendLive(to []byte, n int) []byte {
	rest := c.backlog
	for _, e := range c.waiting[:n] {
		if !e.isStale() {
			to = append(to, rest[:e.size]...)
		}
		rest = rest[e.size:]
	}
	return to
}

// forget takes the first n events off the backlog.
func (c *channel) forget(n int) {
	size := 0
	for _, e := range c.waiting[:n] {
		size += e.size
		if e.isStale() {
			c.stale--
		} else if e.of != nil {
			e.of.events--
		}
	}
	if n == len(c.waiting) {
		c.backlog, c.waiting = c.backlog[:0], c.waiting[:0]
	} else {
		c.backlog, c.waiting = c.backlog[size:], c.waiting[n:]
	}
}

// progress returns how many bytes have been posted, and how many of them are unread.
func (c *channel) progress() (posted, unread uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	inPipe, _ := unix.IoctlGetInt(c.fd, unix.TIOCINQ) // a closed one holds nothing
	return c.posted, uint64(inPipe + len(c.backlog))
}

// retract takes back the unread ones of an object's posted events, and returns their
// number. Those that have reached the pipe are known by match.
func (c *channel) retract(of *share, posted uint32, match func(event []byte) bool) (n uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fd < 0 {
		return 0
	}
	n, of.retracted = uint32(of.events), true
	c.stale += of.events
	if c.stale > len(c.waiting)/2 {
		c.backlog = c.appendLive(nil, len(c.waiting))
		c.waiting, c.stale = slices.DeleteFunc(c.waiting, waitingEvent.isStale), 0
	}
	if n < posted {
		n += c.filterPipe(match)
	}
	c.flush()
	return n
}

// filterPipe takes the events that match out of the pipe, and returns their number.
func (c *channel) filterPipe(match func(event []byte) bool) (n uint32) {
	unread := c.drain()
	kept := unread[:0]
	for event := range slices.Chunk(unread, c.eventSize) {
		if len(event) == c.eventSize && match(event) {
			n++
		} else {
			kept = append(kept, event...)
		}
	}
	_, _ = unix.Write(c.fd, kept) // they fit, since they came from there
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
	c.fd, c.backlog, c.waiting, c.stale = -1, nil, nil, 0
	c.mu.Unlock()
	c.pipe.Close()
}

// ownFD returns the path that opens one of our descriptors afresh.
func ownFD(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

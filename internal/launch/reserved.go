package launch

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/procfs"
)

// A span is a range of descriptor numbers.
type span struct{ First, Last int }

func (s span) contains(fd int) bool { return s.First <= fd && fd <= s.Last }
func (s span) String() string       { return fmt.Sprintf("%d to %d", s.First, s.Last) }

// everyNumber is the span of a run in which a device may have any descriptor.
var everyNumber = span{0, math.MaxInt32}

// reserved holds the numbers that our files get, in the order of preference.
//
// A filter sees only a descriptor's number, and trapping every write and fstat
// would slow all programs. So only calls on these numbers are trapped. Other files
// that land there work as ever, at the cost of a trap.
type reserved struct{ Devices, Netlink []span }

// reserveDescriptors picks numbers that few programs reach: those just under the
// hard limit. If that is high, it adds a few of the last that select(2) can use.
func reserveDescriptors(hardLimit uint64) reserved {
	const (
		selectLimit, selectable  = 1024, 32
		highest                  = 1 << 16 // Linux sizes a process's table by its highest descriptor
		manyDevices, manySockets = 2176, 128
		fewDevices, fewSockets   = 128, 16
		keptByValgrind           = 16 // the last few
	)
	limit := int(min(hardLimit, highest))
	end := limit - min(keptByValgrind, limit/16)
	take := func(n int) span {
		end -= n
		return span{end, end + n - 1}
	}
	if end-manySockets-manyDevices < selectLimit {
		end = min(end, selectLimit)
		sockets := take(min(fewSockets, end/16))
		return reserved{Netlink: []span{sockets}, Devices: []span{take(min(fewDevices, end/4))}}
	}
	sockets, devices := take(manySockets), take(manyDevices)
	end = selectLimit
	return reserved{Netlink: []span{take(1), sockets}, Devices: []span{take(selectable - 1), devices}}
}

// installReserved gives the caller a copy of fd, numbered from one of spans.
func (s *supervisor) installReserved(c *call, spans []span, fd, flags int) reply {
	if spans[0] == everyNumber {
		return returning(c.install(fd, anywhere, flags))
	}
	s.installing.Lock()
	defer s.installing.Unlock()

	open, err := numbersIn(c.thread(), "fd")
	if err != nil {
		return fail(err)
	}
	for _, number := range safeNumbers(spans, open) {
		switch err := installPastLimit(c, fd, number, flags); {
		case errors.Is(err, unix.EBUSY): // a thread that waits in accept or open has it
		case errors.Is(err, unix.EBADF):
			s.warnOnce("process %d cannot open a device: its hard limit on open files is below rxed's descriptors\n"+
				"Set the limit outside `rxed run`, or lower only the soft limit.", c.thread())
			return fail(unix.EMFILE)
		default:
			return returning(number, err)
		}
	}
	s.warnOnce("process %d has too many files open: none is left of descriptors %v, which rxed uses\n"+
		"Raise the hard `ulimit -n` outside `rxed run`.", c.thread(), spans)
	return fail(unix.EMFILE)
}

// safeNumbers returns the best few free numbers, given those that are open.
//
// Installing a descriptor replaces whatever has its number by then, and the
// program's other threads may be opening files. Linux gives them the lowest free
// number, so a number is safe if many lower ones are free.
func safeNumbers(spans []span, open []int) (safe []int) {
	const wanted, wideMargin, lastMargin = 64, 256, 16
	slices.Sort(open)
	for i, s := range spans {
		margin := wideMargin
		if i == len(spans)-1 {
			margin = lastMargin
		}
		for number := s.Last; number >= s.First && len(safe) < wanted; number-- {
			openBelow, isOpen := slices.BinarySearch(open, number)
			if !isOpen && number-openBelow >= margin {
				safe = append(safe, number)
			}
		}
	}
	return safe
}

// installPastLimit lifts the caller's soft limit for a moment, if it must.
func installPastLimit(c *call, fd, number, flags int) error {
	_, err := c.install(fd, number, flags)
	if !errors.Is(err, unix.EBADF) {
		return err
	}
	prlimit := func(limit, old *unix.Rlimit) error {
		return procfs.RetryPID(c.thread(), func() error {
			return unix.Prlimit(c.thread(), unix.RLIMIT_NOFILE, limit, old)
		})
	}
	var limit unix.Rlimit
	if prlimit(nil, &limit) != nil || prlimit(&unix.Rlimit{Cur: limit.Max, Max: limit.Max}, nil) != nil {
		return err
	}
	_, err = c.install(fd, number, flags)
	return errors.Join(err, prlimit(&limit, nil))
}

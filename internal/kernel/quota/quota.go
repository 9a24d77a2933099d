// Package quota shares rxed's file descriptors among its clients.
//
// On Linux, a program's contexts and event channels count against that program's
// own RLIMIT_NOFILE. In rxed each also takes one of the daemon's descriptors, and
// all clients draw on that one limit. Start at Descriptors.Take.
package quota

import (
	"math"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
)

// ErrDescriptors is the reason for a call that would take a descriptor too many.
var ErrDescriptors = &diag.Reason{
	Name:  "too_many_descriptors",
	Errno: syscall.ENFILE,
	Fix:   "close the contexts and channels that the program has leaked, or raise ulimit -Hn for rxed",
}

// heldPerFree is how many descriptors a client may hold for each that it leaves free.
// A client on its own thus gets three quarters, and the next one three quarters of the
// rest. Ethernet switches share their buffers among ports by the same rule.
const heldPerFree = 3

// all counts what is held for all clients. Like the limit, it belongs to the process.
var all struct {
	sync.Mutex
	held int
}

// Descriptors counts those that rxed holds for one client. The zero value is ready,
// and a nil one has no limit.
type Descriptors struct{ held int }

// Take counts n more descriptors, unless that would leave other clients too few.
func (d *Descriptors) Take(n int) error {
	if d == nil {
		return nil
	}
	limit := openFileLimit()
	all.Lock()
	defer all.Unlock()
	free := limit - reserve(limit) - all.held
	if d.held+n > heldPerFree*(free-n) {
		return ErrDescriptors.Because(
			"rxed holds %d descriptors for this client, which is its share of the limit of %d; other clients have %d",
			d.held, limit, all.held-d.held)
	}
	d.held += n
	all.held += n
	return nil
}

// Return undoes a Take.
func (d *Descriptors) Return(n int) {
	if d == nil {
		return
	}
	all.Lock()
	defer all.Unlock()
	d.held -= n
	all.held -= n
}

// reserve returns how many descriptors no client may have: rxed's own, and those
// that it opens for a moment, such as the end of a pipe that is on its way to a program.
func reserve(limit int) int { return min(limit/2, 64+limit/16) }

// openFileLimit is read each time, so that prlimit(1) can help a running daemon.
func openFileLimit() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail
	return int(min(limit.Cur, math.MaxInt32/heldPerFree))
}

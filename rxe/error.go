package rxe

import (
	"errors"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
)

// Reason is the name of one kind of failure, such as "key_wrong_pd". It is an
// error too, so errors.Is can look for it.
type Reason string

func (r Reason) Error() string { return string(r) }

// Error is why a verb was refused, a request failed or an object broke. It wraps
// its Reason and, for a verb, the syscall.Errno that libibverbs would report.
type Error struct {
	Reason Reason
	Detail string // what was wrong, with the numbers of both ends
	Fix    string // what to do about it, where that is not plain
	Errno  syscall.Errno
}

func (e *Error) Error() string {
	if e.Fix == "" {
		return e.Detail
	}
	return e.Detail + "; " + e.Fix
}

// Unwrap returns the reason, and the errno if there is one.
func (e *Error) Unwrap() []error {
	if e.Errno == 0 {
		return []error{e.Reason}
	}
	return []error{e.Reason, e.Errno}
}

// public turns the card's failure into an *Error, and leaves any other error alone.
func public(err error) error {
	if f, ok := errors.AsType[*diag.Failure](err); ok {
		return &Error{Reason(f.Reason.Name), f.Error(), f.Reason.Fix, f.Reason.Errno}
	}
	return err
}

// What the driver finds out without asking the card.
var (
	errQueueFull = &diag.Reason{Name: "queue_full", Errno: syscall.ENOMEM}
	errBadCaps   = &diag.Reason{Name: "queue_too_large", Errno: syscall.EINVAL}
	errNoQueue   = &diag.Reason{Name: "no_such_queue", Errno: syscall.EINVAL}
	errState     = &diag.Reason{Name: "qp_not_ready", Errno: syscall.EINVAL}
	errClosed    = &diag.Reason{Name: "object_destroyed", Errno: syscall.EINVAL}
	errFlushed   = &diag.Reason{Name: "flushed"}
)

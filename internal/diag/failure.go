// Package diag says what went wrong. The check that fails makes a Failure: a
// typed reason and a sentence with its numbers. Counters, explanations and
// metrics are views of the Events that carry them.
//
// Start with Reason, and then Event.
package diag

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Reason is one kind of failure. Each package declares its own, beside the
// checks that raise them; they compare by identity, also through errors.Is.
type Reason struct {
	// Name is the stable snake_case name that JSON and the Go API show.
	Name string
	// Errno is what a verb that fails for this reason returns.
	Errno syscall.Errno
	// Fix says what the user can do, where that is not plain from the failure.
	Fix string
	// Routine marks what healthy programs meet too, such as a library's probe
	// for a feature or a packet that arrives late. It is never explained unasked.
	Routine bool
}

// ErrLeaked is routine, since Linux frees what a process leaves, and many programs count on that.
var ErrLeaked = &Reason{
	Name: "objects_leaked", Routine: true, Fix: "destroy each object before the device is closed",
}

func (r *Reason) Error() string { return r.Name }

// Because returns a failure of this kind. The sentence is formatted only if
// somebody reads it, so args must be values that will not change.
func (r *Reason) Because(format string, args ...any) *Failure {
	return &Failure{Reason: r, format: format, args: args}
}

// Failure is one failed check.
type Failure struct {
	Reason *Reason
	format string
	args   []any
}

func (f *Failure) Error() string { return fmt.Sprintf(f.format, f.args...) }

// Unwrap lets errors.Is match the reason and the errno.
func (f *Failure) Unwrap() []error {
	if f.Reason.Errno == 0 {
		return []error{f.Reason}
	}
	return []error{f.Reason, f.Reason.Errno}
}

// Errno returns the errno that a system call reports for err: 0 for nil, and
// EINVAL if err names none.
func Errno(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return syscall.EINVAL
}

// ErrnoName returns the name that the manual pages of verbs use.
func ErrnoName(errno syscall.Errno) string {
	if errno == unix.EOPNOTSUPP { // the same number as ENOTSUP
		return "EOPNOTSUPP"
	}
	return unix.ErrnoName(errno)
}

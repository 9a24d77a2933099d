package daemon

import (
	"syscall"

	"github.com/rxed/rxed/internal/kernel/task"
)

// An id names a process, a file or a call. The launcher chooses it, and it means
// nothing on another connection.
type id uint64

// An order goes from a launcher to the daemon.
type order struct {
	Kind    orderKind  `json:"kind"`
	ID      id         `json:"id"`
	PID     int        `json:"pid,omitempty"`
	Node    string     `json:"node,omitempty"`
	Process id         `json:"process,omitempty"`
	File    id         `json:"file,omitempty"`
	Call    *task.Call `json:"call,omitempty"`
}

type orderKind string

const (
	orderProcess orderKind = "process" // ID is PID; /proc/PID and /proc/PID/mem come with it
	orderExit    orderKind = "exit"    // the process ID has ended
	orderOpen    orderKind = "open"    // Process opens Node as the file ID; answered
	orderCall    orderKind = "call"    // Process makes Call on File; answered
	orderCancel  orderKind = "cancel"  // a signal interrupts the call ID
	orderClose   orderKind = "close"   // the file ID is to fail
)

// An answer goes from the daemon to a launcher. The last one has no ID.
type answer struct {
	ID    id            `json:"id,omitempty"`
	Value int64         `json:"value,omitempty"`
	Errno syscall.Errno `json:"errno,omitempty"`
	// Install has an entry for each descriptor that comes with the answer. That of
	// an open is the handle.
	Install []install `json:"install,omitempty"`
	// Released says, unasked, that the file ID has been freed.
	Released bool `json:"released,omitempty"`
	// UnknownProcess says that the daemon could not take on the order's process. The
	// launcher may introduce it again, under a new ID.
	UnknownProcess bool `json:"unknown_process,omitempty"`
	// Error is why the daemon hangs up.
	Error string `json:"error,omitempty"`
}

// An install is a task.Install without its file, which travels as a descriptor.
type install struct {
	Addr      uint64 `json:"addr,omitempty"`
	Size      int    `json:"size,omitempty"`
	LastWords []byte `json:"last_words,omitempty"`
}

package ibcore

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/nic/mem"
)

// A Caller is the process behind a call: Linux's struct task_struct. The zero Caller is
// rxed's own process, which is the Go API's.
type Caller struct {
	// Dying reports whether the process is ending.
	Dying func() bool
	// ReadProcFile returns a file of its directory in /proc.
	ReadProcFile func(name string) ([]byte, error)

	// PID and Mem are its own, although a forked child can call on its parent's context.
	PID int
	Mem *mem.Process
	// Command is the address of a verb's arguments, which the libraries keep on the stack.
	Command uint64
	// Args, if set, describes the arguments for a trace.
	Args func() string
}

// procFields returns the words that follow a label in a file of /proc/PID.
func (c Caller) procFields(file, label string) []string {
	var text []byte // a process that has gone has no fields
	if c.ReadProcFile != nil {
		text, _ = c.ReadProcFile(file)
	} else {
		text, _ = os.ReadFile("/proc/self/" + file)
	}
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			return strings.Fields(rest)
		}
	}
	return nil
}

// procNumber returns the first of procFields. It is not ok if that is no number, as "unlimited" is not.
func (c Caller) procNumber(file, label string, base int) (n uint64, ok bool) {
	fields := c.procFields(file, label)
	if len(fields) == 0 {
		return 0, false
	}
	n, err := strconv.ParseUint(fields[0], base, 64)
	return n, err == nil
}

// Capable reports whether the process has a capability over the whole machine, which
// root in a user namespace has not. Where that namespace may be one that rxed made,
// rxed's own capabilities decide.
func (c Caller) Capable(capability int) bool {
	if effective, _ := c.procNumber("status", "CapEff:", 16); effective&(1<<capability) == 0 {
		return false
	}
	const everyUser = "0 0 4294967295"
	if strings.Join(c.procFields("uid_map", ""), " ") == everyUser {
		return true
	}
	return c.ReadProcFile != nil && Caller{}.Capable(capability)
}

// memlockLimit returns how many bytes the process may pin. It is not ok if there is no limit.
func (c Caller) memlockLimit() (limit uint64, ok bool) {
	limit, ok = c.procNumber("limits", "Max locked memory", 10)
	return limit, ok && !c.Capable(unix.CAP_IPC_LOCK)
}

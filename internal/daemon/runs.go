package daemon

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
)

// A Run is a plain `rxed run`, which has devices of its own. "rxed status --runs --json"
// prints it: fields may be added, but never changed.
type Run struct {
	PID     int      `json:"pid"`
	Command []string `json:"command"`
	Socket  string   `json:"socket"`
}

// PrivateSocket returns a fresh name by which Runs finds this process. It is in the
// abstract namespace, where nothing is left behind however the process ends.
func PrivateSocket() string { return privatePrefix() + rand.Text() }

func privatePrefix() string { return fmt.Sprintf("@rxed-%d-", os.Geteuid()) }

// Runs returns this user's plain runs in this network namespace, by PID.
func Runs() ([]Run, error) {
	// The columns of /proc/net/unix, and the flags of a socket that listens.
	const flags, path, listening = 3, 7, "00010000"
	table, err := os.ReadFile("/proc/self/net/unix")
	if err != nil {
		return nil, err
	}
	runs, prefix := []Run{}, privatePrefix()
	for line := range strings.Lines(string(table)) {
		row := strings.Fields(line)
		if len(row) <= path || row[flags] != listening || !strings.HasPrefix(row[path], prefix) {
			continue
		}
		if run, ok := runAt(row[path]); ok {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return a.PID - b.PID })
	return runs, nil
}

// runAt asks Linux who listens on a socket, since anybody can take any name. That
// needs no answer from the run, which may be stopped.
func runAt(socket string) (run Run, ok bool) {
	c, err := connect(socket)
	if err != nil {
		return run, false
	}
	defer c.close()
	args, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", c.peer.Pid))
	command := strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00")
	return Run{PID: int(c.peer.Pid), Command: command, Socket: socket}, err == nil
}

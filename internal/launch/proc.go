package launch

import (
	"os"
	"strconv"
	"strings"

	"github.com/rxed/rxed/internal/procfs"
)

// procPath returns the name of a file below /proc/PID.
func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// ownFD returns the path that opens one of our descriptors afresh.
func ownFD(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// procField returns a value from a /proc file of "Name: value" lines, or "".
func procField(pid int, file, name string) string {
	for line := range strings.Lines(procText(pid, file)) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// procText returns a file below /proc/PID, or "".
func procText(pid int, file string) string {
	var text []byte
	_ = procfs.RetryPID(pid, func() (err error) { // the process may have ended
		text, err = os.ReadFile(procPath(pid, file))
		return err
	})
	return string(text)
}

// threadsOf returns the IDs of a process's threads, if it still has any.
func threadsOf(pid int) []int {
	tids, _ := numbersIn(pid, "task")
	return tids
}

// numbersIn lists a directory below /proc/PID whose names are numbers.
func numbersIn(pid int, dir string) (numbers []int, err error) {
	var entries []os.DirEntry
	err = procfs.RetryPID(pid, func() (err error) {
		entries, err = os.ReadDir(procPath(pid, dir))
		return err
	})
	for _, e := range entries {
		if n, err := strconv.Atoi(e.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// childrenOf returns the IDs of a process's children.
func childrenOf(pid int) []int {
	var pids []int
	for _, tid := range threadsOf(pid) {
		for field := range strings.FieldsSeq(procText(pid, "task/"+strconv.Itoa(tid)+"/children")) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

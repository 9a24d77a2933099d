package launch

import (
	"os"
	"strconv"
	"strings"
)

// procPath returns the name of a file below /proc/PID.
func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// procField returns a value from a /proc file of "Name: value" lines, or "".
func procField(pid int, file, name string) string {
	text, _ := os.ReadFile(procPath(pid, file))
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// threadsOf returns the IDs of a process's threads.
func threadsOf(pid int) []int { return numbersIn(pid, "task") }

// numbersIn lists a directory below /proc/PID whose names are numbers.
func numbersIn(pid int, dir string) []int {
	entries, _ := os.ReadDir(procPath(pid, dir))
	var numbers []int
	for _, e := range entries {
		if n, err := strconv.Atoi(e.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// childrenOf returns the IDs of a process's children.
func childrenOf(pid int) []int {
	var pids []int
	for _, tid := range threadsOf(pid) {
		text, _ := os.ReadFile(procPath(pid, "task/"+strconv.Itoa(tid)+"/children"))
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

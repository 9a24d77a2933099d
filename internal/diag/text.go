package diag

import (
	"fmt"
	"strings"
)

// ListSome joins the first items of so many in all, and counts the rest.
func ListSome(first []string, all int) string {
	if all <= len(first) {
		return strings.Join(first, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(first, ", "), all-len(first))
}

// Whose names the process that owns something.
func Whose(pid int) string {
	if pid == 0 {
		return "the Go program"
	}
	return fmt.Sprintf("pid %d", pid)
}

// In returns " in" and the name of a function, or "" if that is not known.
func In(function string) string {
	if function == "" {
		return ""
	}
	return " in " + function
}

package nic

import (
	"fmt"
	"strings"
)

// listSome joins up to most items, and counts the rest.
func listSome(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

// whose names the owner of something.
func whose(pid int) string {
	if pid == 0 {
		return "the Go program"
	}
	return fmt.Sprintf("pid %d", pid)
}

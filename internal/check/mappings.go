package check

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rxed/rxed/internal/nic/mem"
)

// A mapping is one line of /proc/PID/maps.
type mapping struct {
	span
	shared, executable bool
	// origin is the address that the first byte of its file would have.
	origin uint64
	file   string // the device and the inode
	name   string
}

// readMappings returns none for a process that has ended.
func readMappings(memory *mem.Process) (all []mapping) {
	const addresses, rights, offset, device, inode, name = 0, 1, 2, 3, 4, 5
	text, _ := memory.ReadProcFile("maps")
	for line := range strings.Lines(string(text)) {
		columns := strings.SplitN(strings.TrimSuffix(line, "\n")+" ", " ", name+1)
		if len(columns) <= name {
			continue
		}
		start, end, _ := strings.Cut(columns[addresses], "-")
		all = append(all, mapping{
			span:   span{hex(start), hex(end)},
			shared: strings.HasSuffix(columns[rights], "s"), executable: strings.Contains(columns[rights], "x"),
			origin: hex(start) - hex(columns[offset]),
			file:   columns[device] + " " + columns[inode], name: strings.TrimSpace(columns[name]),
		})
	}
	return all
}

// hex reads a number that Linux has printed, with or without 0x. Anything else is 0.
func hex(text string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimPrefix(text, "0x"), 16, 64)
	return n
}

// isMappedAgain reports whether addr shows the same page as it did in m. Only a page of
// a shared file can come back.
func (m *mapping) isMappedAgain(memory *mem.Process, addr uint64) bool {
	return m.shared && slices.ContainsFunc(readMappings(memory), func(now mapping) bool {
		return now.overlaps(spanOf(addr, 1)) && now.shared && now.file == m.file && now.origin == m.origin
	})
}

var noneLocked = regexp.MustCompile(`VmLck:\s+0 kB`)

// hasLockedPages reports whether the process has used mlock, which can make MADV_DONTNEED fail.
func hasLockedPages(memory *mem.Process) bool {
	status, _ := memory.ReadProcFile("status")
	return !noneLocked.Match(status)
}

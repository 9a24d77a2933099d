package mem

import (
	"fmt"
	"slices"
	"strings"
)

// memoryFileSystems keep their files in memory alone.
var memoryFileSystems = []string{"tmpfs", "devtmpfs", "hugetlbfs", "ramfs"}

// DiskFile returns the path of a file that a range shares its pages with, and whose file
// system writes pages back. It returns "" if there is none.
func (p *Process) DiskFile(addr, n uint64) string {
	for m := range p.mappingsOf(addr, addr+n) {
		if m.shared && !m.isPlainMemory() && p.writesBack(m) {
			return m.file
		}
	}
	return ""
}

func (p *Process) writesBack(m mapping) bool {
	if m.major != 0 { // a block device
		return true
	}
	// Btrfs, NFS and overlays have no device of their own either. What is not mounted is the kernel's own.
	const deviceColumn = 2
	device := fmt.Sprintf("0:%d", m.minor)
	mounts, _ := p.ReadProcFile("mountinfo")
	for line := range strings.Lines(string(mounts)) {
		mount, fileSystem, _ := strings.Cut(line, " - ")
		if strings.Fields(mount)[deviceColumn] == device {
			return !slices.Contains(memoryFileSystems, strings.Fields(fileSystem)[0])
		}
	}
	return false
}

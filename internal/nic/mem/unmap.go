package mem

// UnmapCall is a system call that can take pages out of an address space.
type UnmapCall string

// The calls, as a finding names them.
const (
	Munmap   UnmapCall = "munmap"
	MapFixed UnmapCall = "mmap with MAP_FIXED"
	Mremap   UnmapCall = "mremap"
	Brk      UnmapCall = "brk"
	Shmdt    UnmapCall = "shmdt"
	DontNeed UnmapCall = "MADV_DONTNEED"
	Remove   UnmapCall = "MADV_REMOVE"
)

// An Unmap is such a call that a process is about to make. Linux tells a driver of
// them through an MMU notifier, but only for on-demand regions.
type Unmap struct {
	PID  int       `json:"pid"`
	Call UnmapCall `json:"call"`
	// Brk and Shmdt have no Len: Linux finds out how far their ranges go.
	Addr uint64 `json:"addr"`
	Len  uint64 `json:"len,omitempty"`
	// NewLen, if set, is the size that Mremap is to grow the range to. The pages move only if that does not fit.
	NewLen uint64 `json:"new_len,omitempty"`
}

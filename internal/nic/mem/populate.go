package mem

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// sparseFrom is the size from which memory that cannot run out is left as it is.
// Programs reserve far more of it than they use, and each page costs a microsecond.
const sparseFrom = 16 << 20

// Populate faults in the pages of a range, as pinning them would, so that the card
// does not wait for them later. It returns ErrNoPages if a file cannot supply one.
// It only reads, it leaves what is not mapped for Check to refuse, and it needs no
// lock: it takes as long as the slowest page does.
func (p *Process) Populate(addr, n uint64) error {
	end := addr + n
	for m := range p.mappingsOf(addr, end) {
		from, to := max(addr, m.start), min(end, m.end)
		if !m.readable {
			continue
		}
		if to-from >= sparseFrom && m.isPlainMemory() && !p.hasUserFaults(m) {
			from = to - 1 // a memfd can still be too short
		}
		// An anonymous page fails only where the program serves its own faults
		// and Linux will not wait for it. It may yet be there when it is used.
		if err := p.touch(from, to); errors.Is(err, ErrUnmapped) && m.file != "" {
			return ErrNoPages
		}
	}
	return nil
}

// isPlainMemory reports whether m is anonymous, or shares pages with no file system behind them.
func (m *mapping) isPlainMemory() bool {
	return m.file == "" || strings.HasPrefix(m.file, "/dev/zero") ||
		strings.HasPrefix(m.file, "/memfd:") || strings.HasPrefix(m.file, "/SYSV")
}

// hasUserFaults reports whether the program supplies m's pages itself, through userfaultfd.
func (p *Process) hasUserFaults(m mapping) bool {
	smaps, err := p.openProcFile("smaps")
	if err != nil {
		return false
	}
	defer smaps.Close()
	text := bufio.NewScanner(smaps)
	scanTo(text, m.start)
	for text.Scan() {
		if flags, ok := bytes.CutPrefix(text.Bytes(), []byte("VmFlags:")); ok {
			const missing, minor = " um", " ui"
			return bytes.Contains(flags, []byte(missing)) || bytes.Contains(flags, []byte(minor))
		}
	}
	return false
}

// touch reads one byte of each page.
func (p *Process) touch(from, to uint64) error {
	page := uint64(os.Getpagesize())
	var sink [maxIovecs]byte
	var pages []unix.RemoteIovec
	for from -= from % page; from < to; {
		pages = pages[:0]
		for addr := from; addr < to && len(pages) < len(sink); addr += page {
			pages = append(pages, unix.RemoteIovec{Base: uintptr(addr), Len: 1})
		}
		read, _ := unix.ProcessVMReadv(p.pid, []unix.Iovec{iovec(sink[:len(pages)])}, pages, 0)
		// The file does the rest, and tells a fault from an exit.
		for _, rest := range pages[max(read, 0):] {
			if err := p.CopyIn(uint64(rest.Base), sink[:1]); err != nil {
				return err
			}
		}
		from += uint64(len(pages)) * page
	}
	return nil
}

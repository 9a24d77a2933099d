package check

import (
	"fmt"
	"runtime"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mem"
)

// AddressSanitizer keeps a shadow byte for each 8 bytes of a program's memory, which says
// how many of them may be used, or why none may. The compiler makes the program look there
// before each access. The card's accesses pass it by, so rxed looks for them.

var (
	errFreed = &diag.Reason{
		Name: "memory_freed", Fix: "keep memory until no request, here or at a peer, can use it; deregister it first",
	}
	errOutOfBounds = &diag.Reason{
		Name: "memory_out_of_bounds", Fix: "keep the region, and each request, within the allocation",
	}
)

const granule = 8

// shadowOffsets is where the shadow starts, by architecture.
var shadowOffsets = map[string]uint64{"amd64": 0x7fff8000, "arm64": 1 << 36}

// poisons holds the shadow values that the sanitizer itself sets. Those that a program
// sets are left out: a pool may poison its buffers just while the card has them.
var poisons = map[byte]struct {
	reason *diag.Reason
	is     string
}{
	0xfd: {errFreed, "in a heap block that has been freed"},
	0xf5: {errFreed, "on the stack of a function that has returned"},
	0xf8: {errFreed, "in a variable whose scope has ended"},
	0xfa: {errOutOfBounds, "outside any heap block"},
	0xf1: {errOutOfBounds, "before a variable on the stack"},
	0xf2: {errOutOfBounds, "between variables on the stack"},
	0xf3: {errOutOfBounds, "after a variable on the stack"},
	0xf9: {errOutOfBounds, "after a global variable"},
}

func shadowOf(addr uint64) uint64 { return addr/granule + shadowOffsets[runtime.GOARCH] }

// hasShadow reports whether the sanitizer has laid out the address space: the shadow is
// writable, and the shadow's own shadow, which nothing may touch, is not.
func hasShadow(memory *mem.Process) bool {
	start := shadowOf(0)
	size := shadowOf(start) - start
	return start != 0 && memory.Check(start, size/2, true) == nil && memory.Check(start+size, 1, false) != nil
}

func (c *Checker) checkShadow(s *addressSpace, t *dma.Transfer) {
	used := spanOf(t.Extent.Addr, t.Len)
	first := used.start / granule * granule
	// One more, since only the next byte says why a granule is partly usable.
	shadow := make([]byte, (used.end-first+granule-1)/granule+1)
	if s.memory.CopyIn(shadowOf(first), shadow) != nil {
		return
	}
	for i, value := range shadow[:len(shadow)-1] {
		bad := first + uint64(i)*granule
		if value > 0 && value < granule {
			bad, value = bad+uint64(value), shadow[i+1]
		}
		if value == 0 || bad >= used.end {
			continue
		}
		if poison, ok := poisons[value]; ok {
			c.reportTransfer(t, "the card touches memory that AddressSanitizer forbids", poison.reason,
				fmt.Sprintf("%v, but %#x is %s%s", used, max(bad, used.start), poison.is, s.whereRegistered(t)))
			return
		}
	}
}

func (s *addressSpace) whereRegistered(t *dma.Transfer) string {
	if r := s.byKey[deviceKey{t.By.Device, t.Key}]; r != nil {
		return fmt.Sprintf("; %v were registered%s", r.span, diag.In(r.creator))
	}
	return ""
}

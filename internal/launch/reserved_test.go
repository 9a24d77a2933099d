package launch

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestReservedNumbersAreDistinctAndWithinTheLimit(t *testing.T) {
	for _, limit := range []uint64{32, 64, 256, 1024, 2048, 3343, 3344, 4096, 20000, 1 << 20, unix.RLIM_INFINITY} {
		r := reserveDescriptors(limit)
		spans := slices.Concat(r.Devices, r.Netlink)
		slices.SortFunc(spans, func(a, b span) int { return a.First - b.First })
		last := unix.Stderr
		for _, s := range spans {
			assert.True(t, last < s.First && s.First <= s.Last, "%d: %v", limit, spans)
			last = s.Last
		}
		assert.Less(t, uint64(last), limit)
		assert.Less(t, r.Devices[0].Last, 1024, "select must take the first channels")
	}
}

func TestSafeNumbersKeepAwayFromTheProgramsOwn(t *testing.T) {
	spans := []span{{992, 1022}, {3000, 3999}}
	upTo := func(n int) (open []int) {
		for fd := range n {
			open = append(open, fd)
		}
		return open
	}
	assert.Equal(t, []int{1022, 1020}, safeNumbers(spans, []int{0, 1021, 2})[:2])
	assert.Equal(t, 3999, safeNumbers(spans, upTo(900))[0], "the program is about to reach the first span")
	assert.Equal(t, []int{3999}, safeNumbers(spans, upTo(3983)))
	assert.Empty(t, safeNumbers(spans, upTo(3984)))
}

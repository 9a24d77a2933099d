package check

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/qp"
)

// Registering pins pages, and the card keeps those whatever the program maps at their
// addresses later. rxed follows addresses, and would hide that. So the launcher tells of
// each call that takes pages away, and the regions on them are marked. To keep a marked
// region is harmless, and caches do. The finding is an access to the pages that it lost.

var errStale = &diag.Reason{
	Name: "stale_registration",
	Fix: "deregister memory before it is freed; a cache of registrations must also see " +
		"munmap, mmap, mremap, brk and madvise, or use IBV_ACCESS_ON_DEMAND",
}

// addressSpace is the memory of a process, and the regions in it.
type addressSpace struct {
	space     mem.Space
	memory    *mem.Process // nil for the Go API
	process   *process
	caller    int // its own PID, which for a forked child is not that of process
	sanitized bool

	regions  []*region
	byObject map[ibcore.Object]*region
	byKey    map[deviceKey]*region
	stale    int // how many regions have lost pages
}

type deviceKey struct {
	device string
	key    uint32
}

type region struct {
	span
	deviceKey
	index    int // in its space's regions
	onDemand bool
	creator  string
	losses   []loss
	reported bool
}

// A loss is pages that were taken from under a region.
type loss struct {
	span
	call mem.UnmapCall
	at   time.Duration
	// was is the mapping that they were in. Its pages live on if it was shared.
	was mapping
}

// maxLosses bounds what is kept of one region. The oldest is forgotten.
const maxLosses = 256

// addressSpace returns what is kept of a space in which the running verb registers memory.
func (c *Checker) addressSpace(p *process, space mem.Space) *addressSpace {
	if s := c.spaces[space]; s != nil {
		return s
	}
	s := &addressSpace{
		space: space, process: p, byObject: map[ibcore.Object]*region{}, byKey: map[deviceKey]*region{},
	}
	if memory, ok := space.(*mem.Process); ok && memory == c.caller.Mem {
		s.memory, s.caller, s.sanitized = memory, c.caller.PID, hasShadow(memory)
		c.byCaller[s.caller] = s
	}
	c.spaces[space] = s
	return s
}

func (c *Checker) forgetSpace(s *addressSpace) {
	delete(c.spaces, s.space)
	if c.byCaller[s.caller] == s {
		delete(c.byCaller, s.caller)
	}
}

func (c *Checker) addRegion(p *process, it ibcore.Object, key uint32, memory *ibcore.Region) {
	for space := range c.spaces { // if it is registered anew, perhaps by another process
		c.removeRegion(it, space)
	}
	if memory.DM != nil {
		return
	}
	s := c.addressSpace(p, memory.Space)
	r := &region{
		span: spanOf(memory.Addr, memory.Len), deviceKey: deviceKey{it.Context().Device.Name, key},
		index: len(s.regions), onDemand: memory.Access&qp.OnDemand != 0, creator: c.creator(p),
	}
	s.regions, s.byObject[it], s.byKey[r.deviceKey] = append(s.regions, r), r, r
}

func (c *Checker) removeRegion(it ibcore.Object, space mem.Space) {
	s := c.spaces[space]
	if s == nil || s.byObject[it] == nil {
		return
	}
	r, last := s.byObject[it], len(s.regions)-1
	s.regions[r.index] = s.regions[last]
	s.regions[r.index].index = r.index
	s.regions = slices.Delete(s.regions, last, last+1)
	delete(s.byObject, it)
	delete(s.byKey, r.deviceKey)
	if len(r.losses) > 0 {
		s.stale--
	}
	if len(s.regions) == 0 {
		c.forgetSpace(s)
	}
}

// Unmapping marks the regions that a system call is about to take pages from.
func (c *Checker) Unmapping(u mem.Unmap) {
	s := c.byCaller[u.PID]
	if s == nil {
		return
	}
	page := uint64(os.Getpagesize())
	roundUp := func(n uint64) uint64 { return (n + page - 1) / page * page }
	gone := span{roundUp(u.Addr), roundUp(u.Addr + u.Len)}
	if u.Len == 0 {
		if s.memory.Check(gone.start, 1, false) != nil {
			return // the heap grows
		}
		gone.end = ^uint64(0)
	}
	pins := func(r *region) bool { return !r.onDemand && r.overlaps(gone) }
	if !slices.ContainsFunc(s.regions, pins) || u.Call == mem.DontNeed && hasLockedPages(s.memory) {
		return
	}
	for _, m := range mappingsLost(u, gone, readMappings(s.memory)) {
		for _, r := range s.regions {
			if lost := gone.common(m.span); pins(r) && r.overlaps(lost) {
				s.mark(r, loss{lost, u.Call, c.now(), m})
			}
		}
	}
}

// mappingsLost returns the mappings whose pages within gone the call takes away.
func mappingsLost(u mem.Unmap, gone span, all []mapping) []mapping {
	inTheWay := func(m mapping) bool { return m.overlaps(span{gone.end, u.Addr + u.NewLen}) }
	if u.NewLen != 0 && !slices.ContainsFunc(all, inTheWay) {
		return nil // it grows where it is
	}
	return slices.DeleteFunc(all, func(m mapping) bool {
		switch {
		case !m.overlaps(gone):
			return true
		case u.Call == mem.Brk:
			return m.name != "[heap]"
		case u.Call == mem.Shmdt:
			return !m.shared || m.origin != u.Addr
		case u.Call == mem.DontNeed:
			return m.shared // the next touch brings the same pages back
		case u.Call == mem.Remove:
			return !m.shared // the call fails
		}
		return false
	})
}

func (s *addressSpace) mark(r *region, l loss) {
	if len(r.losses) == 0 {
		s.stale++
	}
	if slices.ContainsFunc(r.losses, func(o loss) bool { return o.common(l.span) == l.span }) {
		return // the first loss of a page is the one that counts
	}
	r.losses = append(r.losses[max(len(r.losses)-maxLosses+1, 0):], l)
}

func (c *Checker) checkStale(s *addressSpace, t *dma.Transfer) {
	used := spanOf(t.Extent.Addr, t.Len)
	r := s.regionOf(t, used)
	if r == nil || r.reported {
		return
	}
	i := slices.IndexFunc(r.losses, func(l loss) bool { return l.overlaps(used) })
	if i < 0 {
		return
	}
	l := r.losses[i]
	if l.call != mem.Remove && l.was.isMappedAgain(s.memory, l.common(used).start) {
		r.losses = slices.Delete(r.losses, i, i+1)
		if len(r.losses) == 0 {
			s.stale--
		}
		return
	}
	r.reported = true
	c.reportTransfer(t, "a region is used after its pages were taken away", errStale, fmt.Sprintf(
		"%v; they were registered%s, and then %s took %v, %v ago: a card would use the old pages",
		used, diag.In(r.creator), l.call, l.span, (c.now()-l.at).Round(time.Microsecond)))
}

// regionOf returns the region through which an access goes. A window or an indirect key
// does not say. Then it returns one only if all the regions on those bytes have lost them.
func (s *addressSpace) regionOf(t *dma.Transfer, used span) (found *region) {
	if r := s.byKey[deviceKey{t.By.Device, t.Key}]; r != nil {
		return r
	}
	for _, r := range s.regions {
		if !r.overlaps(used) {
			continue
		}
		if !slices.ContainsFunc(r.losses, func(l loss) bool { return l.overlaps(used) }) {
			return nil
		}
		found = r
	}
	return found
}

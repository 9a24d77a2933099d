package service

import (
	"context"
	"slices"
	"time"

	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/nic"
)

// Watch implements task.Kernel. The card takes a snapshot at each change, so that
// update needs no lock and never holds up a busy card. If update is slower than the
// changes, it gets only the newest snapshot.
func (s *Service) Watch(ctx context.Context, update func([]sysfs.Device)) {
	newest := make(chan []snapshot, 1)
	s.host.Lock()
	all := s.snapshots()
	newest <- all
	cancel := s.host.Changes.Subscribe(func(card *nic.Card) {
		d := s.host.DeviceOf(card)
		if d == nil {
			return
		}
		all = slices.Clone(all)
		all[d.Index] = snapshot{tablesOf(d), d.Counters}
		select {
		case <-newest:
		default:
		}
		newest <- all
	})
	s.host.Unlock()
	defer func() {
		s.host.Lock()
		defer s.host.Unlock()
		cancel()
	}()

	var shown []snapshot
	var cost updateCost
	for {
		select {
		case now := <-newest:
			start := time.Now()
			update(describe(now, shown))
			shown = now
			cost.note(time.Since(start))
			s.host.SlowCounters(cost.lag())
		case <-ctx.Done():
			return
		}
	}
}

// updateCost is how long the last few updates took. Their median tells of the
// processor: about 50 µs on a real one, and ten times that on an emulated one.
type updateCost [9]time.Duration

func (c *updateCost) note(took time.Duration) {
	copy(c[1:], c[:])
	c[0] = took
}

// lag returns how far counters may fall behind. On an emulated processor, keeping
// them current would take more time than the traffic that they count.
func (c *updateCost) lag() time.Duration {
	const emulated, share, longest = 300 * time.Microsecond, 200, 250 * time.Millisecond
	sorted := *c
	slices.Sort(sorted[:])
	if median := sorted[len(sorted)/2]; median > emulated {
		return min(median*share, longest)
	}
	return 0
}

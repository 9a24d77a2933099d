package fabric

import "time"

// counterLag is how long a counter's change goes unannounced, unless SlowCounters
// has asked for longer.
const counterLag = 6 * time.Millisecond

// SlowCounters lets counters change for up to lag before Changes tells of it. All
// other changes are still told at once. It needs no lock.
func (f *Fabric) SlowCounters(lag time.Duration) { f.slowLag.Store(int64(lag)) }

func (f *Fabric) noteCounters() {
	if !f.Changes.Active() || f.counterLag.Running() {
		return
	}
	for i, c := range f.cards {
		if f.announced[i] != c.Counters {
			f.counterLag.Reset(max(counterLag, time.Duration(f.slowLag.Load())))
		}
	}
}

func (f *Fabric) publishCounters() {
	for i, c := range f.cards {
		if f.announced[i] != c.Counters {
			f.announced[i] = c.Counters
			f.Changes.Publish(c)
		}
	}
}

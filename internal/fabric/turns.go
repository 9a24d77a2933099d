package fabric

import (
	"iter"
	"time"
)

// turnLength is how many objects a long job deals with under one hold of the lock: about
// a millisecond's worth.
const turnLength = 256

// InTurns yields items, and lets go of the lock after every few hundred, so that a long
// job stops neither traffic nor verbs. Anything that the lock guards may change between
// two items. On a virtual clock nobody is kept waiting, and it keeps the lock.
func InTurns[T any](f *Fabric, items iter.Seq[T]) iter.Seq[T] {
	// A Go mutex goes straight back to a goroutine that does not sleep.
	const rest = 100 * time.Microsecond
	return func(yield func(T) bool) {
		n := 0
		for item := range items {
			if !yield(item) {
				return
			}
			n++
			if n%turnLength == 0 && !f.virtual {
				f.Unlock()
				time.Sleep(rest)
				f.Lock()
			}
		}
	}
}

// Aside runs work on so many items, which needs nothing that the lock guards. If they
// are more than a turn's worth, it lets go of the lock meanwhile.
func (f *Fabric) Aside(items int, work func()) {
	if items > turnLength && !f.virtual {
		f.Unlock()
		defer f.Lock()
	}
	work()
}

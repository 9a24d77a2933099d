package rxe

import "context"

// signal wakes all who wait for something under the fabric's lock to change.
type signal struct{ c chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

// await calls try under the lock, at first and after each signal, until it is done.
func (f *Fabric) await(ctx context.Context, s *signal, try func() (done bool)) error {
	for {
		f.host.Lock()
		if try() {
			f.host.Unlock()
			return nil
		}
		changed := s.wait()
		f.host.Unlock()
		if err := f.host.Await(ctx, changed); err != nil {
			return err
		}
	}
}

// mailboxSize is how many events or notices wait for a slow reader.
const mailboxSize = 1024

// mailbox is a queue that the card fills without ever waiting. When it is full,
// the oldest item is dropped and counted.
type mailbox[T any] struct {
	items   []T
	missed  int
	err     error // what readers get once it is empty
	changed signal
}

func (m *mailbox[T]) put(item T) {
	if len(m.items) == mailboxSize {
		m.items = m.items[1:]
		m.missed++
	}
	m.items = append(m.items, item)
	m.changed.fire()
}

func (m *mailbox[T]) end(err error) {
	m.err = err
	m.changed.fire()
}

// take returns the oldest item, and how many were dropped just before it.
func (m *mailbox[T]) take(ctx context.Context, f *Fabric) (item T, missed int, err error) {
	interrupted := f.await(ctx, &m.changed, func() bool {
		if len(m.items) == 0 {
			err = m.err
			return err != nil
		}
		item, missed, m.items, m.missed = m.items[0], m.missed, m.items[1:], 0
		return true
	})
	if interrupted != nil {
		err = interrupted
	}
	return item, missed, err
}

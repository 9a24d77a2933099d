package dma

import "github.com/rxed/rxed/internal/nic/mem"

// Queues and their doorbell records have no key: the driver gave the card their
// addresses when it created them.

// ReadRing fills into now, from an offset in a ring of size bytes and on round its
// end. On failure it returns the address that it could not read.
func (e *Engine) ReadRing(space mem.Space, ring uint64, size, offset int, into []byte) (failedAt uint64, err error) {
	n := min(len(into), size-offset)
	e.spans = [2]mem.Span{{Addr: ring + uint64(offset), Data: into[:n]}, {Addr: ring, Data: into[n:]}}
	if i, err := space.Read(e.spans[:]); err != nil {
		return e.spans[i].Addr, err
	}
	return 0, nil
}

// ReadRecord has the next Fill read a doorbell record.
func (e *Engine) ReadRecord(space mem.Space, addr uint64, into []byte) {
	e.reads.Add(space, addr, into)
}

// WriteRecord stores part of a doorbell record now.
func (e *Engine) WriteRecord(space mem.Space, addr uint64, data []byte) error {
	e.spans[0] = mem.Span{Addr: addr, Data: data}
	_, err := space.Write(e.spans[:1])
	return err
}

// WriteRing has the next Commit store entries, which must last until then. If the
// driver polls them, all that was queued before them becomes visible first.
func (e *Engine) WriteRing(by *Origin, space mem.Space, addr uint64, entries []byte, polled bool) {
	e.writers = append(e.writers, writer{Access{By: by, Role: Ring, Addr: addr}, e.writes.Len()})
	if polled {
		e.writes.AddLast(space, addr, entries)
	} else {
		e.writes.Add(space, addr, entries)
	}
}

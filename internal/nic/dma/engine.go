package dma

import (
	"errors"
	"sort"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
)

// Engine queues reads until Fill, and writes until Commit. The zero value is ready.
type Engine struct {
	// Transfers tells of each access under a key, as it is queued.
	Transfers diag.Feed[Transfer]
	// OnLostWrite is told of a write to memory that has been unmapped. A card
	// keeps the pages that it has pinned, so the request has succeeded by then.
	OnLostWrite func(by *Origin, why *diag.Failure)

	reads, writes mem.Batch
	urgent        mem.Batch // reads that cannot wait for Fill
	writers       []writer
	commits       uint64

	// Scratch space.
	extents           []mkey.Extent
	spans             [2]mem.Span
	memory, converted []byte
}

// writer is the access that queued the writes from an index on.
type writer struct {
	Access
	from int
}

// Check reports whether a may touch n bytes, and touches none. It does not walk a
// key's list, which for a long message would take too long: Read and Write do.
func (e *Engine) Check(a *Access, n int) *diag.Failure {
	request := a.request(n)
	key, failure := a.By.Keys.Admit(&request, a.user())
	if failure != nil || !key.Kind.IsContiguous() {
		return failure
	}
	e.extents, failure = a.By.Keys.Translate(e.extents[:0], key, &request, a.user())
	return failure
}

// translate leaves in e.extents the memory of a request that key has admitted.
func (e *Engine) translate(a *Access, key *mkey.Key, r *mkey.Request, isWrite bool) (failure *diag.Failure) {
	e.extents, failure = a.By.Keys.Translate(e.extents[:0], key, r, a.user())
	if failure == nil && e.Transfers.Active() {
		e.publish(a, isWrite)
	}
	return failure
}

func (e *Engine) publish(a *Access, isWrite bool) {
	piece := *a
	for _, extent := range e.extents {
		e.Transfers.Publish(Transfer{piece, extent, isWrite})
		piece.Addr += extent.Len
	}
}

// Read checks a's key now, and has the next Fill fill into. It queues all of the
// access or none of it.
func (e *Engine) Read(a *Access, into []byte) *diag.Failure { return e.read(&e.reads, a, into) }

// ReadNow is Read for bytes that the card needs before it can go on. It does not
// see the writes that are queued.
func (e *Engine) ReadNow(a *Access, into []byte) *diag.Failure {
	if failure := e.read(&e.urgent, a, into); failure != nil {
		return failure
	}
	return e.fillUrgent()
}

func (e *Engine) fillUrgent() *diag.Failure {
	if _, err := e.urgent.Read(); err != nil {
		return FailureOf(err)
	}
	return nil
}

func (e *Engine) read(batch *mem.Batch, a *Access, into []byte) *diag.Failure {
	request := a.request(len(into))
	key, failure := a.By.Keys.Admit(&request, a.user())
	switch {
	case failure != nil:
		return failure
	case key.HasSignatures():
		return e.readSigned(a, key, into)
	case key.IsPlain() && !e.Transfers.Active(): // a short cut for the commonest access
		place := key.Place(&request)
		batch.Add(place.Space, place.Addr, into)
		return nil
	}
	return e.queueReads(batch, a, key, &request, into)
}

func (e *Engine) queueReads(batch *mem.Batch, a *Access, key *mkey.Key, r *mkey.Request, into []byte) *diag.Failure {
	if failure := e.translate(a, key, r, false); failure != nil {
		return failure
	}
	for _, extent := range e.extents {
		batch.Add(extent.Space, extent.Addr, into[:extent.Len])
		into = into[extent.Len:]
	}
	return nil
}

// Reads returns how many reads are queued. One access can take several.
func (e *Engine) Reads() int { return e.reads.Len() }

// DropReads forgets all but the first n.
func (e *Engine) DropReads(n int) { e.reads.Truncate(min(n, e.reads.Len())) }

// Fill makes the queued reads. It stops at the first that fails, and drops the rest.
func (e *Engine) Fill() (made int, err error) { return e.reads.Read() }

// Write checks a's key now, and has the next Commit store data, which must last
// until then. It queues all of the access or none of it.
//
// Programs poll the end of a message to learn that all of it is there. So if data
// ends a message, its last word becomes visible after everything before it.
func (e *Engine) Write(a *Access, data []byte, endsMessage bool) *diag.Failure {
	request := a.request(len(data))
	key, failure := a.By.Keys.Admit(&request, a.user())
	switch {
	case failure != nil:
		return failure
	case key.HasSignatures():
		return e.writeSigned(a, key, data, endsMessage)
	}
	return e.queueWrites(a, key, &request, data, endsMessage)
}

func (e *Engine) queueWrites(a *Access, key *mkey.Key, r *mkey.Request, data []byte, endsMessage bool) *diag.Failure {
	if failure := e.translate(a, key, r, true); failure != nil {
		return failure
	}
	e.noteWriter(a)
	for _, extent := range e.extents {
		part := data[:extent.Len]
		data = data[extent.Len:]
		if endsMessage && len(data) == 0 {
			e.writeEnd(extent, part)
		} else {
			e.writes.Add(extent.Space, extent.Addr, part)
		}
	}
	return nil
}

// noteWriter records who queues the next writes, unless a report would name the last one alike.
func (e *Engine) noteWriter(a *Access) {
	if n := len(e.writers); n > 0 {
		if last := &e.writers[n-1]; last.By == a.By && last.Role == a.Role && last.Key == a.Key && last.WQE == a.WQE {
			return
		}
	}
	e.writers = append(e.writers, writer{*a, e.writes.Len()})
}

func (e *Engine) writeEnd(to mkey.Extent, data []byte) {
	const word = 8
	lastWord := max((to.Addr+to.Len-1)/word*word, to.Addr)
	head := lastWord - to.Addr
	if head > 0 {
		e.writes.Add(to.Space, to.Addr, data[:head])
	}
	e.writes.AddLast(to.Space, lastWord, data[head:])
}

// Delegate reports whether the driver of a queue in space can store n bytes for
// a, in the card's place. A driver checks no key and translates no address.
func (e *Engine) Delegate(a *Access, n int, space mem.Space) bool {
	e.extents = e.extents[:0]
	untranslated := mkey.Extent{Space: space, Addr: a.Addr, Len: uint64(n)}
	if e.Check(a, n) != nil || len(e.extents) != 1 || e.extents[0] != untranslated {
		return false
	}
	if e.Transfers.Active() {
		e.publish(a, true)
	}
	return true
}

// Keep returns a copy of data that lasts until the next Commit.
func (e *Engine) Keep(data []byte) []byte { return e.writes.Keep(data) }

// Dirty reports whether any write is queued.
func (e *Engine) Dirty() bool { return e.writes.Len() > 0 }

// Commits returns how often Commit has run.
func (e *Engine) Commits() uint64 { return e.commits }

// Commit makes the queued writes, in order.
func (e *Engine) Commit() {
	e.commits++
	e.writes.Write(e.reportLost)
	clear(e.writers)
	e.writers = e.writers[:0]
}

func (e *Engine) reportLost(index int, lost mem.Span, err error) {
	if errors.Is(err, mem.ErrGone) {
		return
	}
	w := &e.writers[sort.Search(len(e.writers), func(i int) bool { return e.writers[i].from > index })-1]
	const where = "the %d bytes at %#x"
	var why *diag.Failure
	n := len(lost.Data)
	switch w.Role {
	case Ring:
		why = ErrUnmappedRegion.Because(where+", in a CQ, are %v", n, lost.Addr, err)
	case Scatter:
		why = ErrUnmappedRegion.Because(where+", under lkey %#x of WQE %d, are %v", n, lost.Addr, w.Key, w.WQE, err)
	default:
		why = ErrUnmappedRegion.Because(where+", under rkey %#x, are %v", n, lost.Addr, w.Key, err)
	}
	e.OnLostWrite(w.By, why)
}

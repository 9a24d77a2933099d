package mkey

import (
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// MaxIndirection is how many indirect keys an access can pass through, one within another.
const MaxIndirection = 4

// The ways in which a translation fails.
var (
	errNoEntry = &diag.Reason{
		Name: "key_list_too_short",
		Fix:  "give the key a length that its list covers",
	}
	errNesting = &diag.Reason{Name: "key_nesting"}
	// ErrUnreachable is the reason when a key leads to an address at which there is no memory.
	ErrUnreachable = &diag.Reason{
		Name: "address_unreachable",
		Fix:  "give the card DMA addresses, and keep them mapped until the request has completed",
	}
)

// An Extent is a run of bytes in an address space.
type Extent struct {
	Space     mem.Space
	Addr, Len uint64
}

// IsPlain reports whether k is pinned memory at an offset, as nearly all keys are. Place
// then translates for it.
func (k *Key) IsPlain() bool { return k.Kind < Physical && k.Access&qp.OnDemand == 0 }

// Place returns where the bytes lie of a request that m covers.
func (m *Mapping) Place(r *Request) Extent { return Extent{m.Space, m.Addr + (r.Addr - m.IOVA), r.Len} }

// Translate appends where the bytes lie of a request that k has admitted. If k has block
// signatures, r counts the bytes in memory. Each extent has at least one byte and takes
// at most MaxIndirection searches, so the cost grows only with r.Len.
func (t *Table) Translate(extents []Extent, k *Key, r *Request, by User) ([]Extent, *diag.Failure) {
	if k.IsPlain() {
		return append(extents, k.Place(r)), nil
	}
	w := walk{table: t, by: by, extents: extents}
	failure := w.through(k, r, 0)
	return w.extents, failure
}

// A walk follows one access down to memory.
type walk struct {
	table   *Table
	by      User
	extents []Extent
}

// through translates r by k, which lies within depth indirect keys.
func (w *walk) through(k *Key, r *Request, depth int) *diag.Failure {
	switch k.Kind {
	case Physical:
		return w.addPhysical(k, r, r.Addr, r.Len)
	case Pages:
		return w.throughPages(k, r)
	case List, FixedList:
		return w.throughList(k, r, depth)
	}
	place := k.Place(r)
	if k.Access&qp.OnDemand != 0 {
		if err := place.Space.Check(place.Addr, r.Len, r.writes()); err != nil {
			return ErrFault.Because("%s %#x is for on-demand memory, and the %d bytes at %#x are %v",
				r.keyName(), r.Key, r.Len, place.Addr, err)
		}
	}
	w.add(place)
	return nil
}

// add appends an extent, or lengthens the last if the two are neighbours.
func (w *walk) add(next Extent) {
	if n := len(w.extents); n > 0 {
		if last := &w.extents[n-1]; last.Space == next.Space && last.Addr+last.Len == next.Addr {
			last.Len += next.Len
			return
		}
	}
	w.extents = append(w.extents, next)
}

// addPhysical adds addresses that no registration has vouched for.
func (w *walk) addPhysical(k *Key, r *Request, addr, n uint64) *diag.Failure {
	if err := k.Space.Check(addr, n, r.writes()); err != nil {
		return ErrUnreachable.Because("%s %#x leads to the %d bytes at physical address %#x, which are %v",
			r.keyName(), r.Key, n, addr, err)
	}
	w.add(Extent{k.Space, addr, n})
	return nil
}

// throughPages translates by a list of pages. The key starts as far into the first as
// its own address is into a page.
func (w *walk) throughPages(k *Key, r *Request) *diag.Failure {
	pages, size := k.defined.pages, k.defined.entrySize()
	offset := k.IOVA%size + (r.Addr - k.IOVA)
	for left := r.Len; left > 0; {
		index, within := offset/size, offset%size
		if index >= uint64(len(pages)) || pages[index] == 0 {
			return errNoEntry.Because("the %d bytes at %#x need page %d of %s %#x, and its list has no such page",
				r.Len, r.Addr, index, r.keyName(), r.Key)
		}
		n := min(left, size-within)
		if failure := w.addPhysical(k, r, pages[index]+within, n); failure != nil {
			return failure
		}
		offset, left = offset+n, left-n
	}
	return nil
}

// throughList translates by a list of ranges of other keys. Those are checked only now,
// and only as far as they are used: UCX's entries reach far outside their regions.
func (w *walk) throughList(k *Key, r *Request, depth int) *diag.Failure {
	if depth == MaxIndirection {
		return errNesting.Because("lkey %#x is indirect too, and keys nest only %d deep", r.Key, MaxIndirection)
	}
	for done := uint64(0); done < r.Len; {
		offset := r.Addr - k.IOVA + done
		index, inner, found := k.pieceAt(offset)
		if !found {
			return errNoEntry.Because("%s %#x has a length of %d, but no entry of its list covers byte %d",
				r.keyName(), r.Key, k.Len, offset)
		}
		inner.Len = min(inner.Len, r.Len-done)
		if r.writes() {
			inner.Needs = qp.LocalWrite // only the outer key needs a remote right
		}
		if failure := w.enter(&inner, depth+1); failure != nil {
			return failure.Reason.Because("in entry %d of %v %#x, %v", index, k.Kind, r.Key, failure)
		}
		done += inner.Len
	}
	return nil
}

func (w *walk) enter(r *Request, depth int) *diag.Failure {
	k, failure := w.table.Admit(r, w.by)
	switch {
	case failure != nil:
		return failure
	case k.HasSignatures():
		return errNesting.Because("lkey %#x has block signatures, so it cannot lie within another key", r.Key)
	}
	return w.through(k, r, depth)
}

// pieceAt returns the entry that holds an indirect key's byte at offset, and the range of
// the inner key from that byte to the entry's end.
func (k *Key) pieceAt(offset uint64) (index int, piece Request, found bool) {
	d := k.defined
	if k.Kind == FixedList {
		size := d.entrySize()
		if offset/size >= uint64(len(d.list.Entries)) {
			return 0, piece, false
		}
		index = int(offset / size)
		entry := &d.list.Entries[index]
		return index, Request{Key: entry.Key, Addr: entry.Addr + offset%size, Len: size - offset%size}, true
	}

	roundLen := d.roundLen()
	if roundLen == 0 || offset/roundLen >= rounds(&d.list) {
		return 0, piece, false
	}
	round, within := offset/roundLen, offset%roundLen
	index, _ = slices.BinarySearch(d.ends, within+1)
	entry, left := &d.list.Entries[index], d.ends[index]-within
	addr := entry.Addr + round*uint64(entry.Stride) + uint64(entry.Len) - left
	return index, Request{Key: entry.Key, Addr: addr, Len: left}, true
}

// rounds returns how many times a list is gone through.
func rounds(l *mlx5.KLMList) uint64 {
	if l.Interleaved {
		return uint64(l.Rounds)
	}
	return 1
}

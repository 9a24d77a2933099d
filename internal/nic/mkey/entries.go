package mkey

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/mlx5"
)

// translations is a key's translation table. It takes memory only as it is filled.
type translations struct {
	room  uint64 // in bytes, as the entries lie in a command or a WQE
	pages []uint64
	list  mlx5.KLMList
	ends  []uint64 // for each entry of a List, the bytes of one round up to its end
}

// entryBytes returns the size of one entry in a table for a kind of key.
func entryBytes(kind Kind) uint64 {
	if kind == Pages {
		return mlx5.MTTSize
	}
	return mlx5.SegmentSize
}

// reserve sets the table's room. Drivers pad their lists to whole blocks, so it is rounded up.
func (t *translations) reserve(kind Kind, room uint64) *diag.Failure {
	limit := uint64(MaxListEntries)
	switch {
	case kind.IsContiguous():
		return nil
	case kind == Pages:
		limit = MaxPages
	}
	if entries := room / entryBytes(kind); entries > limit {
		return ErrContext.Because("translations_octword_size asks for %d entries, and the limit is %d", entries, limit)
	}
	t.room = (room + mlx5.BlockSize - 1) / mlx5.BlockSize * mlx5.BlockSize
	return nil
}

func (t *translations) capacity(kind Kind) uint64 { return t.room / entryBytes(kind) }

// store puts entries into the table, offset bytes from its start. If isWhole is set, none
// is left after them. On failure it changes nothing.
func (t *translations) store(kind Kind, offset uint64, entries []byte, isWhole bool) *diag.Failure {
	first, n := offset/entryBytes(kind), uint64(len(entries))/entryBytes(kind)
	switch {
	case n == 0:
		return nil
	case kind.IsContiguous():
		return ErrContext.Because("there is a list of %d bytes, but a %v has no translation table", len(entries), kind)
	case first+n > t.capacity(kind):
		return ErrContext.Because("the list has %d entries with its padding, from entry %d on, "+
			"but the key was created with room for %d", n, first, t.capacity(kind))
	case kind == Pages:
		t.pages = overwrite(t.pages, first, mlx5.DecodeMTTs(nil, entries), isWhole)
		return nil
	case kind == FixedList:
		t.list.Entries = overwrite(t.list.Entries, first, decodeKSMs(entries), isWhole)
		return nil
	}
	return t.storeKLMs(first, entries, isWhole)
}

func (t *translations) storeKLMs(first uint64, entries []byte, isWhole bool) *diag.Failure {
	var list mlx5.KLMList
	if err := list.Decode(entries); err != nil {
		return ErrContext.Because("in the list, %v", err)
	}
	if list.Interleaved || t.list.Interleaved {
		if first != 0 {
			return ErrContext.Because(
				"the list starts at entry %d, but an interleaved layout changes only whole", first)
		}
		isWhole = true
	}
	list.Entries = overwrite(t.list.Entries, first, list.Entries, isWhole)
	t.list, t.ends = list, t.ends[:min(first, uint64(len(t.ends)))]
	for _, entry := range list.Entries[len(t.ends):] {
		t.ends = append(t.ends, t.roundLen()+uint64(entry.Len))
	}
	return nil
}

// roundLen returns how many bytes one pass through a List covers.
func (t *translations) roundLen() uint64 {
	if len(t.ends) == 0 {
		return 0
	}
	return t.ends[len(t.ends)-1]
}

// decodeKSMs reads entries that are laid out as KLMs are, but whose counts mean nothing.
func decodeKSMs(b []byte) (entries []mlx5.KLM) {
	for ; len(b) >= mlx5.SegmentSize; b = b[mlx5.SegmentSize:] {
		entries = append(entries, mlx5.KLM{Key: ifc.KLM.MKey.Get32(b), Addr: ifc.KLM.Address.Get(b)})
	}
	return entries
}

// overwrite copies entries into a table from index first on, and grows it as needed.
func overwrite[T any](table []T, first uint64, entries []T, cutRest bool) []T {
	end := int(first) + len(entries)
	if end > len(table) {
		table = append(table, make([]T, end-len(table))...)
	}
	copy(table[first:], entries)
	if cutRest {
		return table[:end]
	}
	return table
}

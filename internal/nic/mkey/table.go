// Package mkey is a card's memory keys, and the checks that every access passes.
//
// A program registers a region of its memory, and gets a 32-bit key for it. Work
// requests name memory by key and address: an lkey for the program's own buffers, an
// rkey for a peer's. The card looks the key up in its table, and checks the protection
// domain, the rights and the range. Then it translates the address: by an offset,
// through a list of pages, or through a list of ranges of other keys. A window is a
// further key for part of a region.
//
// A key need not be fixed. A user-mode memory registration (UMR) is a work request
// that fills a key, changes it or frees it, with no system call.
//
// Start with Table.Resolve, and then Table.Change.
package mkey

import (
	"math"
	"syscall"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// A key is the index of a slot and, in its low byte, a tag that changes each
// time the slot is used again.
const (
	tagBits = 8

	// NullKey is an lkey of every protection domain, for mem.Null.
	NullKey = 7 << tagBits

	// Keys start high, so that a small integer in a key's place is never valid.
	firstIndex = 0x1000
	// MaxKeys is how many regions and windows can exist at once.
	MaxKeys = 1<<24 - firstIndex
	// A slot rests until so many others are free. Until then it can tell a
	// latecomer what became of its key.
	restingSlots = 4096
)

var errTooManyKeys = &diag.Reason{Name: "too_many_keys", Errno: syscall.ENOMEM}

// PD is the number of a protection domain.
type PD uint32

// Kind says what a key names.
type Kind uint8

// The kinds of key.
const (
	Region Kind = iota // one range of an address space
	WindowType1
	WindowType2
	Physical  // all of an address space, with no translation
	Pages     // a list of pages: a memory translation table (MTT)
	List      // a list of ranges of other keys: KLMs, for key, length and memory address
	FixedList // the same, with ranges of one size: KSMs
)

var kindNames = [...]string{
	Region: "memory region", WindowType1: "memory window", WindowType2: "memory window",
	Physical: "physical key", Pages: "MTT key", List: "KLM key", FixedList: "KSM key",
}

func (k Kind) String() string { return kindNames[k] }

// IsWindow reports whether k is a window of either type.
func (k Kind) IsWindow() bool { return k == WindowType1 || k == WindowType2 }

// IsIndirect reports whether k leads to other keys.
func (k Kind) IsIndirect() bool { return k == List || k == FixedList }

// IsContiguous reports whether any access through k is one extent.
func (k Kind) IsContiguous() bool { return k < Pages }

// Mapping is what a key gives access to.
type Mapping struct {
	PD     PD
	Space  mem.Space
	Addr   uint64 // of the first byte in Space
	IOVA   uint64 // of the first byte in work requests
	Len    uint64
	Access qp.Access
}

// Key is one entry of the table.
type Key struct {
	Mapping
	Kind  Kind
	Value uint32
	PID   int

	// Windows counts the windows that are bound to a region.
	Windows int

	// A window is bound while it has a region.
	region *Key
	qpn    roce.QPN // the one QP that may use it, or 0
	// oldTags has a bit for each tag that the key has had and lost to a UMR.
	oldTags [1 << tagBits / 64]uint64

	// defined is set if a driver gave the key's whole context, as Define takes it.
	defined *definedKey

	ended   string // how it stopped being valid, if it has
	endedAt time.Duration
}

// Table is the keys of one device.
type Table struct {
	clock *timer.Queue
	slots []*Key
	free  []uint32 // indices into slots, oldest first
	null  Key

	psvs      map[uint32]*psv
	latestPSV uint32
}

// NewTable returns a table that holds only NullKey.
func NewTable(clock *timer.Queue) *Table {
	return &Table{clock: clock, psvs: map[uint32]*psv{}, null: Key{
		Value:   NullKey,
		Mapping: Mapping{Space: mem.Null{}, Len: math.MaxUint64, Access: qp.LocalWrite},
	}}
}

// Add makes a region or a window for process pid. A window's mapping names only its PD.
func (t *Table) Add(kind Kind, m Mapping, pid int) (*Key, error) {
	k := &Key{Mapping: m, Kind: kind, PID: pid}
	if err := t.insert(k); err != nil {
		return nil, err
	}
	if kind.IsWindow() {
		t.end(k, "allocated, and has never been bound")
	}
	return k, nil
}

// insert gives k a slot, and so its value.
func (t *Table) insert(k *Key) error {
	switch {
	case len(t.free) > restingSlots || len(t.free) > 0 && len(t.slots) == MaxKeys:
		slot := t.free[0]
		t.free = t.free[1:]
		old := t.slots[slot].Value
		k.Value, t.slots[slot] = withTag(old, uint8(old)+1), k
	case len(t.slots) == MaxKeys:
		return errTooManyKeys.Because("the device has %d memory regions and windows, its limit", MaxKeys)
	default:
		k.Value = uint32(firstIndex+len(t.slots)) << tagBits
		t.slots = append(t.slots, k)
	}
	return nil
}

// Remove frees a key; how says what happened to it, such as "deregistered".
func (t *Table) Remove(k *Key, how string) {
	t.end(k, how)
	k.Kind, k.Space, k.defined = Region, nil, nil // so that no UMR can revive it
	t.free = append(t.free, k.Value>>tagBits-firstIndex)
}

func (t *Table) end(k *Key, how string) {
	if k.region != nil {
		k.region.Windows--
		k.region, k.Space = nil, nil
	}
	k.ended, k.endedAt = how, t.clock.Now()
}

// slot returns the latest key that had value's index, whatever its tag.
func (t *Table) slot(value uint32) *Key {
	if i := value>>tagBits - firstIndex; i < uint32(len(t.slots)) {
		return t.slots[i]
	}
	return nil
}

// retag gives k the low byte that a UMR has chosen.
func (k *Key) retag(tag uint8) {
	old := uint8(k.Value)
	k.oldTags[old/64] |= 1 << (old % 64)
	k.Value = withTag(k.Value, tag)
}

func (k *Key) hadTag(tag uint8) bool { return k.oldTags[tag/64]>>(tag%64)&1 != 0 }

// IsFree reports whether k is invalid, until a UMR fills it.
func (k *Key) IsFree() bool { return k.ended != "" }

// Index returns the part of a key's value that names its slot.
func Index(value uint32) uint32 { return value >> tagBits }

func withTag(value uint32, tag uint8) uint32 { return value>>tagBits<<tagBits | uint32(tag) }

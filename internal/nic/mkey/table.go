// Package mkey is a card's memory keys, and the checks that every access passes.
//
// A program registers a region of its memory, and gets a 32-bit key for it. Work
// requests name memory by key and address: an lkey for the program's own buffers, an
// rkey for a peer's. The card looks the key up in its table, and checks the protection
// domain, the rights and the range. A window is a further key for part of a region.
//
// Start with Table.Resolve.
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
	Region Kind = iota
	WindowType1
	WindowType2
)

// Mapping is what a key gives access to.
type Mapping struct {
	PD     PD
	Space  mem.Space
	Addr   uint64 // of the first byte in Space
	IOVA   uint64 // of the first byte in work requests
	Len    uint64
	Access qp.Access
}

// Key is a region or a window.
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

	ended   string // how it stopped being valid, if it has
	endedAt time.Duration
}

// Table is the keys of one device.
type Table struct {
	clock *timer.Queue
	slots []*Key
	free  []uint32 // indices into slots, oldest first
	null  Key
}

// NewTable returns a table that holds only NullKey.
func NewTable(clock *timer.Queue) *Table {
	return &Table{clock: clock, null: Key{
		Value:   NullKey,
		Mapping: Mapping{Space: mem.Null{}, Len: math.MaxUint64, Access: qp.LocalWrite},
	}}
}

// Add makes a key for process pid. A window's mapping names only its PD.
func (t *Table) Add(kind Kind, m Mapping, pid int) (*Key, error) {
	k := &Key{Mapping: m, Kind: kind, PID: pid}
	switch {
	case len(t.free) > restingSlots || len(t.free) > 0 && len(t.slots) == MaxKeys:
		slot := t.free[0]
		t.free = t.free[1:]
		old := t.slots[slot].Value
		k.Value, t.slots[slot] = withTag(old, uint8(old)+1), k
	case len(t.slots) == MaxKeys:
		return nil, errTooManyKeys.Because("the device has %d memory regions and windows, its limit", MaxKeys)
	default:
		k.Value = uint32(firstIndex+len(t.slots)) << tagBits
		t.slots = append(t.slots, k)
	}
	if kind != Region {
		t.end(k, "allocated, and has never been bound")
	}
	return k, nil
}

// Remove frees a key; how says what happened to it, such as "deregistered".
func (t *Table) Remove(k *Key, how string) {
	t.end(k, how)
	k.Kind, k.Space = Region, nil // so that it can never be bound again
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

func withTag(value uint32, tag uint8) uint32 { return value>>tagBits<<tagBits | uint32(tag) }

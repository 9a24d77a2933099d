package mkey

import (
	"math"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// The limits of one key's translation table.
const (
	LogMaxListEntries = 16
	MaxListEntries    = 1 << LogMaxListEntries
	MaxPages          = 1 << 23

	minLogPageSize = 12
	maxLogPageSize = 31
)

// ErrContext is the reason when a command or a UMR describes a key that cannot be.
var ErrContext = &diag.Reason{Name: "bad_key_context", Errno: syscall.EINVAL}

// A Definition is a key as CREATE_MKEY describes it. Verbs settles most of this for a
// region or a window; here the driver chooses everything, even the tag.
type Definition struct {
	Kind Kind // not a window
	mlx5.KeyContext

	Space mem.Space // behind any kind that is not indirect
	Addr  uint64    // of a Region's first byte in Space

	AllowsUMR bool
	HasBSF    bool   // it has room for the format of block signatures
	Room      uint64 // for its translation table, in bytes
	Entries   []byte // the start of that table

	// OnNewPD, if set, may refuse a UMR that moves the key to another protection domain.
	OnNewPD func(PD) *diag.Failure
}

// definedKey is what a key has beyond a region's fields, if it came from a Definition.
type definedKey struct {
	context           mlx5.KeyContext
	allowsUMR, hasBSF bool
	onNewPD           func(PD) *diag.Failure
	translations
	signing
}

// Define makes a key for process pid.
func (t *Table) Define(d *Definition, pid int) (*Key, error) {
	k := &Key{Kind: d.Kind, PID: pid, Mapping: Mapping{Space: d.Space, Addr: d.Addr}}
	k.defined = &definedKey{allowsUMR: d.AllowsUMR, hasBSF: d.HasBSF, onNewPD: d.OnNewPD}
	if failure := k.defined.reserve(d.Kind, d.Room); failure != nil {
		return nil, failure
	}
	if failure := k.checkContext(&d.KeyContext); failure != nil {
		return nil, failure
	}
	if failure := k.defined.store(d.Kind, 0, d.Entries, true); failure != nil {
		return nil, failure
	}
	if err := t.insert(k); err != nil {
		return nil, err
	}
	k.Value = withTag(k.Value, d.Tag)
	t.adopt(k, &d.KeyContext, "created free, and no UMR has filled it")
	return k, nil
}

// checkContext finds out whether k can have a context. That of a free key may be incomplete.
func (k *Key) checkContext(c *mlx5.KeyContext) *diag.Failure {
	switch {
	case c.Length64 && k.Kind != Physical:
		return ErrContext.Because("length64 is set, which only a physical key allows")
	case c.Signatures && !k.Kind.IsIndirect():
		return ErrContext.Because("bsf_en is set, but only an indirect key can have block signatures")
	case c.Signatures && !k.defined.hasBSF:
		return ErrContext.Because("bsf_en is set, but the key was created with no room for block signatures")
	case c.Free || c.Length64:
		return nil
	case c.Len > 0 && c.Start+c.Len-1 < c.Start:
		return ErrContext.Because("len is %d, which from start_addr %#x runs past the last address", c.Len, c.Start)
	case k.Kind != Pages && k.Kind != FixedList:
		return nil
	case c.LogPageSize < minLogPageSize || c.LogPageSize > maxLogPageSize:
		return ErrContext.Because(
			"log_page_size is %d, and must be from %d to %d", c.LogPageSize, minLogPageSize, maxLogPageSize)
	}
	entries, size := k.defined.capacity(k.Kind), uint64(1)<<c.LogPageSize
	most := entries * size
	if k.Kind == Pages {
		most -= min(c.Start%size, most)
	}
	if c.Len > most {
		return ErrContext.Because(
			"len is %d, but the key has room for %d entries of %d bytes, which cover %d", c.Len, entries, size, most)
	}
	return nil
}

// adopt gives k a context that has been checked. If that makes it free, how says why.
func (t *Table) adopt(k *Key, c *mlx5.KeyContext, how string) {
	k.defined.context = *c
	k.retag(c.Tag)
	k.qpn = tiedQP(c.QPN)
	k.PD, k.IOVA, k.Len, k.Access = PD(c.PD), c.Start, c.Len, qp.AccessOf(c.Access)
	if c.Length64 {
		k.IOVA, k.Len = 0, math.MaxUint64
	}
	switch {
	case !c.Free:
		k.ended = ""
	case !k.IsFree():
		t.end(k, how)
	}
}

// Definition returns what a key from Define has become, without its entries. For any
// other key it returns false.
func (k *Key) Definition() (Definition, bool) {
	d := k.defined
	if d == nil {
		return Definition{}, false
	}
	return Definition{Kind: k.Kind, KeyContext: d.context, AllowsUMR: d.allowsUMR, HasBSF: d.hasBSF, Room: d.room}, true
}

// Defined returns all the keys from Define, by index.
func (t *Table) Defined() (keys []*Key) {
	for _, k := range t.slots {
		if k.defined != nil {
			keys = append(keys, k)
		}
	}
	return keys
}

// entrySize returns how many bytes a page, or an entry of a FixedList, covers.
func (d *definedKey) entrySize() uint64 { return 1 << d.context.LogPageSize }

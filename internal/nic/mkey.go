package nic

import (
	"fmt"
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
)

// maxTranslations is how many bytes of translation tables one owner's keys can reserve.
const maxTranslations = 512 << 20

// MKeyContext describes a memory key.
type MKeyContext struct {
	Kind mkey.Kind
	PD   *PD
	// Mapping is the memory of a region; the card fills in its PD. A window has none yet.
	Mapping mkey.Mapping
}

// An MKey is a memory key: a region, a window onto one, or a key that a command has defined.
type MKey struct {
	Resource
	key *mkey.Key
	pd  *PD // of one from DefineMKey
}

// ownedKeys finds an owner's keys and PSVs for its commands, which name them by number.
type ownedKeys struct {
	defined      map[uint32]*MKey // by index
	psvs         map[uint32]*PSV
	translations uint64 // the bytes that the keys have reserved
}

func (k *ownedKeys) prepare() {
	if k.defined == nil {
		k.defined, k.psvs = map[uint32]*MKey{}, map[uint32]*PSV{}
	}
}

// CreateMKey returns a new region or window.
func (c *Card) CreateMKey(o *Owner, context MKeyContext) (*MKey, error) {
	if err := c.checkCreate(o, context.PD); err != nil {
		return nil, err
	}
	context.Mapping.PD = context.PD.Number
	key, err := c.Keys.Add(context.Kind, context.Mapping, o.PID)
	if err != nil {
		return nil, err
	}
	k := &MKey{key: key}
	k.checkIdle, k.release = k.checkNoWindows, func() { c.Keys.Remove(key, k.howItEnds()) }
	k.init(k, o, context.PD)
	return k, nil
}

// DefineMKey returns a new key of any other kind. It fills in d's PD.
func (c *Card) DefineMKey(o *Owner, pd *PD, d mkey.Definition) (*MKey, error) {
	if err := c.checkCreate(o, pd); err != nil {
		return nil, err
	}
	k := &MKey{pd: pd}
	d.PD, d.OnNewPD = uint32(pd.Number), func(to mkey.PD) *diag.Failure { return k.moveTo(c, to) }
	key, err := c.Keys.Define(&d, o.PID)
	if err != nil {
		return nil, err
	}
	made, _ := key.Definition()
	if o.keys.translations+made.Room > maxTranslations {
		c.Keys.Remove(key, "refused")
		return nil, ErrTooMany.Because("this context's keys have room for %d bytes of entries, "+
			"and %d more would pass the limit of %d", o.keys.translations, made.Room, maxTranslations)
	}
	o.keys.prepare()
	o.keys.translations += made.Room
	k.key, o.keys.defined[mkey.Index(key.Value)] = key, k
	k.release = func() {
		o.keys.translations -= made.Room
		delete(o.keys.defined, mkey.Index(key.Value))
		c.Keys.Remove(key, k.howItEnds())
	}
	k.init(k, o, pd)
	return k, nil
}

// FindMKey returns o's key from DefineMKey whose value, without the tag, is index.
func (c *Card) FindMKey(o *Owner, index uint32) (*MKey, error) {
	k := o.keys.defined[index]
	if k == nil {
		return nil, ErrNoObject.Because("this context has no key with the index %#x", index)
	}
	return k, nil
}

// Definition returns what a key from DefineMKey has become, without its entries.
func (k *MKey) Definition() mkey.Definition {
	d, _ := k.key.Definition()
	return d
}

// moveTo follows a kernel's UMR that puts the key in another protection domain.
func (k *MKey) moveTo(c *Card, number mkey.PD) *diag.Failure {
	pd := c.pds.objects[uint32(number)]
	if pd == nil {
		return ErrNoObject.Because("there is no protection domain %d", number)
	}
	k.needs = slices.DeleteFunc(k.needs, func(n need) bool {
		if n.on != &k.pd.Resource {
			return false
		}
		n.on.users.Remove(n.entry)
		return true
	})
	k.pd = pd
	k.Need(pd)
	return nil
}

// Modify changes a region in place. It keeps its key, and on failure all else.
func (k *MKey) Modify(pd *PD, mapping mkey.Mapping) error {
	if err := k.owner.Check(pd, k); err != nil {
		return err
	}
	if err := k.checkNoWindows(); err != nil {
		return err
	}
	mapping.PD = pd.Number
	k.key.Mapping = mapping
	k.dropNeeds()
	k.Need(pd)
	return nil
}

// Key returns the value that work requests give. A region's lkey is also its rkey.
// Each binding of a window changes its low byte.
func (k *MKey) Key() uint32 { return k.key.Value }

func (k *MKey) String() string { return fmt.Sprintf("%v %#x", k.key.Kind, k.Key()) }

func (k *MKey) checkNoWindows() error {
	if k.key.Windows > 0 {
		return ErrInUse.Because("%s has %d memory windows bound to it", k.String(), k.key.Windows)
	}
	return nil
}

// howItEnds returns what a request that still uses the key will be told.
func (k *MKey) howItEnds() string {
	switch {
	case k.key.Kind.IsWindow():
		return "deallocated"
	case k.owner.Closing:
		return "released when its context closed"
	case k.pd != nil:
		return "destroyed"
	}
	return "deregistered"
}

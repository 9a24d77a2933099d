package nic

import (
	"fmt"

	"github.com/rxed/rxed/internal/nic/mkey"
)

// MKeyContext describes a memory key.
type MKeyContext struct {
	Kind mkey.Kind
	PD   *PD
	// Mapping is the memory of a region; the card fills in its PD. A window has none yet.
	Mapping mkey.Mapping
}

// An MKey is a memory key: a region, or a window onto one.
type MKey struct {
	Resource
	key *mkey.Key
}

// CreateMKey returns a new memory key.
func (c *Card) CreateMKey(o *Owner, context MKeyContext) (*MKey, error) {
	if err := c.admit(o, context.PD); err != nil {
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

func (k *MKey) String() string {
	if k.key.Kind == mkey.Region {
		return fmt.Sprintf("memory region %#x", k.Key())
	}
	return fmt.Sprintf("memory window %#x", k.Key())
}

func (k *MKey) checkNoWindows() error {
	if k.key.Windows > 0 {
		return ErrInUse.Because("%s has %d memory windows bound to it", k.String(), k.key.Windows)
	}
	return nil
}

// howItEnds returns what a request that still uses the key will be told.
func (k *MKey) howItEnds() string {
	switch {
	case k.key.Kind != mkey.Region:
		return "deallocated"
	case k.owner.Closing:
		return "released when its context closed"
	}
	return "deregistered"
}

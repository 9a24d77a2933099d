package nic

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

var (
	errGIDIndex  = &diag.Reason{Name: "bad_gid_index", Errno: syscall.EINVAL}
	errEmptyGID  = &diag.Reason{Name: errGIDIndex.Name, Errno: syscall.ENODATA}
	errGIDFamily = &diag.Reason{Name: "gid_family_mismatch", Errno: syscall.EINVAL}
)

// A GIDEntry is one of a port's addresses. On RoCE a global identifier (GID) is an IP
// address. The driver fills the table, and a QP or a WQE names its source by index.
// The zero entry is empty.
type GIDEntry struct {
	GID roce.GID
	// V2 says that the entry is for RoCE v2, and not v1. Both send v2.
	V2 bool
}

// SetGID changes the entry at an index below MaxGIDs. No other card may have its GID.
// QPs that are connected through a GID that goes hear nothing more.
func (c *Card) SetGID(index int, e GIDEntry) {
	if missing := index + 1 - len(c.gids); missing > 0 {
		c.gids = append(c.gids, make([]GIDEntry, missing)...)
	}
	old, isNew := c.gids[index].GID, !c.Has(e.GID)
	c.gids[index] = e
	if old != (roce.GID{}) && !c.Has(old) {
		c.network.GIDChanged(c, old, false)
	}
	if e.GID != (roce.GID{}) && isNew {
		c.network.GIDChanged(c, e.GID, true)
	}
	c.network.Changed(c)
}

// GIDEntry returns an entry of the table. It is not ok if that is empty.
func (c *Card) GIDEntry(index int) (e GIDEntry, ok bool) {
	if index >= 0 && index < len(c.gids) {
		e = c.gids[index]
	}
	return e, e.GID != roce.GID{}
}

// UniqueGIDs returns each of the port's addresses once, in the order of the table.
func (c *Card) UniqueGIDs() (gids []roce.GID) {
	for _, e := range c.gids {
		if e.GID != (roce.GID{}) && !slices.Contains(gids, e.GID) {
			gids = append(gids, e.GID)
		}
	}
	return gids
}

// GIDIndex returns the RoCE v2 entry that holds gid.
func (c *Card) GIDIndex(gid roce.GID) (index uint8, ok bool) {
	i := slices.Index(c.gids, GIDEntry{gid, true})
	return uint8(i), i >= 0
}

// Has implements transport.GIDTable.
func (c *Card) Has(gid roce.GID) bool {
	return slices.ContainsFunc(c.gids, func(e GIDEntry) bool { return e.GID == gid })
}

// Source implements transport.GIDTable.
func (c *Card) Source(index uint8, dst roce.GID) (roce.GID, *diag.Failure) {
	e, ok := c.GIDEntry(int(index))
	if ok && e.GID.Is4() == dst.Is4() {
		return e.GID, nil
	}
	fit := slices.IndexFunc(c.gids, func(e GIDEntry) bool { return e.V2 && e.GID.Is4() == dst.Is4() })
	switch {
	case index >= MaxGIDs:
		return roce.GID{}, errGIDIndex.Because("sgid_index %d is past the table; %s", index, c.describeGIDs(dst, fit))
	case !ok:
		return roce.GID{}, errEmptyGID.Because("sgid_index %d is an empty entry; %s", index, c.describeGIDs(dst, fit))
	case dst.IsMulticast() && fit >= 0:
		return c.gids[fit].GID, nil // Linux does not compare a group's family
	}
	return roce.GID{}, errGIDFamily.Because("sgid_index %d is %v, and dgid is %v, of the other IP version; %s",
		index, e.GID, dst, c.describeGIDs(dst, fit))
}

func (c *Card) describeGIDs(dst roce.GID, fit int) string {
	var entries []string
	for i := 0; i < len(c.gids); i++ {
		switch gid := c.gids[i].GID; {
		case gid == roce.GID{}:
		case i+1 < len(c.gids) && c.gids[i+1].GID == gid:
			entries = append(entries, fmt.Sprintf("%d and %d are %v", i, i+1, gid))
			i++
		default:
			entries = append(entries, fmt.Sprintf("%d is %v", i, gid))
		}
	}
	table := fmt.Sprintf("on %s, %s", c.Name, strings.Join(entries, ", "))
	if fit < 0 {
		return fmt.Sprintf("%s: none can reach %v", table, dst)
	}
	return fmt.Sprintf("%s: index %d would reach %v", table, fit, dst)
}

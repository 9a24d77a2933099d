package nic

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errGIDIndex   = &diag.Reason{Name: "bad_gid_index", Errno: syscall.EINVAL}
	errGIDFamily  = &diag.Reason{Name: "gid_family_mismatch", Errno: syscall.EINVAL}
	errZeroGID    = &diag.Reason{Name: "zero_gid", Errno: syscall.EINVAL, Fix: "give the peer's GID, from ibv_query_gid on its side; RoCE has no LIDs"}
	errBadPath    = &diag.Reason{Name: "bad_address", Errno: syscall.EINVAL}
	errUnresolved = &diag.Reason{Name: "address_unresolved", Errno: syscall.ETIMEDOUT}
	errNoRoute    = &diag.Reason{Name: "no_route", Errno: syscall.ENETUNREACH}
)

// Address is one of a port's IP addresses, and the interface that has it.
type Address struct {
	GID     roce.GID
	Netdev  string
	Ifindex int
}

// GIDEntry is an entry of the GID table. As on a ConnectX, each address has two:
// the even one says RoCE v1 and the odd one v2. Both send v2.
type GIDEntry struct {
	Address
	V2 bool
}

// GID returns an entry of the table. It is not ok if that is empty.
func (d *Device) GID(index int) (e GIDEntry, ok bool) {
	if index < 0 || index/2 >= len(d.addresses) || d.addresses[index/2].GID == (roce.GID{}) {
		return GIDEntry{}, false
	}
	return GIDEntry{d.addresses[index/2], index%2 == 1}, true
}

// GIDIndex returns the RoCE v2 entry that holds gid.
func (d *Device) GIDIndex(gid roce.GID) (index uint8, ok bool) {
	i := slices.IndexFunc(d.addresses, func(a Address) bool { return a.GID == gid })
	return uint8(2*i + 1), i >= 0 && gid != roce.GID{}
}

// Addresses returns the port's addresses in the order of the table.
func (d *Device) Addresses() []Address {
	return slices.DeleteFunc(slices.Clone(d.addresses), func(a Address) bool { return a.GID == roce.GID{} })
}

// Has implements transport.Directory.
func (d *Device) Has(gid roce.GID) bool { return d.fabric.Owner(gid) == d }

// AddAddress puts an address in the first free pair of entries.
func (d *Device) AddAddress(a Address) error {
	if err := d.checkNewAddress(a.GID, d.Addresses()); err != nil {
		return err
	}
	d.addAddress(a)
	return nil
}

func (d *Device) checkNewAddress(gid roce.GID, own []Address) error {
	switch {
	case gid.Addr().IsUnspecified() || gid.IsMulticast():
		return errBadDevice.Because("%v cannot be a device's address", gid)
	case d.fabric.Owner(gid) != nil || slices.ContainsFunc(own, func(a Address) bool { return a.GID == gid }):
		return errBadDevice.Because("the fabric has the address %v already", gid)
	case len(own) == MaxGIDs/2:
		return errBadDevice.Because("the GID table of %s is full, with %d addresses", d.Name, len(own))
	}
	return nil
}

func (d *Device) addAddress(a Address) {
	if gap := slices.Index(d.addresses, Address{}); gap >= 0 {
		d.addresses[gap] = a
	} else {
		d.addresses = append(d.addresses, a)
	}
	d.changeGID(GIDInService, a.GID)
}

// RemoveAddress empties the entries that hold gid. QPs that are connected through
// them hear nothing more.
func (d *Device) RemoveAddress(gid roce.GID) error {
	index, ok := d.GIDIndex(gid)
	if !ok {
		return errBadDevice.Because("%s does not have the address %v", d.Name, gid)
	}
	d.addresses[index/2] = Address{}
	d.changeGID(GIDOutOfService, gid)
	return nil
}

func (d *Device) changeGID(change NoticeKind, gid roce.GID) {
	owners := maps.Clone(*d.fabric.owners.Load())
	if owners[gid] = d; change == GIDOutOfService {
		delete(owners, gid)
	}
	d.fabric.owners.Store(&owners)
	d.announce(diag.GIDChange)
	if !d.Down {
		d.noteGID(change, gid)
	}
}

// Source implements transport.Directory.
func (d *Device) Source(index uint8, dst roce.GID) (roce.GID, *diag.Failure) {
	e, ok := d.GID(int(index))
	if ok && e.GID.Is4() == dst.Is4() {
		return e.GID, nil
	}
	fit := slices.IndexFunc(d.addresses, func(a Address) bool { return a.GID != roce.GID{} && a.GID.Is4() == dst.Is4() })
	switch {
	case !ok:
		return roce.GID{}, errGIDIndex.Because("sgid_index %d is an empty entry; %s", index, d.describeGIDs(dst, fit))
	case dst.IsMulticast() && fit >= 0:
		return d.addresses[fit].GID, nil // Linux does not compare a group's family
	}
	return roce.GID{}, errGIDFamily.Because("sgid_index %d is %v, and dgid is %v, of the other IP version; %s", index, e.GID, dst, d.describeGIDs(dst, fit))
}

func (d *Device) describeGIDs(dst roce.GID, fit int) string {
	var entries []string
	for i, a := range d.addresses {
		if a.GID != (roce.GID{}) {
			entries = append(entries, fmt.Sprintf("%d and %d are %v", 2*i, 2*i+1, a.GID))
		}
	}
	table := fmt.Sprintf("on %s, %s", d.Name, strings.Join(entries, ", "))
	if fit < 0 {
		return fmt.Sprintf("%s: none can reach %v", table, dst)
	}
	return fmt.Sprintf("%s: index %d would reach %v", table, 2*fit+1, dst)
}

// checkAddress finds what Linux would refuse in the way to a peer.
func (d *Device) checkAddress(a *qp.Address) error {
	const maxSL = 15
	switch {
	case a.GID == roce.GID{}:
		return errZeroGID.Because("ah_attr.grh.dgid is all zeros")
	case a.SL > maxSL:
		return errBadPath.Because("ah_attr.sl is %d, past the limit of %d", a.SL, maxSL)
	}
	if _, failure := d.Source(a.GIDIndex, a.GID); failure != nil {
		return failure
	}
	return nil
}

// Resolve checks a and waits for its neighbour, as Linux does before it makes an
// address handle or sets a QP's path. The caller must not hold the lock, and
// returns the error from the verb.
func (d *Device) Resolve(ctx context.Context, a *qp.Address) error {
	f := d.fabric
	f.Lock()
	err := d.checkAddress(a)
	f.Unlock()
	if err != nil {
		return err
	}
	switch err = f.link.Resolve(ctx, a.GID.Addr()); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.Join(syscall.EINTR, context.Cause(ctx))
	case errors.Is(err, syscall.ETIMEDOUT):
		return errUnresolved.Because("no neighbour answers for dgid %v", a.GID)
	}
	return errNoRoute.Because("dgid %v cannot be reached: %v", a.GID, err)
}

package ibcore

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errBadPath    = &diag.Reason{Name: "bad_address", Errno: syscall.EINVAL}
	errUnresolved = &diag.Reason{Name: "address_unresolved", Errno: syscall.ETIMEDOUT}
	errNoRoute    = &diag.Reason{Name: "no_route", Errno: syscall.ENETUNREACH}
	errZeroGID    = &diag.Reason{
		Name: "zero_gid", Errno: syscall.EINVAL,
		Fix: "give the peer's GID, from ibv_query_gid on its side; RoCE has no LIDs",
	}
)

// Address is one of a port's IP addresses, and the interface that has it.
type Address struct {
	GID     roce.GID
	Netdev  string
	Ifindex int
}

// GIDEntry is an entry of the GID table. Linux gives each address two: the even one
// says RoCE v1 and the odd one v2.
type GIDEntry struct {
	Address
	V2 bool
}

// Type returns what sysfs says of the entry.
func (e GIDEntry) Type() string {
	if e.V2 {
		return "RoCE v2"
	}
	return "IB/RoCE v1"
}

// GID returns an entry of the table. It is not ok if that is empty.
func (d *Device) GID(index int) (e GIDEntry, ok bool) {
	if index < 0 || index/2 >= len(d.addresses) || d.addresses[index/2].GID == (roce.GID{}) {
		return GIDEntry{}, false
	}
	return GIDEntry{d.addresses[index/2], index%2 == 1}, true
}

// Addresses returns the port's addresses in the order of the table.
func (d *Device) Addresses() []Address {
	return slices.DeleteFunc(slices.Clone(d.addresses), func(a Address) bool { return a.GID == roce.GID{} })
}

// AddAddress puts an address in the first free pair of entries.
func (d *Device) AddAddress(a Address) error {
	if err := d.core.checkNewAddress(a.GID, d.Addresses(), len(d.holes)); err != nil {
		return err
	}
	d.addAddress(a)
	return nil
}

// checkNewAddress finds out whether gid can join the addresses of a device.
func (k *Core) checkNewAddress(gid roce.GID, own []Address, holes int) error {
	switch {
	case gid.Addr().IsUnspecified() || gid.IsMulticast():
		return nic.ErrBadConfig.Because("%v cannot be a device's address", gid)
	case k.CardAt(gid) != nil || slices.ContainsFunc(own, func(a Address) bool { return a.GID == gid }):
		return nic.ErrBadConfig.Because("the fabric has the address %v already", gid)
	case len(own)+holes >= nic.MaxGIDs/2:
		return nic.ErrBadConfig.Because("the GID table is full, with %d addresses", len(own))
	}
	return nil
}

func (d *Device) addAddress(a Address) {
	pair := 0
	for pair < len(d.addresses) && d.addresses[pair] != (Address{}) || slices.Contains(d.holes, pair) {
		pair++
	}
	for len(d.addresses) <= pair {
		d.addresses = append(d.addresses, Address{})
	}
	d.setAddress(pair, a)
}

// RemoveAddress empties the entries that hold gid.
func (d *Device) RemoveAddress(gid roce.GID) error {
	index, ok := d.GIDIndex(gid)
	if !ok {
		return nic.ErrBadConfig.Because("%s does not have the address %v", d.Name, gid)
	}
	d.setAddress(int(index)/2, Address{})
	return nil
}

func (d *Device) setAddress(pair int, a Address) {
	d.addresses[pair] = a
	d.SetGID(2*pair, nic.GIDEntry{GID: a.GID})
	d.SetGID(2*pair+1, nic.GIDEntry{GID: a.GID, V2: a.GID != roce.GID{}})
	d.core.AfterCommit(func() { d.dispatch(diag.GIDChange) })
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

// isRouted reports whether Linux asks its IP stack for the way to a. It does not for a group,
// nor on RoCE v1 for a link-local GID, which has the peer's MAC address in it.
func (d *Device) isRouted(a *qp.Address) bool {
	source, _ := d.GID(int(a.GIDIndex))
	return !a.GID.IsMulticast() && (source.V2 || a.GID.Is4() || !a.GID.Addr().IsLinkLocalUnicast())
}

// Resolve checks a and waits for its neighbour, as Linux does before it makes an
// address handle or sets a QP's path. The caller must not hold the lock, and
// returns the error from the verb.
func (d *Device) Resolve(ctx context.Context, a *qp.Address) error {
	d.core.Lock()
	err := d.checkAddress(a)
	d.core.Unlock()
	if err != nil {
		return err
	}
	switch err = d.core.FindNeighbour(ctx, a.GID); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.Join(syscall.EINTR, context.Cause(ctx))
	case errors.Is(err, syscall.ETIMEDOUT):
		return errUnresolved.Because("no neighbour answers for dgid %v", a.GID)
	}
	return errNoRoute.Because("dgid %v cannot be reached: %v", a.GID, err)
}

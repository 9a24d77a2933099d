package host

import (
	"net/netip"
	"slices"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/internal/pci"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// A bridge is a link that carries the guests' plain frames too. Only a TAP link is one.
type bridge interface {
	Bridge(owns func(netip.Addr) bool, deliver func(frame []byte)) (send func(frame []byte))
}

// bridge joins the guests' switch to the segment outside, if there is one.
func (h *Host) bridge(config *Config, outside tap.Link) {
	b, ok := outside.(bridge)
	if !ok || config.Functions == 0 {
		return
	}
	h.frames.Uplink = b.Bridge(func(addr netip.Addr) bool {
		card := h.CardAt(roce.GIDFromAddr(addr))
		return card != nil && h.DeviceOf(card) == nil
	}, h.frames.Receive)
}

// addFunctions comes after the host's own devices, whose numbers then start at 0.
func (h *Host) addFunctions(n, linkMTU int) error {
	h.frames.Neighbour = func(addr netip.Addr) (ethernet.MAC, bool) {
		d := h.DeviceAt(roce.GIDFromAddr(addr))
		if d == nil || d.Down {
			return ethernet.MAC{}, false
		}
		return ethernet.MAC(d.MAC), true
	}
	var borrow func(roce.GID)
	if n > 0 && h.Isolated() {
		l := &loans{host: h}
		h.Changes.Subscribe(func(*nic.Card) { h.AfterCommit(l.recall) })
		borrow = l.lend
	}
	for i := range n {
		// It differs between hosts as the first device's does.
		seed := linkLocal([6]byte(h.Cards()[0].MAC))
		seed[2], seed[3] = byte(i>>8), byte(i)
		fn, err := pci.New(h.Fabric, &h.frames, macOf(seed), linkMTU)
		if err != nil {
			return err
		}
		fn.Borrow = borrow
		h.Functions = append(h.Functions, fn)
	}
	return nil
}

// With no link, the first device has all the machine's addresses, though it is on none of
// their networks. Guests that choose addresses for a network of their own cannot know them.
// So a device that no program has open lends such an address, for as long as a guest has it.
type loans struct {
	host *Host
	open []loan
}

type loan struct {
	from *ibcore.Device
	// standIn keeps the address's entries of the GID table usable.
	address, standIn ibcore.Address
}

func (l *loans) lend(gid roce.GID) {
	d := l.host.DeviceAt(gid)
	if d == nil || len(d.Contexts()) > 0 || gid.Addr().IsLinkLocalUnicast() {
		return
	}
	index, _ := d.GIDIndex(gid)
	entry, _ := d.GID(int(index))
	standIn := addressOn(netip.AddrFrom4([4]byte{127, 0, 2, index}), loopback.netdev)
	if d.RemoveAddress(gid) == nil {
		_ = d.AddAddress(standIn) // or the entries stay empty
		l.open = append(l.open, loan{d, entry.Address, standIn})
	}
}

// recall takes back the addresses that no guest has any more, unless a program uses what stands in.
func (l *loans) recall() {
	l.open = slices.DeleteFunc(l.open, func(o loan) bool {
		if l.host.CardAt(o.address.GID) != nil || len(o.from.Contexts()) > 0 {
			return false
		}
		_ = o.from.RemoveAddress(o.standIn.GID) // a fault rule may have
		return o.from.AddAddress(o.address) == nil
	})
}

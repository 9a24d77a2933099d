package host

import (
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"slices"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/roce"
)

// assigned is an address of one of the machine's interfaces.
type assigned struct {
	netip.Prefix
	netdev net.Interface
}

func (a assigned) address() ibcore.Address { return addressOn(a.Addr(), a.netdev) }

func addressOn(addr netip.Addr, netdev net.Interface) ibcore.Address {
	return ibcore.Address{GID: roce.GIDFromAddr(addr), Netdev: netdev.Name, Ifindex: netdev.Index}
}

var loopback = assigned{netip.MustParsePrefix("127.0.0.1/8"), net.Interface{Index: 1, Name: "lo"}}

func loopbackAddresses() []ibcore.Address {
	return []ibcore.Address{loopback.address(), addressOn(netip.IPv6Loopback(), loopback.netdev)}
}

// plan gives each device its addresses.
func (config *Config) plan() ([]ibcore.DeviceConfig, error) {
	var given []ibcore.Address
	var err error
	switch {
	case config.TAP != "":
		given = config.tapAddresses()
	case config.Virtual:
		given = loopbackAddresses() // the same on every machine
	default:
		given, err = config.machineAddresses()
	}
	if err != nil {
		return nil, err
	}

	if config.Strict && len(config.UDP) == 0 && config.TAP == "" {
		given = withoutLoopback(given)
	}

	// With a link, each device takes one of its addresses. With none, the machine's
	// own addresses all belong to the first device.
	withAddress := 1
	if len(config.UDP) > 0 || config.TAP != "" {
		withAddress = min(len(given), config.Devices)
	}
	own := make([][]ibcore.Address, config.Devices)
	for i := range own {
		if i < withAddress {
			own[i] = []ibcore.Address{given[i]}
		} else {
			own[i] = []ibcore.Address{privateAddress(i)}
		}
	}
	for _, a := range given[withAddress:] {
		taken := slices.ContainsFunc(slices.Concat(own...), func(b ibcore.Address) bool { return a.GID == b.GID })
		if !taken && len(own[0]) < nic.MaxGIDs/2-1-len(config.GIDHoles) {
			own[0] = append(own[0], a)
		}
	}

	devices := make([]ibcore.DeviceConfig, len(own))
	for i, addresses := range own {
		mac := macOf(addresses[0].GID)
		local := addresses[0]
		local.GID = linkLocal(mac)
		devices[i] = ibcore.DeviceConfig{
			MAC: mac, Addresses: slices.Insert(addresses, 0, local), Holes: config.GIDHoles,
		}
	}
	return devices, nil
}

// privateAddress returns the address of a device for which the machine has none.
func privateAddress(device int) ibcore.Address {
	return addressOn(netip.AddrFrom4([4]byte{127, 0, 1, byte(device)}), loopback.netdev)
}

// withoutLoopback takes away the addresses that no real device has. The first device
// gets a private one if that leaves it no IPv4 address.
func withoutLoopback(given []ibcore.Address) []ibcore.Address {
	if given[0].GID.Addr().IsLoopback() {
		given[0] = privateAddress(0)
	}
	rest := slices.DeleteFunc(given[1:], func(a ibcore.Address) bool { return a.GID.Addr().IsLoopback() })
	return given[:1+len(rest)]
}

// udpSubnets returns the addresses of the UDP link, each with the length of its subnet.
func (config *Config) udpSubnets() (subnets []netip.Prefix, err error) {
	all, err := assignedAddresses()
	for _, addr := range config.UDP {
		addr, bits := addr.Unmap().WithZone(""), loopback.Bits()
		if i := slices.IndexFunc(all, func(a assigned) bool { return a.Addr() == addr }); i >= 0 {
			bits = all[i].Bits()
		} else if !addr.IsLoopback() {
			bits = addr.BitLen()
		}
		subnets = append(subnets, netip.PrefixFrom(addr, bits))
	}
	return subnets, err
}

func (config *Config) tapAddresses() (given []ibcore.Address) {
	netdev := net.Interface{Name: config.TAP}
	if existing, err := net.InterfaceByName(config.TAP); err == nil {
		netdev = *existing
	}
	for _, prefix := range config.Addrs {
		given = append(given, addressOn(prefix.Addr(), netdev))
	}
	return given
}

// machineAddresses returns those of the UDP link or, with none, all that the
// machine has, starting with its first IPv4 address that is not a loopback one.
func (config *Config) machineAddresses() (given []ibcore.Address, err error) {
	all, err := assignedAddresses()
	switch {
	case err != nil && len(config.UDP) == 0:
		return loopbackAddresses(), nil // a private device needs no network, and a sandbox may deny netlink
	case err != nil:
		return nil, fmt.Errorf("cannot list the network interfaces: %w", err)
	}
	for _, addr := range config.UDP {
		i := slices.IndexFunc(all, func(a assigned) bool { return a.Addr() == addr.WithZone("") })
		if i < 0 { // all of 127/8 is the machine's; the link refuses any other
			given = append(given, addressOn(addr, loopback.netdev))
		} else {
			given = append(given, all[i].address())
		}
	}
	if len(given) > 0 {
		return given, nil
	}

	first := loopback
	if i := slices.IndexFunc(all, func(a assigned) bool { return a.Addr().Is4() && !a.Addr().IsLoopback() }); i >= 0 {
		first = all[i]
	}
	for _, a := range slices.Concat([]assigned{first, loopback}, all) {
		given = append(given, a.address())
	}
	return given, nil
}

func assignedAddresses() (all []assigned, err error) {
	netdevs, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, netdev := range netdevs {
		addrs, err := netdev.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && netdev.Flags&net.FlagUp != 0 {
				all = append(all, assigned{prefix, netdev})
			}
		}
	}
	return all, nil
}

// macOf returns a locally administered MAC address that follows from a device's
// IP address, so that its GUID is the same on each run and differs between hosts.
func macOf(gid roce.GID) [6]byte { return macWith(crc32.ChecksumIEEE(gid[:])) }

func macWith(sum uint32) [6]byte {
	return [6]byte{0x02, 0xed, byte(sum >> 24), byte(sum >> 16), byte(sum >> 8), byte(sum)}
}

// linkLocal returns the address that IPv6 forms from a MAC address.
func linkLocal(mac [6]byte) roce.GID {
	return roce.GID{0xfe, 0x80, 8: mac[0] ^ 0x02, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}
}

func linkLocalPrefixes(devices []ibcore.DeviceConfig) (prefixes []netip.Prefix) {
	const bits = 64
	for _, d := range devices {
		prefixes = append(prefixes, netip.PrefixFrom(d.Addresses[0].GID.Addr(), bits))
	}
	return prefixes
}

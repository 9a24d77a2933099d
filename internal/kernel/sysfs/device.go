// Package sysfs lays out the files by which programs find an RDMA device.
//
// Linux shows each device as a directory under /sys/devices, with a small text
// file for each attribute, and links to it from /sys/class and /sys/bus. rxed
// writes ordinary files of the same names, and stand-ins for the nodes in /dev.
// Start at fixedLayout, which says what the files are. Tree writes them, and
// Grafts says where the launcher must make them appear.
package sysfs

import (
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

// Device is what the files say of one card. It crosses the control socket.
type Device struct {
	Name     string `json:"name"`
	GUID     uint64 `json:"guid"`
	Firmware string `json:"firmware"`
	Board    string `json:"board"`
	Down     bool   `json:"down"`
	// Netdev is the network interface that has the device's address.
	Netdev string      `json:"netdev"`
	GIDs   []GID       `json:"gids"`
	PKeys  []roce.PKey `json:"pkeys"`
	// Counters and HWCounters are the port's two directories of those names.
	Counters   map[string]uint64 `json:"counters"`
	HWCounters map[string]uint64 `json:"hw_counters"`
}

// Address returns the device's own address: the first that is not link-local.
func (d *Device) Address() netip.Addr {
	for _, g := range d.GIDs {
		if addr := g.GID.Addr(); !addr.IsLinkLocalUnicast() && !addr.IsUnspecified() {
			return addr
		}
	}
	return netip.Addr{}
}

// GID is an entry of the GID table. A zero GID marks a free one.
type GID struct {
	GID    roce.GID `json:"gid"`
	V2     bool     `json:"v2"`
	Netdev string   `json:"netdev"`
}

// MaxDevices is how many fixed minor numbers Linux has for uverbs nodes.
const MaxDevices = 32

// The device nodes.
const (
	NodeDir = "/dev/infiniband"
	CMNode  = "rdma_cm"

	// The versions of mlx5's and of rdma_cm's commands.
	VerbsABIVersion = 1
	CMABIVersion    = 4

	verbsMajor      = 231
	firstVerbsMinor = 192
	miscMajor       = 10
	cmMinor         = 121
)

// VerbsNode returns the name of the i-th device's node.
func VerbsNode(i int) string { return "uverbs" + strconv.Itoa(i) }

// Nodes returns the device number of each node of a host with n devices.
func Nodes(n int) map[string]uint64 {
	nodes := map[string]uint64{CMNode: unix.Mkdev(miscMajor, cmMinor)}
	for i := range n {
		nodes[VerbsNode(i)] = unix.Mkdev(verbsMajor, uint32(firstVerbsMinor+i))
	}
	return nodes
}

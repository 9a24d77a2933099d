package sysfs

import (
	"path/filepath"
	"slices"
)

const (
	classDir      = "/sys/class/infiniband"
	verbsClassDir = "/sys/class/infiniband_verbs"
	cmClassDir    = "/sys/class/misc/" + CMNode
	netClassDir   = "/sys/class/net"

	pciBusDir  = "/sys/bus/pci"
	driverName = "mlx5_core"
	driverDir  = pciBusDir + "/drivers/" + driverName
	// PCIDevicesDir has a link to each PCI function, the host's and ours.
	PCIDevicesDir = pciBusDir + "/devices"

	// SocketFile holds the path of the control socket of whoever has the devices. It
	// leads rxed's own commands there when the environment has been cleared.
	SocketFile = "/sys/devices/pci" + pciDomain + ":00/control_socket"
)

// Grafts returns the paths at which the devices' files join the host's.
// Everything at or below one of them is ours.
func Grafts(devices []Device) []string {
	grafts := []string{NodeDir, classDir, verbsClassDir, cmClassDir, driverDir}
	for i := range devices {
		grafts = append(grafts, pciRoot(i), PCIDevicesDir+"/"+pciAddress(i))
	}
	for _, n := range netdevsOf(devices) {
		grafts = append(grafts, n.dir+"/device")
	}
	return grafts
}

// Aliases maps paths that lead through one of the host's links to the graft at
// which they arrive.
func Aliases(devices []Device) map[string]string {
	aliases := map[string]string{}
	for _, n := range netdevsOf(devices) {
		aliases[netClassDir+"/"+devices[n.device].Netdev+"/device"] = n.dir + "/device"
	}
	return aliases
}

// A netdev is a network interface of the host's that a device has taken as its
// own. On a real card the two share a PCI function, and programs find the one
// from the other through the interface's "device" link.
type netdev struct {
	device int
	dir    string // under /sys/devices
}

// netdevsOf gives an interface that several devices use to the first of them.
func netdevsOf(devices []Device) (netdevs []netdev) {
	for i, d := range devices {
		first := slices.IndexFunc(devices, func(other Device) bool { return other.Netdev == d.Netdev })
		if d.Netdev == "" || first != i {
			continue
		}
		if dir, err := filepath.EvalSymlinks(netClassDir + "/" + d.Netdev); err == nil {
			netdevs = append(netdevs, netdev{i, dir})
		}
	}
	return netdevs
}

package sysfs

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The devices sit in a PCI domain of their own, so that they hide no real one.
// Each has a bus to itself: NCCL takes the functions of one bus for the ports of
// one card, and fuses them.
const pciDomain = "00ed"

func pciBus(i int) string     { return fmt.Sprintf("%s:%02x", pciDomain, i) }
func pciAddress(i int) string { return pciBus(i) + ":00.0" }
func pciRoot(i int) string    { return "/sys/devices/pci" + pciBus(i) }
func pciDir(i int) string     { return pciRoot(i) + "/" + pciAddress(i) }

// pciConfig is the header of a PCI function's configuration space.
type pciConfig struct {
	Vendor, Device, Command, Status uint16
	Revision, Interface             uint8
	Class                           uint16
	_                               [32]byte // up to the CardBus pointer; there are no BARs
	SubsystemVendor, Subsystem      uint16
	_                               [16]byte
}

var connectX5 = pciConfig{Vendor: 0x15b3, Device: 0x1017, Class: 0x0200, SubsystemVendor: 0x15b3, Subsystem: 1}

// modalias is what makes libibverbs choose libmlx5, unless netlink has named the driver.
const modalias = "pci:v000015B3d00001017sv000015B3sd00000001bc02sc00i00"

func (l layout) addPCIFunction(i int, d Device) {
	dir := pciDir(i)
	l.link(PCIDevicesDir+"/"+pciAddress(i), dir)
	l.link(dir+"/subsystem", pciBusDir)
	l.link(driverDir+"/"+pciAddress(i), dir)
	l.link(dir+"/driver", driverDir)

	config, _ := binary.Append(nil, binary.LittleEndian, connectX5) // its size is fixed
	l[dir+"/config"] = entry{text: string(config)}
	// libpci, and so perftest, gives up on a function that lacks this.
	const regions, noRegion = 7, "0x0000000000000000 0x0000000000000000 0x0000000000000000\n"
	l[dir+"/resource"] = entry{text: strings.Repeat(noRegion, regions)}
	mask, list := localCPUs()
	l.add(dir, attributes{
		"modalias":           modalias,
		"vendor":             "0x15b3",
		"device":             "0x1017",
		"subsystem_vendor":   "0x15b3",
		"subsystem_device":   "0x0001",
		"class":              "0x020000",
		"revision":           "0x00",
		"irq":                "0",
		"numa_node":          "-1",
		"local_cpus":         mask,
		"local_cpulist":      list,
		"current_link_speed": "8.0 GT/s PCIe",
		"current_link_width": "16",
		"max_link_speed":     "8.0 GT/s PCIe",
		"max_link_width":     "16",
		"uevent": "DRIVER=" + driverName + "\nPCI_CLASS=20000\nPCI_ID=15B3:1017\nPCI_SUBSYS_ID=15B3:0001\n" +
			"PCI_SLOT_NAME=" + pciAddress(i) + "\nMODALIAS=" + modalias,
	})
	if d.Netdev != "" {
		l.add(dir+"/net/"+d.Netdev, attributes{"dev_id": "0x0", "dev_port": "0"})
	}
}

// localCPUs says that the card is near every CPU, as a mask and as a list.
func localCPUs() (mask, list string) {
	const wordBits = 32
	last := runtime.NumCPU() - 1
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) == nil {
		for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
			if allowed.IsSet(cpu) {
				last, left = cpu, left-1
			}
		}
	}
	mask = fmt.Sprintf("%x", uint64(2)<<(last%wordBits)-1) + strings.Repeat(",ffffffff", last/wordBits)
	return mask, "0-" + strconv.Itoa(last)
}

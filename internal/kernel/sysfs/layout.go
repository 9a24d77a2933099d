package sysfs

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

const (
	classDir      = "/sys/class/infiniband"
	verbsClassDir = "/sys/class/infiniband_verbs"
	cmClassDir    = "/sys/class/misc/" + CMNode
	pciDevicesDir = "/sys/bus/pci/devices"
)

// An entry is a file, or a symbolic link.
type entry struct {
	text   string
	isLink bool
}

// A layout holds entries by absolute path. Directories are implied.
type layout map[string]entry

type attributes map[string]string

func (l layout) add(dir string, attrs attributes) {
	for name, value := range attrs {
		l[dir+"/"+name] = entry{text: value + "\n"}
	}
}

// link adds a relative link, which leads to target wherever the tree is.
func (l layout) link(path, target string) {
	relative, _ := filepath.Rel(filepath.Dir(path), filepath.Dir(target)) // both are absolute
	l[path] = entry{text: filepath.Join(relative, filepath.Base(target)), isLink: true}
}

// fixedLayout returns all that never changes.
func fixedLayout(devices []Device, socket string) layout {
	l := layout{SocketFile: {text: socket}}
	nodes := Nodes(len(devices))
	for name := range nodes {
		l[NodeDir+"/"+name] = entry{}
	}
	l.add(verbsClassDir, attributes{"abi_version": "6"})
	l.add(cmClassDir, attributes{"abi_version": "4", "dev": formatDev(nodes[CMNode])})

	for i, d := range devices {
		// UCX and NCCL take the PCI address from where the links lead.
		l.addPCIFunction(pciDir(i), d)
		l.link(pciDevicesDir+"/"+pciAddress(i), pciDir(i))

		l.addCard(cardDir(i, d), d)
		l.link(cardDir(i, d)+"/device", pciDir(i))
		l.link(classDir+"/"+d.Name, cardDir(i, d))

		node := VerbsNode(i)
		verbs := pciDir(i) + "/infiniband_verbs/" + node
		l.add(verbs, attributes{"abi_version": "1", "ibdev": d.Name, "dev": formatDev(nodes[node])})
		l.link(verbs+"/device", pciDir(i))
		l.link(verbsClassDir+"/"+node, verbs)
	}
	return l
}

func pciDir(i int) string            { return pciRoot + "/" + pciAddress(i) }
func cardDir(i int, d Device) string { return pciDir(i) + "/infiniband/" + d.Name }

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

func (l layout) addPCIFunction(dir string, d Device) {
	config, _ := binary.Append(nil, binary.LittleEndian, connectX5) // its size is fixed
	l[dir+"/config"] = entry{text: string(config)}
	// libpci, and so perftest, gives up on a function that lacks this.
	const regions, noRegion = 7, "0x0000000000000000 0x0000000000000000 0x0000000000000000\n"
	l[dir+"/resource"] = entry{text: strings.Repeat(noRegion, regions)}
	mask, list := localCPUs()
	l.add(dir, attributes{
		// The modalias is what makes libibverbs choose libmlx5.
		"modalias":           "pci:v000015B3d00001017sv000015B3sd00000001bc02sc00i00",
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
	})
	if d.Netdev != "" {
		l.add(dir+"/net/"+d.Netdev, attributes{"dev_id": "0x0", "dev_port": "0"})
	}
}

func (l layout) addCard(dir string, d Device) {
	guid := formatGroups(binary.BigEndian.AppendUint64(nil, d.GUID))
	l.add(dir, attributes{
		"node_type":      "1: CA",
		"node_guid":      guid,
		"sys_image_guid": guid,
		"node_desc":      "rxed " + d.Name,
		"fw_ver":         d.Firmware,
		"board_id":       d.Board,
		"hca_type":       "MT4119",
		"hw_rev":         "0x0",
	})
	l.add(dir+"/ports/1", attributes{
		"link_layer":     "Ethernet",
		"rate":           "100 Gb/sec (4X EDR)",
		"cap_mask":       "0x04010000",
		"lid":            "0x0",
		"lid_mask_count": "0",
		"sm_lid":         "0x0",
		"sm_sl":          "0",
	})
}

func portDir(i int, d Device) string { return cardDir(i, d) + "/ports/1" }

// tableLayout returns the ports' states and tables.
func tableLayout(devices []Device) layout {
	l := layout{}
	for i, d := range devices {
		port := portDir(i, d)
		l.add(port, attributes{"state": "4: ACTIVE", "phys_state": "5: LinkUp"})
		if d.Down {
			l.add(port, attributes{"state": "1: DOWN", "phys_state": "3: Disabled"})
		}
		for index, g := range d.GIDs {
			n := strconv.Itoa(index)
			l.add(port, attributes{"gids/" + n: formatGroups(g.GID[:])})
			if g.GID != (roce.GID{}) {
				l.add(port, attributes{"gid_attrs/types/" + n: g.version(), "gid_attrs/ndevs/" + n: g.Netdev})
			}
		}
		for index, key := range d.PKeys {
			l.add(port, attributes{"pkeys/" + strconv.Itoa(index): key.String()})
		}
	}
	return l
}

func (g GID) version() string {
	if g.V2 {
		return "RoCE v2"
	}
	return "IB/RoCE v1"
}

func formatDev(dev uint64) string { return fmt.Sprintf("%d:%d", unix.Major(dev), unix.Minor(dev)) }

// formatGroups prints a GUID or a GID: groups of two bytes, none left out.
func formatGroups(b []byte) string {
	groups := make([]string, len(b)/2)
	for i := range groups {
		groups[i] = fmt.Sprintf("%x", b[2*i:2*i+2])
	}
	return strings.Join(groups, ":")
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

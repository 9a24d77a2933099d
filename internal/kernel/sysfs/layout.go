package sysfs

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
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
		l[dir+"/"+name] = attribute(value)
	}
}

func attribute(value string) entry { return entry{text: value + "\n"} }

// link adds a relative link, which leads to target wherever the tree is.
func (l layout) link(path, target string) {
	relative, _ := filepath.Rel(filepath.Dir(path), filepath.Dir(target)) // both are absolute
	l[path] = entry{text: filepath.Join(relative, filepath.Base(target)), isLink: true}
}

// fixedLayout returns all that never changes.
func fixedLayout(devices []Device, socket string) layout {
	l := layout{SocketFile: {text: socket}}
	l.addFreeFiles()
	nodes := Nodes(len(devices))
	for name := range nodes {
		l[NodeDir+"/"+name] = entry{}
	}
	l.add(verbsClassDir, attributes{"abi_version": "6"})
	l.addNode(cmClassDir, CMNode, nodes[CMNode], CMABIVersion)

	for i, d := range devices {
		// UCX and NCCL take the PCI address from where the links lead.
		function := pciDir(i)
		l.addPCIFunction(i, d)

		card := cardDir(i, d)
		l.addCard(card, d)
		l.joinClass(card, classDir, function)

		node := VerbsNode(i)
		verbs := function + "/infiniband_verbs/" + node
		l.addNode(verbs, node, nodes[node], VerbsABIVersion)
		l.add(verbs, attributes{"ibdev": d.Name})
		l.joinClass(verbs, verbsClassDir, function)
	}
	for _, n := range netdevsOf(devices) {
		l.link(n.dir+"/device", pciDir(n.device))
	}
	return l
}

// joinClass links a directory with its class, and to the PCI function that it is part of.
func (l layout) joinClass(dir, class, function string) {
	l.link(class+"/"+filepath.Base(dir), dir)
	l.link(dir+"/subsystem", class)
	l.link(dir+"/device", function)
}

// addNode describes a node of /dev/infiniband.
func (l layout) addNode(dir, node string, number uint64, abiVersion int) {
	major, minor := unix.Major(number), unix.Minor(number)
	l.add(dir, attributes{
		"abi_version": strconv.Itoa(abiVersion),
		"dev":         fmt.Sprintf("%d:%d", major, minor),
		"uevent":      fmt.Sprintf("MAJOR=%d\nMINOR=%d\nDEVNAME=infiniband/%s\nDEVMODE=0666", major, minor, node),
	})
}

func cardDir(i int, d Device) string { return pciDir(i) + "/infiniband/" + d.Name }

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
		"uevent":         "NAME=" + d.Name,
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
		l.addGIDs(port, d.GIDs)
		for index, key := range d.PKeys {
			l.add(port, attributes{"pkeys/" + strconv.Itoa(index): key.String()})
		}
	}
	return l
}

// formatGroups prints a GUID or a GID: groups of two bytes, none left out.
func formatGroups(b []byte) string {
	groups := make([]string, len(b)/2)
	for i := range groups {
		groups[i] = fmt.Sprintf("%x", b[2*i:2*i+2])
	}
	return strings.Join(groups, ":")
}

package netlink

import (
	"maps"
	"net"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/sysfs"
)

func describeDevice(_ *request, d device) attributes {
	const ports, channelAdapter = 1, 1
	return attributes{
		u32(abi.NLPort, ports), text(abi.NLFirmware, d.Firmware),
		u64(abi.NLNodeGUID, d.GUID), u64(abi.NLSysImageGUID, d.GUID), u8(abi.NLNodeType, channelAdapter),
		u8(abi.NLAdaptiveModeration, 0), text(abi.NLProtocol, "roce"),
	}
}

func describePort(d device) attributes {
	state := attributes{u8(abi.NLPortState, abi.PortActive), u8(abi.NLPortPhysState, abi.PhysLinkUp)}
	if d.Down {
		state = attributes{u8(abi.NLPortState, abi.PortDown), u8(abi.NLPortPhysState, abi.PhysDisabled)}
	}
	netdev, err := net.InterfaceByName(d.Netdev)
	if err != nil {
		return state
	}
	return append(state, u32(abi.NLNetdevIndex, uint32(netdev.Index)), text(abi.NLNetdevName, netdev.Name))
}

// getNode tells a library which node of /dev/infiniband to open, and what it speaks.
func getNode(r *request) ([]attributes, error) {
	describe := func(node string, version uint64) attributes {
		number := sysfs.Nodes(len(r.devices))[node]
		return attributes{text(abi.NLNodeName, node), u64(abi.NLNodeNumber, number), u64(abi.NLNodeABI, version)}
	}
	switch kind := r.text(abi.NLNodeKind); kind {
	case sysfs.CMNode:
		return []attributes{describe(sysfs.CMNode, sysfs.CMABIVersion)}, nil
	case "uverbs":
		d, err := r.device()
		if err != nil {
			return nil, err
		}
		node := describe(sysfs.VerbsNode(d.index), sysfs.VerbsABIVersion)
		return []attributes{append(node, u32(abi.NLDriverID, abi.DriverMlx5))}, nil
	default:
		return nil, refuse(unix.ENOENT, "rxed has no device node of the kind %.32q", kind)
	}
}

// getSystem says that every network namespace sees the devices, and that a fork
// leaves registered memory with the parent, so that ibv_fork_init is not needed.
func getSystem(*request) ([]attributes, error) {
	return []attributes{{u8(abi.NLSharedNetns, 1), u8(abi.NLCopyOnFork, 1)}}, nil
}

// getCounters serves a port's hw_counters. QPs and regions have none of their own.
func getCounters(r *request) ([]attributes, error) {
	of, ofObjects := r.number(abi.NLCountersOf)
	switch {
	case !ofObjects:
		return forPort(readCounters)(r)
	case of == abi.NLMRs:
		return mrs.get(r)
	case of != abi.NLQPs:
		return nil, refuse(unix.EINVAL, "only ports, QPs and regions have counters")
	case r.isDump():
		_, err := r.device()
		return nil, err
	}
	const unbound = 0 // RDMA_COUNTER_MODE_NONE
	return forPort(func(device) attributes { return attributes{u32(abi.NLCounterMode, unbound)} })(r)
}

func readCounters(d device) attributes {
	var entries attributes
	for _, name := range slices.Sorted(maps.Keys(d.HWCounters)) {
		entries = append(entries,
			nest(abi.NLCounterEntry, text(abi.NLCounterName, name), u64(abi.NLCounterValue, d.HWCounters[name])))
	}
	return attributes{nest(abi.NLCounters, entries...)}
}

func nameCounters(d device) attributes {
	var entries attributes
	for i, name := range slices.Sorted(maps.Keys(d.HWCounters)) {
		entries = append(entries,
			nest(abi.NLCounterEntry, text(abi.NLCounterName, name), u32(abi.NLCounterIndex, uint32(i))))
	}
	return attributes{nest(abi.NLCounters, entries...)}
}

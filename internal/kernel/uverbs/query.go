package uverbs

import (
	"encoding/binary"
	"fmt"
	"math"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/roce"
)

var (
	errBadPort  = &diag.Reason{Name: "bad_port", Errno: syscall.EINVAL}
	errBadQuery = &diag.Reason{Name: "bad_gid_query", Errno: syscall.EINVAL}
	errEmptyGID = &diag.Reason{Name: "empty_gid_entry", Errno: syscall.ENODATA, Routine: true}
)

const (
	ackDelay = 16

	maxModerationCount  = math.MaxUint16
	maxModerationPeriod = 1<<12 - 1 // microseconds

	deviceCaps = abi.DeviceBadPKeyCounter | abi.DeviceBadQKeyCounter |
		abi.DevicePortActiveEvent | abi.DeviceSysImageGUID |
		abi.DeviceRNRNAK | abi.DeviceMemWindow | abi.DeviceMemWindowType2B | abi.DeviceMemMgtExtensions | abi.DeviceXRC
	reliableODP = abi.ODPSend | abi.ODPWrite | abi.ODPRead | abi.ODPAtomic | abi.ODPSRQRecv
)

func queryDevice(r *request) error {
	return r.do(func() error {
		attr := abi.DeviceAttrEx{
			Base:    deviceAttr(r.device()),
			ODPCaps: abi.ODPSupported | abi.ODPImplicit, RCODPCaps: reliableODP | abi.ODPRecv,
			XRCODPCaps: reliableODP, UDODPCaps: abi.ODPSend,
			TimestampMask: timestampMask, HCACoreClock: clockKHz, DeviceCapFlagsEx: deviceCaps,
			MaxCQModerationCount: maxModerationCount, MaxCQModerationPeriod: maxModerationPeriod,
			MaxDMSize: nic.DeviceMemory,
		}
		attr.ResponseLength = r.fits(abi.CoreOut, attr)
		r.output(abi.CoreOut, attr)

		driver := abi.Mlx5DeviceAttr{
			Flags:          abi.Mlx5CanPadCQEs | abi.Mlx5CanScatterToDCT,
			DCIStreamsCaps: [2]uint8{transport.LogMaxStreams, transport.LogMaxFailedStreams},
		}
		driver.ResponseLength = r.fits(abi.DriverOut, driver)
		r.output(abi.DriverOut, driver)
		return nil
	})
}

func deviceAttr(d *ibcore.Device) abi.DeviceAttr {
	var major, minor, patch uint64
	_, _ = fmt.Sscanf(nic.Firmware, "%d.%d.%d", &major, &minor, &patch) // it is a constant
	guid := [8]byte(binary.BigEndian.AppendUint64(nil, d.GUID))
	return abi.DeviceAttr{
		FWVer: major<<32 | minor<<16 | patch, NodeGUID: guid, SysImageGUID: guid,
		VendorID: nic.VendorID, VendorPartID: nic.PartID,
		DeviceCapFlags: deviceCaps, AtomicCap: abi.AtomicHCA, PhysPortCnt: 1,
		MaxPKeys: nic.MaxPKeys, LocalCAAckDelay: ackDelay,
		MaxPD: nic.MaxPDs, MaxMR: mkey.MaxKeys, MaxMW: mkey.MaxKeys,
		MaxMRSize: math.MaxUint64, PageSizeCap: ^uint64(pageSize - 1),
		MaxQP: nic.MaxQPs, MaxQPWR: nic.MaxWRs, MaxSGE: nic.MaxSGEs, MaxSGERd: nic.MaxSGEs, MaxAH: nic.MaxAHs,
		MaxQPRdAtom: transport.MaxDepth, MaxQPInitRdAtom: transport.MaxDepth,
		MaxResRdAtom: transport.MaxDepth * nic.MaxQPs,
		MaxCQ:        nic.MaxCQs, MaxCQE: nic.MaxCQEs,
		MaxSRQ: nic.MaxSRQs, MaxSRQWR: nic.MaxSRQWRs, MaxSRQSGE: nic.MaxSRQSGEs,
		MaxMcastGrp: nic.MaxGroups, MaxMcastQPAttach: nic.MaxGroupMembers,
		MaxTotalMcastQPAttach: nic.MaxGroups * nic.MaxGroupMembers,
	}
}

func (r *request) checkPort(field string, port uint64) {
	if port != nic.PortNumber {
		r.fail(errBadPort.Because("%s is %d, and the device's one port is number %d", field, port, nic.PortNumber))
	}
}

func queryPort(r *request) error {
	r.checkPort("port_num", r.number(abi.QueryPortNum))
	return r.do(func() error {
		d := r.device()
		attr := abi.PortAttr{
			State: abi.PortActive, PhysState: abi.PhysLinkUp,
			LinkLayer: abi.LinkLayerEthernet, Flags: abi.PortGRHRequired,
			PortCapFlags: abi.PortCapCM | abi.PortCapIPBasedGIDs, ActiveWidth: abi.Width4X, ActiveSpeed: abi.SpeedEDR,
			MaxMTU: uint8(roce.MTU4096), ActiveMTU: uint8(d.MTU), MaxMsgSz: transport.MaxMessage,
			GIDTblLen: nic.MaxGIDs, PKeyTblLen: uint16(len(d.PKeys)),
			BadPKeyCntr: d.PKeyViolations, QKeyViolCntr: d.QKeyViolations,
		}
		if d.Down {
			attr.State, attr.PhysState = abi.PortDown, abi.PhysDisabled
		}
		r.output(abi.QueryPortOut, attr)
		return nil
	})
}

func queryPortSpeed(r *request) error {
	const speed uint64 = 1000 // in units of 100 Mbit/s: four lanes of EDR
	r.checkPort("port_num", r.number(abi.PortSpeedPort))
	return r.do(func() error {
		r.output(abi.PortSpeedOut, speed)
		return nil
	})
}

// queryMlx5Port has no field to mark valid: they all describe an embedded switch.
func queryMlx5Port(r *request) error {
	r.checkPort("port_num", r.number(abi.Mlx5QueryPortNum))
	return r.do(func() error {
		r.output(abi.Mlx5QueryPortOut, abi.Mlx5PortAttr{})
		return nil
	})
}

func gidEntry(d *ibcore.Device, index int) (abi.GIDEntry, bool) {
	e, ok := d.GID(index)
	entry := abi.GIDEntry{
		GID: e.GID, GIDIndex: uint32(index), PortNum: nic.PortNumber,
		GIDType: abi.GIDTypeRoCEv1, NetdevIfindex: uint32(e.Ifindex),
	}
	if e.V2 {
		entry.GIDType = abi.GIDTypeRoCEv2
	}
	return entry, ok
}

func (r *request) checkNoFlags(id abi.AttrID) {
	if flags := r.optional(id); flags != 0 {
		r.fail(errBadQuery.Because("flags is %#x, and must be 0", flags))
	}
}

func queryGID(r *request) error {
	r.checkPort("port_num", r.number(abi.GIDEntryPort))
	r.checkNoFlags(abi.GIDEntryFlags)
	index := r.number(abi.GIDEntryIndex)
	return r.do(func() error {
		if index >= nic.MaxGIDs {
			return errBadQuery.Because("the index is %d, and the GID table has %d entries", int32(index), nic.MaxGIDs)
		}
		entry, ok := gidEntry(r.device(), int(index))
		if !ok {
			return errEmptyGID.Because("entry %d of the GID table is empty", index)
		}
		r.output(abi.GIDEntryOut, entry)
		return nil
	})
}

func queryGIDTable(r *request) error {
	r.checkNoFlags(abi.GIDTableFlags)
	size, room := r.number(abi.GIDTableEntrySize), uint64(r.room(abi.GIDTableEntries))
	return r.do(func() error {
		if size == 0 || size > room {
			return errBadQuery.Because("entries has %d bytes, and each takes %d", room, size)
		}
		var table []byte
		for i := range nic.MaxGIDs {
			if entry, ok := gidEntry(r.device(), i); ok {
				table = append(table, codec.Resize(codec.Encode(entry), int(size))...)
			}
		}
		count := uint64(len(table)) / size
		if count > room/size {
			return errBadQuery.Because("max_entries is %d, and the GID table has %d in use", room/size, count)
		}
		r.output(abi.GIDTableEntries, table)
		r.output(abi.GIDTableCount, count)
		return nil
	})
}

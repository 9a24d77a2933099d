package ucma

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// device returns the node GUID and the port number, which are zero until the ID
// has a device.
func (id *cmID) device() (guid [8]byte, port uint8) {
	if d := id.Device(); d != nil {
		return bigEndian64(d.GUID), nic.PortNumber
	}
	return guid, 0
}

func queryRoute(r *request, cmd *abi.CMQueryCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		resp := abi.CMQueryRouteResp{IBDevIndex: abi.CMNoDevIndex}
		resp.NodeGUID, resp.PortNum = id.device()
		copy(resp.SrcAddr[:], id.sockaddr(id.Local()))
		copy(resp.DstAddr[:], id.sockaddr(id.Peer()))
		path, complete := id.Path()
		resp.Route[0] = userPathRec(path)
		if complete {
			resp.NumPaths = 1
		}
		return r.reply(cmd.Response, &resp)
	})
}

func query(r *request, cmd *abi.CMQueryCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		path, complete := id.Path()
		var src, dst []byte
		switch cmd.Option {
		case abi.CMQueryAddr:
			src, dst = id.sockaddr(id.Local()), id.sockaddr(id.Peer())
		case abi.CMQueryGID:
			src, dst = sockaddrIB(path.Src, path.PKey, id.Service()), sockaddrIB(path.Dst, path.PKey, id.Service())
		case abi.CMQueryPath:
			if !complete {
				return r.reply(cmd.Response, abi.CMQueryPathResp{})
			}
			header := codec.Encode(abi.CMQueryPathResp{NumPaths: 1})
			return r.reply(cmd.Response, append(header, codec.Encode(pathData(path, id.Service()))...))
		default:
			return r.refuse(errUnsupported.Because("rdma_cm has no query %d", cmd.Option))
		}
		resp := abi.CMQueryAddrResp{PKey: bigEndian16(uint16(path.PKey)), IBDevIndex: abi.CMNoDevIndex}
		resp.NodeGUID, resp.PortNum = id.device()
		resp.SrcSize, resp.DstSize = uint16(copy(resp.SrcAddr[:], src)), uint16(copy(resp.DstAddr[:], dst))
		return r.reply(cmd.Response, &resp)
	})
}

func sockaddrIB(gid roce.GID, pkey roce.PKey, service cm.ServiceID) []byte {
	return codec.Encode(abi.SockaddrIB{
		Family: unix.AF_IB, PKey: bigEndian16(uint16(pkey)), GID: gid,
		SID: bigEndian64(uint64(service)), Mask: bigEndian64(math.MaxUint64),
	})
}

func initQPAttr(r *request, cmd *abi.CMInitQPAttrCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		if cmd.QPState > uint32(qp.Error) {
			return r.refuse(errMalformed.Because("qp_state is %d, which is not an enum ibv_qp_state", cmd.QPState))
		}
		a, mask, err := id.QPAttr(qp.State(cmd.QPState))
		if err != nil {
			return err
		}
		resp := abi.CMQPAttr{
			QPAttrMask: uint32(mask), QPState: uint32(a.State), PathMTU: uint32(a.PathMTU), QKey: a.QKey,
			RQPSN: uint32(a.RecvPSN), SQPSN: uint32(a.SendPSN), DestQPNum: uint32(a.DestQP),
			QPAccessFlags: uint32(a.Access),
			PKeyIndex:     a.PKeyIndex, PortNum: a.Port, MaxRdAtomic: a.InitiatorDepth,
			MaxDestRdAtomic: a.ResponderDepth,
			MinRNRTimer:     uint8(a.MinRNRTimer), Timeout: uint8(a.Timeout),
			RetryCnt: a.RetryCount, RNRRetry: a.RNRRetry,
		}
		if mask&qp.AttrAddress != 0 {
			resp.AHAttr = ahAttr(a.Address)
		}
		return r.reply(cmd.Response, &resp)
	})
}

func ahAttr(a qp.Address) abi.CMAHAttr {
	return abi.CMAHAttr{
		DGID: a.GID, FlowLabel: a.FlowLabel, SGIDIndex: a.GIDIndex, HopLimit: a.HopLimit,
		TrafficClass: a.TrafficClass, SL: a.SL, IsGlobal: true, PortNum: nic.PortNumber,
	}
}

// lifetime is how long a packet lives on a path: half of the wait for its ACK.
func lifetime(p cm.Path) uint8 { return uint8(max(p.AckTimeout, 1) - 1) }

func userPathRec(p cm.Path) abi.UserPathRec {
	rec := abi.UserPathRec{
		DGID: p.Dst, SGID: p.Src, Reversible: 1, NumbPath: 1, PKey: bigEndian16(uint16(p.PKey)),
		HopLimit: p.HopLimit, TrafficClass: p.TrafficClass, SL: p.SL,
		MTUSelector: abi.PathExactly, RateSelector: abi.PathExactly, LifetimeSelector: abi.PathExactly,
		MTU: uint32(p.MTU), Rate: p.Rate, Lifetime: lifetime(p),
	}
	binary.BigEndian.PutUint32(rec.FlowLabel[:], p.FlowLabel)
	return rec
}

func pathData(p cm.Path, service cm.ServiceID) abi.PathData {
	const exactly = abi.PathExactly << abi.PathSelectorShift
	data := abi.PathData{Flags: abi.PathPrimary}
	_, _ = binary.Encode(data.PathRec[:], binary.BigEndian, abi.PathRecord{ // it is just the size
		ServiceID: uint64(service), DGID: p.Dst, SGID: p.Src, PKey: uint16(p.PKey), SL: uint16(p.SL),
		FlowLabelHopLimit: p.FlowLabel<<abi.PathFlowLabelShift | uint32(p.HopLimit), TrafficClass: p.TrafficClass,
		ReversibleNumPath: abi.PathReversible | 1,
		MTU:               exactly | uint8(p.MTU), Rate: exactly | p.Rate, PacketLifetime: exactly | lifetime(p),
	})
	return data
}

func pathOf(data *abi.PathData) cm.Path {
	var rec abi.PathRecord
	_, _ = binary.Decode(data.PathRec[:], binary.BigEndian, &rec) // it is just the size
	return cm.Path{
		MTU: roce.MTU(rec.MTU & abi.PathValueMask), SL: uint8(rec.SL & abi.PathSLMask), TrafficClass: rec.TrafficClass,
		FlowLabel:  rec.FlowLabelHopLimit >> abi.PathFlowLabelShift & roce.MaxFlowLabel,
		HopLimit:   uint8(rec.FlowLabelHopLimit),
		AckTimeout: min(roce.Timeout(rec.PacketLifetime&abi.PathValueMask)+1, roce.MaxTimeout),
	}
}

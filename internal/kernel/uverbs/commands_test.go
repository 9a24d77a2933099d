package uverbs

import (
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// The descriptors and handles that basics makes, and then those of everything.
const (
	asyncFD = iota
	channelFD
)

const (
	pdHandle = iota + 1
	cqHandle
	qpHandle

	mrHandle
	mwHandle
	ahHandle
	dmHandle
	dmMRHandle
	xrcdHandle
	srqHandle
	xrcHandle
	openedHandle
	udHandle
	uarHandle
)

// The numbers that a new device gives.
const (
	firstQPN = 0x101
	firstKey = 0x100000
)

func basics() [][]byte {
	return [][]byte{
		ioctlOf(abi.ObjectDevice, abi.MethodGetContext, in(abi.DriverIn, abi.Mlx5Context{MaxCQEVersion: 1}),
			out(abi.DriverOut, abi.Mlx5ContextResp{})),
		ioctlOf(abi.ObjectAsyncEvent, abi.MethodAllocAsyncEvent, word(abi.AsyncEventFD, 0)),
		writeOf(abi.CmdCreateCompChannel, uint64(0), out(abi.CoreOut, abi.HandleResp{})),
		allocPDOf(out(abi.CoreOut, abi.HandleResp{})),
		createCQOf(channelFD),
		createQPOf(qp.RC, smallQP),
	}
}

func allocPDOf(args ...arg) []byte { return writeOf(abi.CmdAllocPD, uint64(0), args...) }

func createCQOf(channel uint64) []byte {
	return ioctlOf(abi.ObjectCQ, abi.MethodCreateCQ,
		word(abi.CreateCQHandle, 0), in(abi.CreateCQEntries, uint32(15)),
		in(abi.CreateCQUserHandle, uint64(0xc0)), in(abi.CreateCQVector, uint32(0)),
		word(abi.CreateCQChannel, channel), word(abi.CreateCQEventFD, asyncFD),
		in(abi.CreateCQFlags, uint32(abi.CQTimestamps)),
		in(abi.DriverIn, abi.Mlx5CreateCQ{BufAddr: bufferAddr, DBAddr: recordAddr + 64, CQESize: mlx5.CQESize}))
}

// qpSize is what libmlx5 sends once it has sized a QP.
type qpSize struct {
	abi.QPCap
	blocks, recvs, recvShift uint32
}

var smallQP = qpSize{abi.QPCap{MaxSendWR: 4, MaxRecvWR: 4, MaxSendSGE: 1, MaxRecvSGE: 1, MaxInlineData: 60}, 16, 4, 4}

func createQPOf(t qp.Type, size qpSize, args ...arg) []byte {
	return ioctlOf(abi.ObjectQP, abi.MethodCreateQP, append(args,
		word(abi.CreateQPHandle, 0), in(abi.CreateQPType, uint64(t)), in(abi.CreateQPUserHandle, uint64(0xa0)),
		word(abi.CreateQPEventFD, asyncFD),
		word(abi.CreateQPPD, pdHandle), word(abi.CreateQPSendCQ, cqHandle),
		word(abi.CreateQPRecvCQ, cqHandle), in(abi.CreateQPCap, size.QPCap),
		in(abi.DriverIn, abi.Mlx5CreateQP{
			BufAddr: 2 * bufferAddr, DBAddr: recordAddr, SQWQECount: size.blocks,
			RQWQECount: size.recvs, RQWQEShift: size.recvShift,
		}),
		out(abi.DriverOut, abi.Mlx5CreateQPResp{}))...)
}

func moveOf(from, to qp.State, isGlobal uint8) []byte {
	required, _, _ := qp.RC.Transition(from, to)
	return writeOf(abi.CmdModifyQP, abi.ModifyQP{
		QPHandle: qpHandle, AttrMask: uint32(required | qp.AttrState), QPState: uint8(to),
		PortNum: 1, PathMTU: uint8(roce.MTU1024), DestQPNum: firstQPN,
		Dest: abi.QPDest{IsGlobal: isGlobal, PortNum: 1, DGID: ownGID},
	})
}

func allocDMOf(length uint64) []byte {
	return ioctlOf(abi.ObjectDM, abi.MethodAllocDM, word(abi.AllocDMHandle, 0),
		in(abi.AllocDMLength, length), in(abi.AllocDMAlignment, uint32(0)))
}

func destroyOf(o abi.Object, m abi.Method, h uint64) []byte {
	return ioctlOf(o, m, word(abi.DestroyHandle, h))
}

// everything follows basics, uses each verb, and destroys all that both made.
func everything() [][]byte {
	port := uint64(1)
	group := abi.Mcast{QPHandle: udHandle, GID: [16]byte{0xff, 0x0e, 15: 1}}
	return [][]byte{
		writeOf(abi.CmdRegMR, abi.RegMR{PDHandle: pdHandle, Start: bufferAddr, IOVA: bufferAddr, Length: 100},
			out(abi.CoreOut, abi.RegMRResp{})),
		writeOf(abi.CmdAllocMW, abi.AllocMW{PDHandle: pdHandle, MWType: 2}),
		writeOf(abi.CmdCreateAH, abi.CreateAH{PDHandle: pdHandle, IsGlobal: 1, PortNum: 1, DGID: ownGID}),
		allocDMOf(100),
		ioctlOf(abi.ObjectMR, abi.MethodRegDMMR, word(abi.RegDMMRHandle, 0),
			word(abi.RegDMMRPD, pdHandle), word(abi.RegDMMRDM, dmHandle),
			in(abi.RegDMMROffset, uint64(4)), in(abi.RegDMMRLength, uint64(96)), in(abi.RegDMMRAccess, qp.ZeroBased)),
		writeOf(abi.CmdOpenXRCD, abi.OpenXRCD{FD: -1}),
		ioctlOf(abi.ObjectSRQ, abi.MethodCreateSRQ, word(abi.CreateSRQHandle, 0),
			word(abi.CreateSRQPD, pdHandle), in(abi.CreateSRQType, uint64(abi.SRQXRC)),
			word(abi.CreateSRQXRCD, xrcdHandle), word(abi.CreateSRQCQ, cqHandle),
			in(abi.CreateSRQUserHandle, uint64(0x50)),
			in(abi.CreateSRQMaxWR, uint32(7)), in(abi.CreateSRQMaxSGE, uint32(1)),
			in(abi.DriverIn, abi.Mlx5CreateSRQ{BufAddr: bufferAddr, DBAddr: recordAddr})),
		createQPOf(qp.XRCRecv, qpSize{}, word(abi.CreateQPXRCD, xrcdHandle)),
		writeOf(abi.CmdOpenQP, abi.OpenQP{XRCDHandle: xrcdHandle, QPN: firstQPN + 1, QPType: abi.QPTypeXRCRecv}),
		createQPOf(qp.UD, smallQP),
		ioctlOf(abi.ObjectUAR, abi.MethodAllocUAR, word(abi.AllocUARHandle, 0), in(abi.AllocUARType, uint64(0))),

		moveOf(qp.Reset, qp.Init, 0), moveOf(qp.Init, qp.RTR, 1), moveOf(qp.RTR, qp.RTS, 0),
		writeOf(abi.CmdReregMR, abi.ReregMR{
			MRHandle: mrHandle, Flags: abi.ReregAccess | abi.ReregPD,
			PDHandle: pdHandle, AccessFlags: uint32(qp.OnDemand),
		}),
		ioctlOf(abi.ObjectMR, abi.MethodAdviseMR, word(abi.AdviseMRPD, pdHandle), in(abi.AdviseMRAdvice, uint64(0)),
			in(abi.AdviseMRFlags, uint32(abi.AdviseFlush)),
			in(abi.AdviseMRList, abi.SGE{Addr: bufferAddr, Length: 100, LKey: firstKey})),
		writeOf(abi.CmdResizeCQ, abi.ResizeCQ{CQHandle: cqHandle, CQE: 63},
			in(abi.DriverIn, abi.Mlx5ResizeCQ{BufAddr: 3 * bufferAddr, CQESize: mlx5.CQESize})),
		writeOf(abi.CmdModifyCQ, abi.ModifyCQ{CQHandle: cqHandle, AttrMask: abi.CQModerate, Count: 2, Period: 2}),
		writeOf(abi.CmdModifySRQ, abi.ModifySRQ{SRQHandle: srqHandle, AttrMask: abi.SRQLimit, SRQLimit: 2}),
		writeOf(abi.CmdAttachMcast, group), writeOf(abi.CmdDetachMcast, group),

		writeOf(abi.CmdQueryDevice|abi.CmdExtended, uint64(0), out(abi.CoreOut, abi.DeviceAttrEx{})),
		writeOf(abi.CmdQueryQP, abi.QueryQP{QPHandle: qpHandle}, out(abi.CoreOut, abi.QueryQPResp{})),
		writeOf(abi.CmdQuerySRQ, abi.QuerySRQ{SRQHandle: srqHandle}, out(abi.CoreOut, abi.QuerySRQResp{})),
		ioctlOf(abi.ObjectDevice, abi.MethodQueryContext, out(abi.QueryContextOut, abi.Mlx5ContextResp{})),
		ioctlOf(abi.ObjectDevice, abi.MethodQueryPort, in(abi.QueryPortNum, port),
			out(abi.QueryPortOut, abi.PortAttr{})),
		ioctlOf(abi.ObjectDevice, abi.MethodMlx5QueryPort, in(abi.Mlx5QueryPortNum, port)),
		ioctlOf(abi.ObjectDevice, abi.MethodQueryGIDEntry, in(abi.GIDEntryPort, port),
			in(abi.GIDEntryIndex, uint64(1))),
		ioctlOf(abi.ObjectDevice, abi.MethodQueryGIDTable, in(abi.GIDTableEntrySize, uint64(32)),
			out(abi.GIDTableEntries, [2]abi.GIDEntry{})),
		ioctlOf(abi.ObjectPD, abi.MethodQueryPD, word(abi.QueryPDHandle, pdHandle)),
		ioctlOf(abi.ObjectMR, abi.MethodQueryMR, word(abi.QueryMRHandle, mrHandle)),
		ioctlOf(abi.ObjectDM, abi.MethodQueryDM, word(abi.QueryDMHandle, dmHandle)),

		ioctlOf(abi.ObjectUAR, abi.MethodDestroyUAR, word(abi.DestroyUARHandle, uarHandle)),
		destroyOf(abi.ObjectQP, abi.MethodDestroyQP, udHandle), destroyOf(abi.ObjectQP, abi.MethodDestroyQP, xrcHandle),
		destroyOf(abi.ObjectQP, abi.MethodDestroyQP, openedHandle),
		destroyOf(abi.ObjectQP, abi.MethodDestroyQP, qpHandle),
		destroyOf(abi.ObjectSRQ, abi.MethodDestroySRQ, srqHandle),
		destroyOf(abi.ObjectXRCD, abi.MethodDestroyXRCD, xrcdHandle),
		destroyOf(abi.ObjectMR, abi.MethodDestroyMR, dmMRHandle), destroyOf(abi.ObjectDM, abi.MethodFreeDM, dmHandle),
		destroyOf(abi.ObjectAH, abi.MethodDestroyAH, ahHandle), destroyOf(abi.ObjectMW, abi.MethodDestroyMW, mwHandle),
		destroyOf(abi.ObjectMR, abi.MethodDestroyMR, mrHandle), destroyOf(abi.ObjectCQ, abi.MethodDestroyCQ, cqHandle),
		destroyOf(abi.ObjectPD, abi.MethodDestroyPD, pdHandle),
	}
}

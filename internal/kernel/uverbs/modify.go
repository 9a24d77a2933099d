package uverbs

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errUnknownMask = &diag.Reason{Name: "bad_attr_mask", Errno: syscall.EOPNOTSUPP}

// irrelevant holds the attributes of the half that an XRC QP lacks. Linux drops
// them, so that a program can treat both halves like RC.
var irrelevant = map[qp.Type]qp.Mask{
	qp.XRCSend: qp.AttrResponderDepth | qp.AttrMinRNRTimer,
	qp.XRCRecv: qp.AttrInitiatorDepth | qp.AttrRetryCount | qp.AttrRNRRetry,
}

func modifyQP(r *request) error {
	cmd := input[abi.ModifyQP](r, abi.CoreIn)
	mask := qp.Mask(cmd.AttrMask)
	attr := qp.Attr{
		State: qp.State(cmd.QPState), CurrentState: qp.State(cmd.CurQPState), NotifyDrained: cmd.EnSQDAsyncNotify != 0,
		Access: qp.Access(cmd.QPAccessFlags), PKeyIndex: cmd.PKeyIndex, Port: cmd.PortNum, QKey: cmd.QKey,
		PathMTU: roce.MTU(cmd.PathMTU), DestQP: roce.QPN(cmd.DestQPNum),
		RecvPSN: roce.PSN(cmd.RQPSN), SendPSN: roce.PSN(cmd.SQPSN),
		Timeout: roce.Timeout(cmd.Timeout), RetryCount: cmd.RetryCnt, RNRRetry: cmd.RNRRetry,
		MinRNRTimer:    roce.RNRTimer(cmd.MinRNRTimer),
		InitiatorDepth: cmd.MaxRdAtomic, ResponderDepth: cmd.MaxDestRdAtomic,
	}
	const standard = qp.AttrDestQP<<1 - 1
	if mask&abi.QPRateLimit != 0 {
		r.fail(errUnsupported.Because("rxed has no packet pacing"))
	} else if mask&^standard != 0 {
		r.fail(errUnknownMask.Because("attr_mask has the bits %#x, which name no attribute", uint32(mask&^standard)))
	}
	switch named, _ := r.objects[handle(cmd.QPHandle)].(*queuePair); {
	case mask&qp.AttrAddress == 0:
	case named != nil && named.Type.IsDC(): // it has no one peer to look for
		attr.Address = r.address(cmd.Dest)
	default:
		attr.Address = r.resolve(cmd.Dest)
	}
	q := lookup[*queuePair](r, "qp", cmd.QPHandle)
	return r.do(func() error {
		if q.Type == qp.DCT { // on a real card it exists, and has a number, only from RTR on
			resp := abi.Mlx5ModifyQPResp{DCTN: uint32(q.Number)}
			resp.ResponseLength = r.fits(abi.DriverOut, resp)
			r.output(abi.DriverOut, resp)
		}
		return q.Modify(&attr, mask&^irrelevant[q.Type])
	})
}

func queryQP(r *request) error {
	q := lookup[*queuePair](r, "qp", input[abi.QueryQP](r, abi.CoreIn).QPHandle)
	return r.do(func() error {
		a := q.Query()
		resp := abi.QueryQPResp{
			QPState: uint8(a.State), CurQPState: uint8(a.CurrentState), SQDraining: flag(q.Progress().Draining),
			Cap: capsOut(q.Caps), SQSigAll: flag(q.signalAll),
			QPAccessFlags: uint32(a.Access), PKeyIndex: a.PKeyIndex, PortNum: a.Port, QKey: a.QKey,
			PathMTU: uint8(a.PathMTU), DestQPNum: uint32(a.DestQP), RQPSN: uint32(a.RecvPSN), SQPSN: uint32(a.SendPSN),
			Timeout: uint8(a.Timeout), RetryCnt: a.RetryCount, RNRRetry: a.RNRRetry, MinRNRTimer: uint8(a.MinRNRTimer),
			MaxRdAtomic: a.InitiatorDepth, MaxDestRdAtomic: a.ResponderDepth,
		}
		if q.Type == qp.UD {
			resp.PathMTU = uint8(r.device().MTU)
		}
		if to := a.Address; to != (qp.Address{}) {
			resp.Dest = abi.QPDest{
				IsGlobal: 1, PortNum: nic.PortNumber, DGID: to.GID, SGIDIndex: to.GIDIndex,
				FlowLabel: to.FlowLabel, HopLimit: to.HopLimit, TrafficClass: to.TrafficClass, SL: to.SL,
			}
		}
		r.output(abi.CoreOut, resp)
		return nil
	})
}

func flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

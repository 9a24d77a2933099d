package uverbs

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/mlx5"
)

var errBadSRQ = &diag.Reason{Name: "bad_srq_attr", Errno: syscall.EINVAL}

type sharedQueue struct {
	*ibcore.SRQ
	events source
}

func (s *sharedQueue) forget(*file) any {
	return abi.DestroyQueueResp{EventsReported: s.events.retire()}
}

func (s *sharedQueue) attr() abi.QuerySRQResp {
	shape := s.Queue.Shape
	return abi.QuerySRQResp{
		MaxWR: uint32(shape.Entries() - 1), MaxSGE: uint32(shape.Stride()-mlx5.SRQLinkSize) / mlx5.SegmentSize,
		SRQLimit: uint32(s.Limit()),
	}
}

func createSRQ(r *request) error {
	cmd := inputPrefix[abi.Mlx5CreateSRQ](r, abi.DriverIn)
	pd := object[*ibcore.PD](r, "pd", abi.CreateSRQPD)
	wrs, sges := uint32(r.number(abi.CreateSRQMaxWR)), uint32(r.number(abi.CreateSRQMaxSGE))
	s := &sharedQueue{events: r.asyncSource(abi.CreateSRQEventFD, r.number(abi.CreateSRQUserHandle))}
	config := ibcore.SRQConfig{
		Memory: r.ring(cmd.BufAddr, cmd.DBAddr,
			mlx5.NewRing(int(wrs)+1, mlx5.SRQLinkSize+max(int(sges), 1)*mlx5.SegmentSize)),
		OnEvent: s.events.async, UserIndex: cmd.Uidx,
	}
	var xrcd *domain
	var cq *completionQueue
	switch r.number(abi.CreateSRQType) {
	case abi.SRQBasic:
	case abi.SRQXRC:
		xrcd, cq = object[*domain](r, "xrcd", abi.CreateSRQXRCD), object[*completionQueue](r, "cq", abi.CreateSRQCQ)
	default:
		r.fail(errUnsupported.Because("rxed has no tag matching"))
	}
	return r.do(func() (err error) {
		if xrcd != nil {
			config.XRCD, config.CQ = xrcd.XRCD, cq.CQ
		}
		if s.SRQ, err = pd.CreateSRQ(config); err != nil {
			return err
		}
		r.outputHandle(abi.CreateSRQHandle, r.add(s))
		r.output(abi.CreateSRQMaxWROut, s.attr().MaxWR)
		r.output(abi.CreateSRQMaxSGEOut, s.attr().MaxSGE)
		r.output(abi.CreateSRQNumber, s.Number)
		r.output(abi.DriverOut, abi.Mlx5CreateSRQResp{SRQN: s.Number})
		return nil
	})
}

func modifySRQ(r *request) error {
	cmd := input[abi.ModifySRQ](r, abi.CoreIn)
	s := lookup[*sharedQueue](r, "srq", cmd.SRQHandle)
	return r.do(func() error {
		switch {
		case cmd.AttrMask&abi.SRQMaxWR != 0:
			return errBadSRQ.Because("srq_attr_mask has IBV_SRQ_MAX_WR, and a ConnectX cannot resize an SRQ")
		case cmd.AttrMask&abi.SRQLimit != 0:
			return s.Arm(int(cmd.SRQLimit))
		}
		return nil
	})
}

func querySRQ(r *request) error {
	s := lookup[*sharedQueue](r, "srq", input[abi.QuerySRQ](r, abi.CoreIn).SRQHandle)
	return r.do(func() error {
		r.output(abi.CoreOut, s.attr())
		return nil
	})
}

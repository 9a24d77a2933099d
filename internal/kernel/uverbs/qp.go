package uverbs

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errBadQP = &diag.Reason{Name: "bad_qp_init_attr", Errno: syscall.EINVAL}

type queuePair struct {
	*ibcore.QP
	events    source
	signalAll bool // which the library sees to
}

func (q *queuePair) forget(*file) any {
	return abi.DestroyQueueResp{EventsReported: q.events.retire()}
}

func createQP(r *request) error {
	cmd := inputPrefix[abi.Mlx5CreateQP](r, abi.DriverIn)
	flags := r.optional(abi.CreateQPFlags)
	q := &queuePair{
		events:    r.asyncSource(abi.CreateQPEventFD, r.number(abi.CreateQPUserHandle)),
		signalAll: flags&abi.QPSignalAll != 0,
	}
	config := ibcore.QPConfig{
		Type: r.qpType(cmd.Flags), UserIndex: cmd.Uidx, OnEvent: q.events.async,
		BlockOwnMulticast: flags&abi.QPBlockMulticastLoopback != 0,
	}
	r.checkQPFlags(flags, cmd.Flags)
	r.attachQP(&config)
	if config.Type != qp.XRCRecv && config.Type != qp.DCT {
		r.sizeQP(&config, &cmd, input[abi.QPCap](r, abi.CreateQPCap))
	}
	if cmd.Flags&abi.Mlx5QPScatterCQE != 0 {
		config.ScatterRecv = config.Type == qp.RC || config.Type == qp.UC || config.Type == qp.DCT
		// The data of an unsignalled READ would have no CQE to travel in.
		alwaysHasCQE := q.signalAll || cmd.Flags&abi.Mlx5QPAllowScatterCQE != 0
		config.ScatterSend = alwaysHasCQE && (config.Type == qp.RC || config.Type == qp.DCI)
	}
	if config.Type == qp.DCT {
		config.DCKey = cmd.AccessKey
	}
	if cmd.Flags&abi.Mlx5QPDCIStream != 0 {
		config.Streams = &nic.Streams{LogConcurrent: cmd.DCIStreams[0], LogFailed: cmd.DCIStreams[1]}
	}
	return r.do(func() (err error) {
		var resp abi.Mlx5CreateQPResp
		if config.Doorbell, resp.BfregIndex, err = r.sendDoorbell(&cmd); err != nil {
			return err
		}
		if q.QP, err = r.owner.CreateQP(config); err != nil {
			return err
		}
		r.outputHandle(abi.CreateQPHandle, r.add(q))
		r.output(abi.CreateQPCapOut, capsOut(config.Caps))
		r.output(abi.CreateQPNumber, uint32(q.Number))
		r.output(abi.DriverOut, resp)
		return nil
	})
}

func (r *request) qpType(driverFlags uint32) qp.Type {
	n := r.number(abi.CreateQPType)
	switch t := qp.Type(n); {
	case n == abi.QPTypeRawPacket:
		r.fail(errUnsupported.Because("rxed has no raw packet QPs"))
	case n == abi.QPTypeDriver && driverFlags&abi.Mlx5QPTypeDCT != 0:
		return qp.DCT
	case n == abi.QPTypeDriver && driverFlags&abi.Mlx5QPTypeDCI != 0:
		return qp.DCI
	case n == abi.QPTypeDriver:
		r.fail(errBadQP.Because("qp_type is IBV_QPT_DRIVER, which needs mlx5dv_create_qp and a dc_type"))
	case uint64(t) != n || !t.Valid():
		r.fail(errBadQP.Because("qp_type is %d, which is not a type of QP", n))
	}
	return qp.Type(n)
}

func (r *request) checkQPFlags(core uint64, driver uint32) {
	const knownDriver = abi.Mlx5QPScatterCQE | abi.Mlx5QPAllowScatterCQE | abi.Mlx5QPBfregIndex | abi.Mlx5QPUARPage |
		abi.Mlx5QPTypeDCT | abi.Mlx5QPTypeDCI | abi.Mlx5QPDCIStream
	core &^= abi.QPSignalAll | abi.QPBlockMulticastLoopback
	switch {
	case core != 0:
		r.fail(errUnsupported.Because("rxed has no QPs with create_flags %#x", core))
	case r.has(abi.CreateQPSourceQPN) || r.has(abi.CreateQPIndTable):
		r.fail(errUnsupported.Because("rxed has no QPs with a source_qpn or an rwq_ind_tbl"))
	case driver&abi.Mlx5QPSignature != 0:
		r.fail(errBadQP.Because("MLX5_QP_SIGNATURE is set in the environment, and rxed does not take signed WQEs"))
	case driver&^knownDriver != 0:
		r.fail(errUnsupported.Because("rxed has no QPs with mlx5 flags %#x", driver&^knownDriver))
	}
}

// attachQP finds the objects that a QP of its type depends on.
func (r *request) attachQP(config *ibcore.QPConfig) {
	cq := func(field string, id abi.AttrID) *ibcore.CQ {
		if cq := object[*completionQueue](r, field, id); cq != nil {
			return cq.CQ
		}
		return nil
	}
	if config.Type == qp.XRCRecv {
		if x := object[*domain](r, "xrcd", abi.CreateQPXRCD); x != nil {
			config.XRCD = x.XRCD
		}
		return
	}
	config.PD, config.SendCQ = object[*ibcore.PD](r, "pd", abi.CreateQPPD), cq("send_cq", abi.CreateQPSendCQ)
	if config.Type == qp.XRCSend || config.Type == qp.DCI {
		return
	}
	config.RecvCQ = cq("recv_cq", abi.CreateQPRecvCQ)
	if r.has(abi.CreateQPSRQ) {
		if s := object[*sharedQueue](r, "srq", abi.CreateQPSRQ); s != nil {
			config.SRQ = s.SRQ
		}
	}
}

func multicast(change func(*ibcore.QP, roce.GID) error) func(*request) error {
	return func(r *request) error {
		cmd := input[abi.Mcast](r, abi.CoreIn)
		q := lookup[*queuePair](r, "qp", cmd.QPHandle)
		return r.do(func() error { return change(q.QP, cmd.GID) })
	}
}

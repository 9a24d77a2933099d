package ucma

import (
	"cmp"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/roce"
)

func listen(r *request, cmd *abi.CMListenCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error { return id.Listen(int(int32(cmd.Backlog))) })
}

func connect(r *request, cmd *abi.CMConnectCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		if !cmd.ConnParam.Valid {
			return r.refuse(errMalformed.Because("the command has no parameters"))
		}
		return id.Connect(paramsOf(&cmd.ConnParam, cmd.ECE))
	})
}

// accept answers a request or, without parameters, a reply.
func accept(r *request, cmd *abi.CMAcceptCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		if !cmd.ConnParam.Valid {
			return id.Establish()
		}
		err := id.Accept(paramsOf(&cmd.ConnParam, cmd.ECE))
		if err == nil {
			id.uid = cmd.UID
		}
		return err
	})
}

func paramsOf(p *abi.CMConnParam, ece abi.CMECE) cm.Params {
	return cm.Params{
		QPN: roce.QPN(p.QPNum) & roce.MulticastQPN, SRQ: p.SRQ, FlowControl: p.FlowControl,
		ResponderResources: p.ResponderResources, InitiatorDepth: p.InitiatorDepth,
		RetryCount: p.RetryCount, RNRRetryCount: p.RNRRetryCount,
		ECE: cm.ECE(ece), PrivateData: p.PrivateData[:p.PrivateDataLen],
	}
}

func reject(r *request, cmd *abi.CMRejectCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		reason := cmp.Or(cm.RejectReason(cmd.Reason), cm.RejectConsumer)
		if reason != cm.RejectConsumer && reason != cm.RejectVendorOption {
			return r.refuse(errMalformed.Because("a program cannot give the reason %v", reason))
		}
		return id.Reject(reason, cmd.PrivateData[:cmd.PrivateDataLen])
	})
}

func notify(r *request, cmd *abi.CMNotifyCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		if cmd.Event != abi.CMNotifyEstablished {
			return r.refuse(errMalformed.Because(
				"the event is %d, and RoCE has only IBV_EVENT_COMM_EST to tell of", cmd.Event))
		}
		return id.Notify()
	})
}

func disconnect(r *request, cmd *abi.CMDisconnectCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error { return id.Disconnect() })
}

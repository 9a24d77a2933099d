package ucma

import (
	"syscall"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/kernel/codec"
)

func getEvent(r *request, cmd *abi.CMGetEventCmd) error {
	for r.events.Len() == 0 || r.withheld != nil {
		if err := r.await(); err != nil {
			r.noteCall(err)
			return err
		}
	}
	r.noteCall(nil)
	return r.core.Execute(r.call(), func() error {
		first := r.events.Front()
		e := first.Value.(*event)
		resp := e.response()
		if e.Request != nil {
			resp.ID = r.newHandle(r.channel)
		}
		if why := r.copyOut(cmd.Response, &resp); why != nil {
			return why
		}
		r.take(first)
		e.id.reported++
		if e.group != nil {
			e.group.reported++
		}
		if e.Request != nil {
			r.adopt(e.Request, resp.ID, 0).Claim()
		}
		return nil
	})
}

// await gives up the lock until something has changed. As on Linux, a thread
// sleeps on when another closes the channel; programs end that way.
func (r *request) await() error {
	if r.failed {
		return syscall.EIO
	}
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	changed := r.changed
	if r.withheld != nil {
		r.announce()
	}
	r.core.Unlock()
	defer r.core.Lock()
	if nonblocking, _ := r.proc.Nonblocking(r.fd); nonblocking {
		return syscall.EAGAIN
	}
	if r.core.Await(r.ctx, changed) != nil {
		return syscall.EINTR
	}
	return nil
}

func (e *event) response() abi.CMEventResp {
	from, p := &e.id.source, &e.Params
	if e.group != nil {
		from = &e.group.source
	}
	resp := abi.CMEventResp{
		UID: from.uid, ID: from.handle, Event: uint32(e.Type), Status: e.Status, ECE: abi.CMECE(p.ECE),
	}
	switch {
	case e.arg != nil:
		copy(resp.Param[:], e.arg)
	case e.id.Datagram():
		ud := abi.CMUDParam{QPNum: uint32(p.QPN), QKey: p.QKey}
		if e.Type == cma.Established || e.Type == cma.MulticastJoin {
			ud.AHAttr = ahAttr(e.Address)
		}
		ud.PrivateDataLen = uint8(copy(ud.PrivateData[:], p.PrivateData))
		copy(resp.Param[:], codec.Encode(&ud))
	default:
		// What the peer issues is what this end must serve, and the other way round.
		conn := abi.CMConnParam{
			QPNum: uint32(p.QPN), SRQ: p.SRQ, FlowControl: p.FlowControl,
			ResponderResources: p.InitiatorDepth, InitiatorDepth: p.ResponderResources,
			RetryCount: p.RetryCount, RNRRetryCount: p.RNRRetryCount,
		}
		conn.PrivateDataLen = uint8(copy(conn.PrivateData[:], p.PrivateData))
		copy(resp.Param[:], codec.Encode(&conn))
	}
	return resp
}

func writeEvent(r *request, cmd *abi.CMWriteEventCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		if cmd.Event != abi.CMEventUser && cmd.Event != abi.CMEventInternal {
			return r.refuse(errMalformed.Because("a program cannot raise event %d", cmd.Event))
		}
		if err := r.checkRoom(); err != nil {
			return err
		}
		r.post(&event{Event: cma.Event{Type: cma.EventType(cmd.Event), Status: cmd.Status}, id: id, arg: cmd.Arg[:]})
		return nil
	})
}

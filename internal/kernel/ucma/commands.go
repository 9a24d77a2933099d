package ucma

import (
	"encoding/binary"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
)

type command struct {
	verb string
	run  func(*request) error
}

// The room that a command's response needs. Older libraries know less of some.
var (
	handleRoom = binary.Size(abi.CMIDResp{})
	routeRoom  = binary.Size(abi.CMQueryRouteResp{}) - devIndexSize
	eventRoom  = binary.Size(abi.CMEventResp{}) - eceSize - 4
	attrRoom   = binary.Size(abi.CMQPAttr{})
)

const eceSize, devIndexSize = 8, 8

// librdmacm has two commands for several calls. It takes the newer where AF_IB
// is served, which it is not here, but also while it is finding that out.
var commands = map[abi.CMCommand]command{
	abi.CMCreateID:     serve("rdma_create_id", handleRoom, createID),
	abi.CMDestroyID:    serve("rdma_destroy_id", handleRoom, destroyID),
	abi.CMMigrateID:    serve("rdma_migrate_id", handleRoom, migrateID),
	abi.CMSetOption:    serve("rdma_set_option", 0, setOption),
	abi.CMGetEvent:     serve("rdma_get_cm_event", eventRoom, getEvent),
	abi.CMWriteEvent:   serve("rdma_write_cm_event", 0, writeEvent),
	abi.CMBindIP:       serve("rdma_bind_addr", 0, bindIP),
	abi.CMBind:         serve("rdma_bind_addr", 0, bind),
	abi.CMResolveIP:    serve("rdma_resolve_addr", 0, resolveIP),
	abi.CMResolveAddr:  serve("rdma_resolve_addr", 0, resolveAddr),
	abi.CMResolveRoute: serve("rdma_resolve_route", 0, resolveRoute),
	abi.CMQueryRoute:   serve("a query of rdma_cm", routeRoom, queryRoute),
	abi.CMQuery:        serve("a query of rdma_cm", binary.Size(abi.CMQueryPathResp{}), query),
	abi.CMInitQPAttr:   serve("rdma_init_qp_attr", attrRoom, initQPAttr),
	abi.CMListen:       serve("rdma_listen", 0, listen),
	abi.CMConnect:      serve("rdma_connect", 0, connect),
	abi.CMAccept:       serve("rdma_accept", 0, accept),
	abi.CMReject:       serve("rdma_reject", 0, reject),
	abi.CMNotify:       serve("rdma_notify", 0, notify),
	abi.CMDisconnect:   serve("rdma_disconnect", 0, disconnect),
	abi.CMJoinIPMcast:  serve("rdma_join_multicast", handleRoom, joinIP),
	abi.CMJoinMcast:    serve("rdma_join_multicast", handleRoom, join),
	abi.CMLeaveMcast:   serve("rdma_leave_multicast", handleRoom, leave),
}

// serve declares a command whose response needs room bytes.
func serve[Cmd any](verb string, room int, run func(*request, *Cmd) error) command {
	return command{verb, func(r *request) error {
		cmd := codec.Decode[Cmd](r.body)
		size := binary.Size(cmd)
		switch any(cmd).(type) {
		case abi.CMConnectCmd, abi.CMAcceptCmd:
			size -= eceSize
		}
		switch {
		case len(r.body) < size:
			return r.refuse(errMalformed.Because("the command has %d bytes, and needs %d", len(r.body), size))
		case int(r.header.Out) < room:
			return r.refuse(errNoRoom.Because(
				"the command leaves %d bytes for its response, which needs %d", r.header.Out, room))
		}
		r.args = func() string { return describe(cmd) }
		return run(r, &cmd)
	}}
}

package uverbs

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
)

var (
	// Libraries and test suites probe for features, and choose their fallback by
	// the errno: errUnknown has libibverbs try the older form of a command.
	errUnsupported = &diag.Reason{Name: "unsupported", Errno: syscall.EOPNOTSUPP, Routine: true}
	errUnknown     = &diag.Reason{Name: "unknown_method", Errno: syscall.EPROTONOSUPPORT, Routine: true}
	errProbe       = &diag.Reason{Name: "ioctl_probe", Errno: syscall.ENOSPC, Routine: true}
	errNoContext   = &diag.Reason{Name: "no_context", Errno: syscall.EINVAL}
)

// Opening takes several commands, and libmlx5 retries all but the last. Only that
// has this name, so that a fault rule for it fails one opening.
const openDevice = "ibv_open_device"

// A verb reads its arguments, and then acts within request.do.
type verb struct {
	name string // as programs call it
	run  func(*request) error
	// The last attributes that it knows, of the core and of the driver.
	core, driver abi.AttrID
}

type method struct {
	abi.Object
	abi.Method
}

var methods = map[method]verb{
	{abi.ObjectDevice, abi.MethodGetContext}: {
		"mlx5dv_open_device", getContext, abi.ContextCoreSupport, abi.DriverOut,
	},
	{abi.ObjectDevice, abi.MethodQueryContext}: {
		"ibv_import_device", queryContext, abi.ContextCoreSupport, abi.QueryContextOut,
	},
	{abi.ObjectDevice, abi.MethodQueryPort}:           {"ibv_query_port", queryPort, abi.QueryPortOut, 0},
	{abi.ObjectDevice, abi.MethodMlx5QueryPort}:       {"mlx5dv_query_port", queryMlx5Port, 0, abi.Mlx5QueryPortOut},
	{abi.ObjectDevice, abi.MethodQueryGIDEntry}:       {"ibv_query_gid", queryGID, abi.GIDEntryOut, 0},
	{abi.ObjectDevice, abi.MethodQueryGIDTable}:       {"ibv_query_gid_table", queryGIDTable, abi.GIDTableCount, 0},
	{abi.ObjectAsyncEvent, abi.MethodAllocAsyncEvent}: {openDevice, createAsyncChannel, abi.AsyncEventFD, 0},
	{abi.ObjectUAR, abi.MethodAllocUAR}:               {"mlx5dv_devx_alloc_uar", allocUAR, 0, abi.AllocUARPageID},
	{abi.ObjectUAR, abi.MethodDestroyUAR}: {
		"mlx5dv_devx_free_uar", destroy[allocatedUAR]("uar", abi.DestroyUARHandle), 0, abi.DestroyUARHandle,
	},

	{abi.ObjectPD, abi.MethodQueryPD}:    {"ibv_import_pd", queryPD, 0, abi.QueryPDNumber},
	{abi.ObjectMR, abi.MethodQueryMR}:    {"ibv_import_mr", queryMR, abi.QueryMRIOVA, 0},
	{abi.ObjectMR, abi.MethodAdviseMR}:   {"ibv_advise_mr", adviseMR, abi.AdviseMRList, 0},
	{abi.ObjectMR, abi.MethodRegDMMR}:    {"ibv_reg_dm_mr", registerDM, abi.RegDMMRRKey, 0},
	{abi.ObjectDM, abi.MethodAllocDM}:    {"ibv_alloc_dm", allocDM, abi.AllocDMAlignment, abi.AllocDMType},
	{abi.ObjectDM, abi.MethodQueryDM}:    {"ibv_import_dm", queryDM, 0, abi.QueryDMLength},
	{abi.ObjectCQ, abi.MethodCreateCQ}:   {"ibv_create_cq", createCQ, abi.CreateCQEventFD, abi.DriverOut},
	{abi.ObjectQP, abi.MethodCreateQP}:   {"ibv_create_qp", createQP, abi.CreateQPNumber, abi.DriverOut},
	{abi.ObjectSRQ, abi.MethodCreateSRQ}: {"ibv_create_srq", createSRQ, abi.CreateSRQNumber, abi.DriverOut},

	{abi.ObjectDevice, abi.MethodQueryPortSpeed}: {"ibv_query_port_speed", queryPortSpeed, abi.PortSpeedOut, 0},
	{abi.ObjectMR, abi.MethodRegMR}:              {"ibv_reg_mr", registerMREx, abi.RegMRRKey, 0},

	{abi.ObjectPD, abi.MethodDestroyPD}:     destructor[*ibcore.PD]("ibv_dealloc_pd", "pd"),
	{abi.ObjectMR, abi.MethodDestroyMR}:     destructor[*region]("ibv_dereg_mr", "mr"),
	{abi.ObjectMW, abi.MethodDestroyMW}:     destructor[*ibcore.MW]("ibv_dealloc_mw", "mw"),
	{abi.ObjectDM, abi.MethodFreeDM}:        destructor[*deviceMemory]("ibv_free_dm", "dm"),
	{abi.ObjectAH, abi.MethodDestroyAH}:     destructor[*ibcore.AH]("ibv_destroy_ah", "ah"),
	{abi.ObjectCQ, abi.MethodDestroyCQ}:     destructor[*completionQueue]("ibv_destroy_cq", "cq"),
	{abi.ObjectQP, abi.MethodDestroyQP}:     destructor[*queuePair]("ibv_destroy_qp", "qp"),
	{abi.ObjectSRQ, abi.MethodDestroySRQ}:   destructor[*sharedQueue]("ibv_destroy_srq", "srq"),
	{abi.ObjectXRCD, abi.MethodDestroyXRCD}: destructor[*domain]("ibv_close_xrcd", "xrcd"),

	{abi.ObjectDevx, abi.MethodDevxGeneral}:   {"mlx5dv_devx_general_cmd", devxGeneral, 0, abi.DevxGeneralOut},
	{abi.ObjectDevx, abi.MethodDevxQueryUAR}:  {"mlx5dv_devx_alloc_uar", queryUAR, 0, abi.QueryUARNumber},
	{abi.ObjectDevx, abi.MethodDevxQueryEQN}:  {"mlx5dv_devx_query_eqn", queryEQN, 0, abi.QueryEQNNumber},
	{abi.ObjectDevx, abi.MethodDevxSubscribe}: {"mlx5dv_devx_subscribe_devx_event", subscribe, 0, abi.SubscribeCookie},

	{abi.ObjectDevxObj, abi.MethodDevxCreate}:     {"mlx5dv_devx_obj_create", devxCreate, 0, abi.DevxOut},
	{abi.ObjectDevxObj, abi.MethodDevxDestroy}:    {"mlx5dv_devx_obj_destroy", devxDestroy, 0, abi.DevxHandle},
	{abi.ObjectDevxObj, abi.MethodDevxModify}:     {"mlx5dv_devx_obj_modify", devxModify, 0, abi.DevxOut},
	{abi.ObjectDevxObj, abi.MethodDevxQuery}:      {"mlx5dv_devx_obj_query", devxQuery, 0, abi.DevxOut},
	{abi.ObjectDevxObj, abi.MethodDevxAsyncQuery}: {"mlx5dv_devx_obj_query_async", asyncQuery, 0, abi.AsyncQueryLength},

	{abi.ObjectDevxUmem, abi.MethodRegUmem}:   {"mlx5dv_devx_umem_reg", registerUmem, 0, abi.UmemDmabuf},
	{abi.ObjectDevxUmem, abi.MethodDeregUmem}: {"mlx5dv_devx_umem_dereg", deregisterUmem, 0, abi.UmemHandle},

	{abi.ObjectDevxCmdFD, abi.MethodAllocCmdFD}: {
		"mlx5dv_devx_create_cmd_comp", createQueryChannel, 0, abi.DevxChannelFD,
	},
	{abi.ObjectDevxEventFD, abi.MethodAllocEventFD}: {
		"mlx5dv_devx_create_event_channel", createDevxChannel, 0, abi.DevxChannelFlags,
	},

	{abi.ObjectMR, abi.MethodRegDmabufMR}:          lacking("ibv_reg_dmabuf_mr", "dma-buf memory"),
	{abi.ObjectDM, abi.MethodMapDMOp}:              lacking("mlx5dv_dm_map_op_addr", "operations on device memory"),
	{abi.ObjectWQ, abi.MethodCreateWQ}:             lacking("ibv_create_wq", "work queues"),
	{abi.ObjectCounters, abi.MethodCreateCounters}: lacking("ibv_create_counters", "flow counters"),
}

// lackingObjects are those of which rxed has no method at all.
var lackingObjects = map[abi.Object]verb{
	abi.ObjectFlow:        lacking("mlx5dv_create_flow", "flow steering"),
	abi.ObjectFlowAction:  lacking("mlx5dv_create_flow_action", "flow steering"),
	abi.ObjectFlowMatcher: lacking("mlx5dv_create_flow_matcher", "flow steering"),
	abi.ObjectVAR:         lacking("mlx5dv_alloc_var", "virtio access regions"),
	abi.ObjectPacing:      lacking("mlx5dv_pp_alloc", "packet pacing"),
}

var commands = map[abi.Command]verb{
	abi.CmdQueryDevice:                   command("ibv_query_device", queryDevice),
	abi.CmdQueryDevice | abi.CmdExtended: command("ibv_query_device", queryDevice),
	abi.CmdAllocPD:                       command("ibv_alloc_pd", allocPD),
	abi.CmdRegMR:                         command("ibv_reg_mr", registerMR),
	abi.CmdReregMR:                       command("ibv_rereg_mr", reregisterMR),
	abi.CmdAllocMW:                       command("ibv_alloc_mw", allocMW),
	abi.CmdCreateAH:                      command("ibv_create_ah", createAH),
	abi.CmdCreateCompChannel:             command("ibv_create_comp_channel", createCompChannel),
	abi.CmdResizeCQ:                      command("ibv_resize_cq", resizeCQ),
	abi.CmdModifyCQ:                      command("ibv_modify_cq", modifyCQ),
	abi.CmdModifyQP:                      command("ibv_modify_qp", modifyQP),
	abi.CmdModifyQP | abi.CmdExtended:    command("ibv_modify_qp", modifyQP),
	abi.CmdQueryQP:                       command("ibv_query_qp", queryQP),
	abi.CmdAttachMcast:                   command("ibv_attach_mcast", multicast((*ibcore.QP).Attach)),
	abi.CmdDetachMcast:                   command("ibv_detach_mcast", multicast((*ibcore.QP).Detach)),
	abi.CmdModifySRQ:                     command("ibv_modify_srq", modifySRQ),
	abi.CmdQuerySRQ:                      command("ibv_query_srq", querySRQ),
	abi.CmdOpenXRCD:                      command("ibv_open_xrcd", openXRCD),
	abi.CmdOpenQP:                        command("ibv_open_qp", openQP),

	abi.CmdCreateFlow:     lacking("ibv_create_flow", "flow steering"),
	abi.CmdCreateIndTable: lacking("ibv_create_rwq_ind_table", "receive-side scaling"),
}

func command(name string, run func(*request) error) verb {
	return verb{name, run, abi.WriteCmd, abi.DriverOut}
}

func destructor[T any](name, field string) verb {
	return verb{name, destroy[T](field, abi.DestroyHandle), abi.DestroyResp, 0}
}

func lacking(name, feature string) verb {
	return refusal(name, errUnsupported.Because("rxed has no %s", feature))
}

func refusal(name string, why error) verb {
	return verb{name, func(r *request) error { return r.refuse(why) }, abi.DriverIn - 1, ^abi.AttrID(0)}
}

func (r *request) serve() error {
	r.read()
	if r.err != nil {
		return r.refuse(r.err)
	}
	v := r.find()
	r.verb = v.name
	for _, a := range r.attrs {
		known := a.ID <= v.core || a.ID >= abi.DriverIn && a.ID <= v.driver
		if !known && a.Flags&abi.AttrMandatory != 0 {
			return r.refuse(errUnknown.Because("rxed does not know its attribute %#x", a.ID))
		}
	}
	return v.run(r)
}

func (r *request) find() verb {
	m := method{r.header.Object, r.header.Method}
	v, ok := methods[m]
	if m == (method{abi.ObjectDevice, abi.MethodInvokeWrite}) {
		cmd := abi.Command(r.number(abi.WriteCmd))
		if !r.has(abi.CoreIn) {
			return refusal(r.verb,
				errProbe.Because("command %#x has no arguments, which is how libibverbs asks whether ioctls work", cmd))
		}
		v, ok = commands[cmd]
		if !ok {
			return unknownCommand(cmd)
		}
	} else if !ok {
		v, ok = lackingObjects[m.Object]
		if !ok {
			return refusal(r.verb,
				errUnknown.Because("rxed does not know method %#x of object %#x", m.Method, m.Object))
		}
	}
	if !r.hasContext && m != (method{abi.ObjectDevice, abi.MethodGetContext}) {
		return refusal(v.name, errNoContext.Because("the descriptor has no context; it must come from ibv_open_device"))
	}
	return v
}

// do runs act under the fabric's lock, unless an argument was bad. It copies the
// outputs to the program afterwards, since their pages may be slow to fault in.
func (r *request) do(act func() error) error {
	err := r.owner.Do(r.call(), func() error {
		if r.err == nil {
			r.fail(act())
		}
		return r.abandonOnError()
	})
	if err != nil {
		return err
	}
	r.commit()
	if r.err == nil {
		return nil
	}
	core := r.device().Core()
	core.Lock()
	defer core.Unlock()
	err = r.abandonOnError()
	core.ReportRefusal(r.call(), err)
	return err
}

// abandonOnError takes back what a failed request made, and returns its error.
func (r *request) abandonOnError() error {
	if r.err != nil && r.undo != nil {
		r.undo()
	}
	return r.err
}

// refuse ends the request where explanations see it.
func (r *request) refuse(why error) error {
	return r.do(func() error { return why })
}

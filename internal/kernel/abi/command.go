package abi

// Command is a verb of the older interface, which had one write(2) for each.
// Those that never became methods now arrive through MethodInvokeWrite.
type Command uint32

// The commands.
const (
	CmdGetContext        Command = 0  // IB_USER_VERBS_CMD_GET_CONTEXT
	CmdQueryDevice       Command = 1  // IB_USER_VERBS_CMD_QUERY_DEVICE
	CmdAllocPD           Command = 3  // IB_USER_VERBS_CMD_ALLOC_PD
	CmdCreateAH          Command = 5  // IB_USER_VERBS_CMD_CREATE_AH
	CmdRegMR             Command = 9  // IB_USER_VERBS_CMD_REG_MR
	CmdReregMR           Command = 11 // IB_USER_VERBS_CMD_REREG_MR
	CmdAllocMW           Command = 14 // IB_USER_VERBS_CMD_ALLOC_MW
	CmdCreateCompChannel Command = 17 // IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL
	CmdResizeCQ          Command = 19 // IB_USER_VERBS_CMD_RESIZE_CQ
	CmdCreateQP          Command = 24 // IB_USER_VERBS_CMD_CREATE_QP
	CmdQueryQP           Command = 25 // IB_USER_VERBS_CMD_QUERY_QP
	CmdModifyQP          Command = 26 // IB_USER_VERBS_CMD_MODIFY_QP
	CmdAttachMcast       Command = 30 // IB_USER_VERBS_CMD_ATTACH_MCAST
	CmdDetachMcast       Command = 31 // IB_USER_VERBS_CMD_DETACH_MCAST
	CmdCreateSRQ         Command = 32 // IB_USER_VERBS_CMD_CREATE_SRQ
	CmdModifySRQ         Command = 33 // IB_USER_VERBS_CMD_MODIFY_SRQ
	CmdQuerySRQ          Command = 34 // IB_USER_VERBS_CMD_QUERY_SRQ
	CmdOpenXRCD          Command = 37 // IB_USER_VERBS_CMD_OPEN_XRCD
	CmdCreateXRCSRQ      Command = 39 // IB_USER_VERBS_CMD_CREATE_XSRQ
	CmdOpenQP            Command = 40 // IB_USER_VERBS_CMD_OPEN_QP

	// CmdExtended is added to a command's number for its second version, and
	// is part of the number of those below.
	CmdExtended       Command = 1 << 31          // IB_USER_VERBS_CMD_FLAG_EXTENDED
	CmdCreateFlow             = CmdExtended | 50 // 1u << 31 | IB_USER_VERBS_EX_CMD_CREATE_FLOW
	CmdCreateIndTable         = CmdExtended | 55 // 1u << 31 | IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL
	CmdModifyCQ               = CmdExtended | 57 // 1u << 31 | IB_USER_VERBS_EX_CMD_MODIFY_CQ
)

// HandleResp is struct ib_uverbs_alloc_pd_resp, and the whole response to any
// other command that returns just a handle or a descriptor.
type HandleResp struct {
	Handle uint32 `c:"pd_handle"`
}

// AsyncEvent is struct ib_uverbs_async_event_desc.
type AsyncEvent struct {
	Element   uint64 // the user handle of a CQ, QP or SRQ, or a port number
	EventType uint32
	_         uint32
}

// CompEvent is struct ib_uverbs_comp_event_desc.
type CompEvent struct {
	CQHandle uint64 // the user handle
}

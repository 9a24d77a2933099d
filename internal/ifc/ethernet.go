package ifc

// SQC is the context of an Ethernet send queue.
var SQC = define[struct {
	Struct `ifc:"sqc,0x780"`

	Rlky                 Field `ifc:"rlky,0x0,1"`
	FRE                  Field `ifc:"fre,0x2,1"`
	FlushInErrorEn       Field `ifc:"flush_in_error_en,0x3,1"`
	AllowMultiPktSendWQE Field `ifc:"allow_multi_pkt_send_wqe,0x4,1"`
	MinWQEInlineMode     Field `ifc:"min_wqe_inline_mode,0x5,3"`
	State                Field `ifc:"state,0x8,4"` // a QueueState
	RegUMR               Field `ifc:"reg_umr,0xc,1"`
	UserIndex            Field `ifc:"user_index,0x28,24"`
	CQN                  Field `ifc:"cqn,0x48,24"`
	TISLstSz             Field `ifc:"tis_lst_sz,0x100,16"`
	TISNum0              Field `ifc:"tis_num_0,0x168,24"`
	WQ                   Field `ifc:"wq,0x180,0x600,open"`
}]()

// CreateSQIn is the input of CREATE_SQ.
var CreateSQIn = define[struct {
	Struct `ifc:"create_sq_in,0x880"`

	SQC Field `ifc:"ctx,0x100,0x780,open"`
}]()

// ModifySQIn is the input of MODIFY_SQ.
var ModifySQIn = define[struct {
	Struct `ifc:"modify_sq_in,0x880"`

	SQState       Field `ifc:"sq_state,0x40,4"` // the state that it leaves
	SQN           Field `ifc:"sqn,0x48,24"`
	ModifyBitmask Field `ifc:"modify_bitmask,0x80,64"`
	SQC           Field `ifc:"ctx,0x100,0x780,open"`
}]()

// QuerySQOut answers QUERY_SQ.
var QuerySQOut = define[struct {
	Struct `ifc:"query_sq_out,0x880"`

	SQC Field `ifc:"sq_context,0x100,0x780,open"`
}]()

// RQC is the context of an Ethernet receive queue.
var RQC = define[struct {
	Struct `ifc:"rqc,0x780"`

	Rlky           Field `ifc:"rlky,0x0,1"`
	ScatterFCS     Field `ifc:"scatter_fcs,0x2,1"`
	VSD            Field `ifc:"vsd,0x3,1"`         // leave VLAN tags in the frame
	MemRQType      Field `ifc:"mem_rq_type,0x4,4"` // 0 has its own ring, 1 uses an RMP
	State          Field `ifc:"state,0x8,4"`       // a QueueState
	FlushInErrorEn Field `ifc:"flush_in_error_en,0xd,1"`
	UserIndex      Field `ifc:"user_index,0x28,24"`
	CQN            Field `ifc:"cqn,0x48,24"`
	CounterSetID   Field `ifc:"counter_set_id,0x60,8"`
	RMPN           Field `ifc:"rmpn,0x88,24"`
	WQ             Field `ifc:"wq,0x180,0x600,open"`
}]()

// CreateRQIn is the input of CREATE_RQ.
var CreateRQIn = define[struct {
	Struct `ifc:"create_rq_in,0x880"`

	RQC Field `ifc:"ctx,0x100,0x780,open"`
}]()

// ModifyRQIn is the input of MODIFY_RQ.
var ModifyRQIn = define[struct {
	Struct `ifc:"modify_rq_in,0x880"`

	RQState       Field `ifc:"rq_state,0x40,4"` // the state that it leaves
	RQN           Field `ifc:"rqn,0x48,24"`
	ModifyBitmask Field `ifc:"modify_bitmask,0x80,64"`
	RQC           Field `ifc:"ctx,0x100,0x780,open"`
}]()

// QueryRQOut answers QUERY_RQ.
var QueryRQOut = define[struct {
	Struct `ifc:"query_rq_out,0x880"`

	RQC Field `ifc:"rq_context,0x100,0x780,open"`
}]()

// RQTC is the context of an RQ table, over which received flows are spread.
var RQTC = define[struct {
	Struct `ifc:"rqtc,0x780"`

	RQTMaxSize    Field `ifc:"rqt_max_size,0xb0,16"`
	RQTActualSize Field `ifc:"rqt_actual_size,0xd0,16"`
	RQNum         Field `ifc:"rq_num,0x780,32,array"` // an RQ's number is the low 24 bits of each
}]()

// CreateRQTIn is the input of CREATE_RQT.
var CreateRQTIn = define[struct {
	Struct `ifc:"create_rqt_in,0x880"`

	RQTC Field `ifc:"rqt_context,0x100,0x780,open"`
}]()

// ModifyRQTIn is the input of MODIFY_RQT.
var ModifyRQTIn = define[struct {
	Struct `ifc:"modify_rqt_in,0x880"`

	RQTN    Field `ifc:"rqtn,0x48,24"`
	Bitmask Field `ifc:"bitmask,0x80,64"` // 1 changes the list
	RQTC    Field `ifc:"ctx,0x100,0x780,open"`
}]()

// TIRC is the context of a transport interface for receiving, which picks an RQ for each frame.
var TIRC = define[struct {
	Struct `ifc:"tirc,0x780"`

	DispType        Field `ifc:"disp_type,0x20,4"` // 0 names an RQ, 1 an RQ table
	InlineRQN       Field `ifc:"inline_rqn,0xe8,24"`
	IndirectTable   Field `ifc:"indirect_table,0x108,24"`
	SelfLBBlock     Field `ifc:"self_lb_block,0x126,2"`
	TransportDomain Field `ifc:"transport_domain,0x128,24"`
}]()

// CreateTIRIn is the input of CREATE_TIR.
var CreateTIRIn = define[struct {
	Struct `ifc:"create_tir_in,0x880"`

	TIRC Field `ifc:"ctx,0x100,0x780"`
}]()

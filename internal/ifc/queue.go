package ifc

// CQC is the context of a completion queue.
var CQC = define[struct {
	Struct `ifc:"cqc,0x200"`

	Status          Field `ifc:"status,0x0,4"`
	DBRUmemValid    Field `ifc:"dbr_umem_valid,0x6,1"`
	CQESz           Field `ifc:"cqe_sz,0x8,3"` // 0 is 64 bytes, 1 is 128
	CC              Field `ifc:"cc,0xb,1"`     // collapsed: every CQE goes to entry 0
	OI              Field `ifc:"oi,0xe,1"`     // ignore overruns
	CQPeriodMode    Field `ifc:"cq_period_mode,0xf,2"`
	CQECompEn       Field `ifc:"cqe_comp_en,0x11,1"`
	ST              Field `ifc:"st,0x14,4"`
	DBRUmemID       Field `ifc:"dbr_umem_id,0x20,32" from:"ucx"`
	PageOffset      Field `ifc:"page_offset,0x54,6"`
	LogCQSize       Field `ifc:"log_cq_size,0x63,5"`
	UARPage         Field `ifc:"uar_page,0x68,24"`
	CQPeriod        Field `ifc:"cq_period,0x84,12"`
	CQMaxCount      Field `ifc:"cq_max_count,0x90,16"`
	EQN             Field `ifc:"c_eqn_or_apu_element,0xa0,32"`
	LogPageSize     Field `ifc:"log_page_size,0xc3,5"`
	ConsumerCounter Field `ifc:"consumer_counter,0x148,24"`
	ProducerCounter Field `ifc:"producer_counter,0x168,24"`
	DBRAddr         Field `ifc:"dbr_addr,0x1c0,64"`
}]()

// CreateCQIn is the input of CREATE_CQ.
var CreateCQIn = define[struct {
	Struct `ifc:"create_cq_in,0x880"`

	CQC          Field `ifc:"cq_context,0x80,0x200"`
	CQUmemOffset Field `ifc:"cq_umem_offset,0x280,64" from:"ucx"`
	CQUmemID     Field `ifc:"cq_umem_id,0x2c0,32" from:"ucx"`
	CQUmemValid  Field `ifc:"cq_umem_valid,0x2e0,1"`
	PAS          Field `ifc:"pas,0x880,64,array"`
}]()

// ModifyCQIn is the input of MODIFY_CQ. An op_mod of 0 changes moderation, and 1 resizes.
var ModifyCQIn = define[struct {
	Struct `ifc:"modify_cq_in,0x880"`

	CQN         Field `ifc:"cqn,0x48,24"`
	FieldSelect Field `ifc:"modify_field_select_resize_field_select,0x60,32"`
	CQC         Field `ifc:"cq_context,0x80,0x200"`
	CQUmemValid Field `ifc:"cq_umem_valid,0x2e0,1"`
	PAS         Field `ifc:"pas,0x880,64,array"`
}]()

// QueryCQOut answers QUERY_CQ.
var QueryCQOut = define[struct {
	Struct `ifc:"query_cq_out,0x880"`

	CQC Field `ifc:"cq_context,0x80,0x200"`
	PAS Field `ifc:"pas,0x880,64,array"`
}]()

// WQ is a work queue: the ring of an RMP, an RQ or an SQ.
var WQ = define[struct {
	Struct `ifc:"wq,0x600"`

	WQType         Field `ifc:"wq_type,0x0,4"` // a WQType
	WQSignature    Field `ifc:"wq_signature,0x4,1"`
	EndPaddingMode Field `ifc:"end_padding_mode,0x5,2"`
	PageOffset     Field `ifc:"page_offset,0x2b,5"`
	LWM            Field `ifc:"lwm,0x30,16"` // the limit that raises EventSRQLimit
	PD             Field `ifc:"pd,0x48,24"`
	UARPage        Field `ifc:"uar_page,0x68,24"`
	DBRAddr        Field `ifc:"dbr_addr,0x80,64"`
	HWCounter      Field `ifc:"hw_counter,0xc0,32"`
	SWCounter      Field `ifc:"sw_counter,0xe0,32"`
	LogWQStride    Field `ifc:"log_wq_stride,0x10c,4"`
	LogWQPGSz      Field `ifc:"log_wq_pg_sz,0x113,5"`
	LogWQSz        Field `ifc:"log_wq_sz,0x11b,5"`
	DBRUmemValid   Field `ifc:"dbr_umem_valid,0x120,1"`
	WQUmemValid    Field `ifc:"wq_umem_valid,0x121,1"`
	DBRUmemID      Field `ifc:"dbr_umem_id,0x140,32" from:"ucx"`
	WQUmemID       Field `ifc:"wq_umem_id,0x160,32" from:"ucx"`
	PAS            Field `ifc:"pas,0x600,64,array"`
}]()

// RMPC is the context of a receive memory pool, which is firmware's name for a shared receive queue.
var RMPC = define[struct {
	Struct `ifc:"rmpc,0x780"`

	State             Field `ifc:"state,0x8,4"`                 // a QueueState
	BasicCyclicRcvWQE Field `ifc:"basic_cyclic_rcv_wqe,0x20,1"` // entries have no link segment
	WQ                Field `ifc:"wq,0x180,0x600,open"`
}]()

// CreateRMPIn is the input of CREATE_RMP.
var CreateRMPIn = define[struct {
	Struct `ifc:"create_rmp_in,0x880"`

	RMPC Field `ifc:"ctx,0x100,0x780,open"`
}]()

// ModifyRMPIn is the input of MODIFY_RMP.
var ModifyRMPIn = define[struct {
	Struct `ifc:"modify_rmp_in,0x880"`

	RMPState Field `ifc:"rmp_state,0x40,4"`
	RMPN     Field `ifc:"rmpn,0x48,24"`
	Bitmask  Field `ifc:"bitmask,0x80,64"` // 1 changes lwm
	RMPC     Field `ifc:"ctx,0x100,0x780,open"`
}]()

// QueryRMPOut answers QUERY_RMP.
var QueryRMPOut = define[struct {
	Struct `ifc:"query_rmp_out,0x880"`

	RMPC Field `ifc:"rmp_context,0x100,0x780,open"`
}]()

// XRCSRQC is the context of a shared receive queue that XRC senders name by number.
var XRCSRQC = define[struct {
	Struct `ifc:"xrc_srqc,0x200"`

	State         Field `ifc:"state,0x0,4"`
	LogXRCSRQSize Field `ifc:"log_xrc_srq_size,0x4,4"`
	WQSignature   Field `ifc:"wq_signature,0x20,1"`
	LogRQStride   Field `ifc:"log_rq_stride,0x25,3"`
	XRCD          Field `ifc:"xrcd,0x28,24"`
	PageOffset    Field `ifc:"page_offset,0x40,6"`
	DBRUmemValid  Field `ifc:"dbr_umem_valid,0x47,1"`
	CQN           Field `ifc:"cqn,0x48,24"`
	LogPageSize   Field `ifc:"log_page_size,0x82,6"`
	UserIndex     Field `ifc:"user_index,0x88,24"`
	PD            Field `ifc:"pd,0xc8,24"`
	LWM           Field `ifc:"lwm,0xe0,16"`
	WQECnt        Field `ifc:"wqe_cnt,0xf0,16"`
	DBRecordAddrH Field `ifc:"db_record_addr_h,0x140,32"`
	DBRecordAddrL Field `ifc:"db_record_addr_l,0x160,30"` // without its two low bits
}]()

// CreateXRCSRQIn is the input of CREATE_XRC_SRQ.
var CreateXRCSRQIn = define[struct {
	Struct `ifc:"create_xrc_srq_in,0x880"`

	XRCSRQC         Field `ifc:"xrc_srq_context_entry,0x80,0x200"`
	XRCSRQUmemValid Field `ifc:"xrc_srq_umem_valid,0x2e0,1"`
	PAS             Field `ifc:"pas,0x880,64,array"`
}]()

// QueryXRCSRQOut answers QUERY_XRC_SRQ.
var QueryXRCSRQOut = define[struct {
	Struct `ifc:"query_xrc_srq_out,0x880"`

	XRCSRQC Field `ifc:"xrc_srq_context_entry,0x80,0x200"`
}]()

// ArmSRQIn is the input of ARM_RQ and ARM_XRC_SRQ.
var ArmSRQIn = define[struct {
	Struct `ifc:"arm_rq_in,0x80"`

	SRQNumber Field `ifc:"srq_number,0x48,24"`
	LWM       Field `ifc:"lwm,0x70,16"`
}]()

// EQC is the context of an event queue.
var EQC = define[struct {
	Struct `ifc:"eqc,0x200"`

	Status          Field `ifc:"status,0x0,4"`
	EC              Field `ifc:"ec,0xd,1"`
	OI              Field `ifc:"oi,0xe,1"`
	ST              Field `ifc:"st,0x14,4"`
	PageOffset      Field `ifc:"page_offset,0x54,6"`
	LogEQSize       Field `ifc:"log_eq_size,0x63,5"`
	UARPage         Field `ifc:"uar_page,0x68,24"`
	Intr            Field `ifc:"intr,0xb4,12"` // the MSI-X vector
	LogPageSize     Field `ifc:"log_page_size,0xc3,5"`
	ConsumerCounter Field `ifc:"consumer_counter,0x148,24"`
	ProducerCounter Field `ifc:"producer_counter,0x168,24"`
}]()

// CreateEQIn is the input of CREATE_EQ.
var CreateEQIn = define[struct {
	Struct `ifc:"create_eq_in,0x880"`

	EQC          Field `ifc:"eq_context_entry,0x80,0x200"`
	EventBitmask Field `ifc:"event_bitmask,0x2c0,0x100"` // four words of 64 bits; the first has types 0 to 63
	PAS          Field `ifc:"pas,0x880,64,array"`
}]()

// QueryEQOut answers QUERY_EQ.
var QueryEQOut = define[struct {
	Struct `ifc:"query_eq_out,0x880"`

	EQC Field `ifc:"eq_context_entry,0x80,0x200"`
}]()

package ifc

// QPC is the context of a queue pair.
var QPC = define[struct {
	Struct `ifc:"qpc,0x740"`

	State                   Field `ifc:"state,0x0,4"` // a QPState
	LAGTXPortAffinity       Field `ifc:"lag_tx_port_affinity,0x4,4"`
	ST                      Field `ifc:"st,0x8,8"` // a ServiceType
	PMState                 Field `ifc:"pm_state,0x13,2"`
	OffloadType             Field `ifc:"offload_type,0x18,4"`
	EndPaddingMode          Field `ifc:"end_padding_mode,0x1c,2"`
	WQSignature             Field `ifc:"wq_signature,0x20,1"`
	BlockLBMC               Field `ifc:"block_lb_mc,0x21,1"`
	DrainSigerr             Field `ifc:"drain_sigerr,0x25,1"` // stop in SQD after a signature error
	PD                      Field `ifc:"pd,0x28,24"`
	MTU                     Field `ifc:"mtu,0x40,3"`
	LogMsgMax               Field `ifc:"log_msg_max,0x43,5"`
	LogRQSize               Field `ifc:"log_rq_size,0x49,4"`
	LogRQStride             Field `ifc:"log_rq_stride,0x4d,3"` // an entry has 16 << n bytes
	NoSQ                    Field `ifc:"no_sq,0x50,1"`
	LogSQSize               Field `ifc:"log_sq_size,0x51,4"` // in blocks of 64 bytes
	TSFormat                Field `ifc:"ts_format,0x58,2"`
	Rlky                    Field `ifc:"rlky,0x5b,1"` // the reserved lkey may be used
	ULPStatelessOffloadMode Field `ifc:"ulp_stateless_offload_mode,0x5c,4"`
	CounterSetID            Field `ifc:"counter_set_id,0x60,8"`
	UARPage                 Field `ifc:"uar_page,0x68,24"`
	UserIndex               Field `ifc:"user_index,0x88,24"`
	LogPageSize             Field `ifc:"log_page_size,0xa3,5"` // a page of the rings has 4096 << n bytes
	RemoteQPN               Field `ifc:"remote_qpn,0xa8,24"`
	PrimaryAddressPath      Field `ifc:"primary_address_path,0xc0,0x160"` // an ADS
	SecondaryAddressPath    Field `ifc:"secondary_address_path,0x220,0x160"`
	LogAckReqFreq           Field `ifc:"log_ack_req_freq,0x380,4"`
	LogSRAMax               Field `ifc:"log_sra_max,0x388,3"` // READs and atomics in flight, as requester
	RetryCount              Field `ifc:"retry_count,0x38d,3"`
	RNRRetry                Field `ifc:"rnr_retry,0x390,3"`
	FRE                     Field `ifc:"fre,0x394,1"` // fast registration is allowed
	NextSendPSN             Field `ifc:"next_send_psn,0x3c8,24"`
	LogNumDCIStreamChannels Field `ifc:"log_num_dci_stream_channels,0x3e3,5"`
	CQNSnd                  Field `ifc:"cqn_snd,0x3e8,24"`
	LogNumDCIErroredStreams Field `ifc:"log_num_dci_errored_streams,0x403,5"`
	DETHSQPN                Field `ifc:"deth_sqpn,0x408,24"`
	LastAckedPSN            Field `ifc:"last_acked_psn,0x448,24"`
	SSN                     Field `ifc:"ssn,0x468,24"`
	LogRRAMax               Field `ifc:"log_rra_max,0x488,3"` // and as responder
	AtomicMode              Field `ifc:"atomic_mode,0x48c,4"`
	RRE                     Field `ifc:"rre,0x490,1"`         // remote reads are enabled
	RWE                     Field `ifc:"rwe,0x491,1"`         // remote writes
	RAE                     Field `ifc:"rae,0x492,1"`         // remote atomics
	PageOffset              Field `ifc:"page_offset,0x494,6"` // of the rings in their first page, in 64ths of it
	CDSlaveReceive          Field `ifc:"cd_slave_receive,0x49d,1"`
	CDSlaveSend             Field `ifc:"cd_slave_send,0x49e,1"`
	CDMaster                Field `ifc:"cd_master,0x49f,1"`
	MinRNRNAK               Field `ifc:"min_rnr_nak,0x4a3,5"`
	NextRcvPSN              Field `ifc:"next_rcv_psn,0x4a8,24"`
	XRCD                    Field `ifc:"xrcd,0x4c8,24"`
	CQNRcv                  Field `ifc:"cqn_rcv,0x4e8,24"`
	DBRAddr                 Field `ifc:"dbr_addr,0x500,64"` // of the doorbell record; in a umem, an offset
	QKey                    Field `ifc:"q_key,0x540,32"`
	RQType                  Field `ifc:"rq_type,0x565,3"` // an RQType
	SRQN                    Field `ifc:"srqn_rmpn_xrqn,0x568,24"`
	RMSN                    Field `ifc:"rmsn,0x588,24"`
	HWSQWQEBBCounter        Field `ifc:"hw_sq_wqebb_counter,0x5a0,16"`
	SWSQWQEBBCounter        Field `ifc:"sw_sq_wqebb_counter,0x5b0,16"`
	HWRQCounter             Field `ifc:"hw_rq_counter,0x5c0,32"`
	SWRQCounter             Field `ifc:"sw_rq_counter,0x5e0,32"`
	CSReq                   Field `ifc:"cs_req,0x630,8"` // scatter responses to the CQE: 0x11 for 32 bytes, 0x22 for 64
	CSRes                   Field `ifc:"cs_res,0x638,8"` // and received messages: 1 and 2
	DCAccessKey             Field `ifc:"dc_access_key,0x640,64"`
	DBRUmemValid            Field `ifc:"dbr_umem_valid,0x683,1"`
	DBRUmemID               Field `ifc:"dbr_umem_id,0x720,32" from:"libmlx5"`
}]()

// QPCExt is the part of a QP's context that was added later.
var QPCExt = define[struct {
	Struct `ifc:"qpc_ext,0x600" from:"libmlx5"`

	MMO                Field `ifc:"mmo,0x2,1"`                     // memcpy WQEs are allowed
	DCIStreamChannelID Field `ifc:"dci_stream_channel_id,0x10,16"` // the stream to reset
}]()

// ADS is an address path: the way to a QP's peer.
var ADS = define[struct {
	Struct `ifc:"ads,0x160"`

	FL           Field `ifc:"fl,0x0,1"` // force loopback
	PKeyIndex    Field `ifc:"pkey_index,0x10,16"`
	GRH          Field `ifc:"grh,0x28,1"`
	RLID         Field `ifc:"rlid,0x30,16"`
	AckTimeout   Field `ifc:"ack_timeout,0x40,5"`
	SrcAddrIndex Field `ifc:"src_addr_index,0x48,8"` // in the GID table
	StatRate     Field `ifc:"stat_rate,0x54,4"`
	HopLimit     Field `ifc:"hop_limit,0x58,8"`
	TClass       Field `ifc:"tclass,0x64,8"`
	FlowLabel    Field `ifc:"flow_label,0x6c,20"`
	RGID         Field `ifc:"rgid_rip,0x80,128"`
	ECN          Field `ifc:"ecn,0x108,2"`
	DSCP         Field `ifc:"dscp,0x10a,6"`
	UDPSport     Field `ifc:"udp_sport,0x110,16"`
	EthPrio      Field `ifc:"eth_prio,0x121,3"`
	SL           Field `ifc:"sl,0x124,4"`
	VHCAPortNum  Field `ifc:"vhca_port_num,0x128,8"`
	RMACHigh     Field `ifc:"rmac_47_32,0x130,16"`
	RMACLow      Field `ifc:"rmac_31_0,0x140,32"`
}]()

// CreateQPIn is the input of CREATE_QP. The rings are in a umem, or else in the pages that PAS lists.
var CreateQPIn = define[struct {
	Struct `ifc:"create_qp_in,0x880"`

	InputQPN     Field `ifc:"input_qpn,0x48,24"`
	OptParamMask Field `ifc:"opt_param_mask,0x80,32"`
	ECE          Field `ifc:"ece,0xa0,32"`
	QPC          Field `ifc:"qpc,0xc0,0x740"`
	WQUmemOffset Field `ifc:"wq_umem_offset,0x800,64" from:"ucx"`
	WQUmemID     Field `ifc:"wq_umem_id,0x840,32" from:"libmlx5"`
	WQUmemValid  Field `ifc:"wq_umem_valid,0x860,1"`
	PAS          Field `ifc:"pas,0x880,64,array"`
}]()

// ModifyQPIn is the input of each command that moves a QP to INIT, RTR or RTS. Only RTS2RTS and
// INIT2INIT have the extension, which lies past Size and counts if HasExt is set.
var ModifyQPIn = define[struct {
	Struct `ifc:"rts2rts_qp_in,0x880"`

	HasExt          Field `ifc:"qpc_ext,0x40,1" from:"libmlx5"`
	QPN             Field `ifc:"qpn,0x48,24"`
	OptParamMask    Field `ifc:"opt_param_mask,0x80,32"` // OptParams
	ECE             Field `ifc:"ece,0xa0,32"`
	QPC             Field `ifc:"qpc,0xc0,0x740"`
	OptParamMaskExt Field `ifc:"opt_param_mask_95_32,0x840,64" from:"libmlx5"` // ExtParams
	QPCExt          Field `ifc:"qpc_data_ext,0x880,0x600" from:"libmlx5"`
}]()

// QueryQPOut answers QUERY_QP.
var QueryQPOut = define[struct {
	Struct `ifc:"query_qp_out,0x880"`

	OptParamMask Field `ifc:"opt_param_mask,0x80,32"`
	QPC          Field `ifc:"qpc,0xc0,0x740"`
}]()

// DCTC is the context of a dynamically connected target.
var DCTC = define[struct {
	Struct `ifc:"dctc,0x200"`

	State         Field `ifc:"state,0x4,4"` // a DCTState
	UserIndex     Field `ifc:"user_index,0x28,24"`
	CQN           Field `ifc:"cqn,0x48,24"`
	CounterSetID  Field `ifc:"counter_set_id,0x60,8"`
	AtomicMode    Field `ifc:"atomic_mode,0x68,4"`
	RRE           Field `ifc:"rre,0x6c,1"`
	RWE           Field `ifc:"rwe,0x6d,1"`
	RAE           Field `ifc:"rae,0x6e,1"`
	CSRes         Field `ifc:"cs_res,0x88,8"`
	MinRNRNAK     Field `ifc:"min_rnr_nak,0x93,5"`
	SRQN          Field `ifc:"srqn_xrqn,0xa8,24"`
	PD            Field `ifc:"pd,0xc8,24"`
	TClass        Field `ifc:"tclass,0xe0,8"`
	FlowLabel     Field `ifc:"flow_label,0xec,20"`
	DCAccessKey   Field `ifc:"dc_access_key,0x100,64"`
	MTU           Field `ifc:"mtu,0x145,3"`
	Port          Field `ifc:"port,0x148,8"`
	PKeyIndex     Field `ifc:"pkey_index,0x150,16"`
	MyAddrIndex   Field `ifc:"my_addr_index,0x168,8"`
	HopLimit      Field `ifc:"hop_limit,0x178,8"`
	KeyViolations Field `ifc:"dc_access_key_violation_count,0x180,32"`
	EthPrio       Field `ifc:"eth_prio,0x1b5,3"`
	ECN           Field `ifc:"ecn,0x1b8,2"`
	DSCP          Field `ifc:"dscp,0x1ba,6"`
	ECE           Field `ifc:"ece,0x1e0,32"`
}]()

// CreateDCTIn is the input of CREATE_DCT.
var CreateDCTIn = define[struct {
	Struct `ifc:"create_dct_in,0x400"`

	DCTC Field `ifc:"dct_context_entry,0x80,0x200"`
}]()

// QueryDCTOut answers QUERY_DCT.
var QueryDCTOut = define[struct {
	Struct `ifc:"query_dct_out,0x400"`

	DCTC Field `ifc:"dct_context_entry,0x80,0x200"`
}]()

// MulticastIn is the input of ATTACH_TO_MCG and DETACH_FROM_MCG.
var MulticastIn = define[struct {
	Struct `ifc:"attach_to_mcg_in,0x100"`

	QPN          Field `ifc:"qpn,0x48,24"`
	MulticastGID Field `ifc:"multicast_gid,0x80,128"`
}]()

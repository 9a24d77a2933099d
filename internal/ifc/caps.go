package ifc

// HCACap is page CapGeneral: what the host channel adapter, the card, can do.
var HCACap = define[struct {
	Struct `ifc:"cmd_hca_cap,0x800"`

	HCACap2                      Field `ifc:"hca_cap_2,0x20,1"` // page CapGeneral2 exists
	VHCAID                       Field `ifc:"vhca_id,0x30,16"`
	LogDMAMMOMaxSize             Field `ifc:"log_dma_mmo_max_size,0x6b,5" from:"libmlx5"`
	LogMaxSRQSz                  Field `ifc:"log_max_srq_sz,0x80,8"`
	LogMaxQPSz                   Field `ifc:"log_max_qp_sz,0x88,8"`
	EventCap                     Field `ifc:"event_cap,0x90,1"`
	LogMaxQP                     Field `ifc:"log_max_qp,0x9b,5"`
	ECESupport                   Field `ifc:"ece_support,0xa3,1"`
	LogMaxSRQ                    Field `ifc:"log_max_srq,0xab,5"`
	LogMaxCQSz                   Field `ifc:"log_max_cq_sz,0xc8,8"`
	LogMaxCQ                     Field `ifc:"log_max_cq,0xdb,5"`
	LogMaxEQSz                   Field `ifc:"log_max_eq_sz,0xe0,8"`
	RelaxedOrderingWrite         Field `ifc:"relaxed_ordering_write,0xe8,1"`
	LogMaxMKey                   Field `ifc:"log_max_mkey,0xea,6"`
	TerminateScatterListMKey     Field `ifc:"terminate_scatter_list_mkey,0xf6,1" from:"libmlx5"`
	DumpFillMKey                 Field `ifc:"dump_fill_mkey,0xf8,1"`
	FastTeardown                 Field `ifc:"fast_teardown,0xfb,1"`
	LogMaxEQ                     Field `ifc:"log_max_eq,0xfc,4"`
	MaxIndirection               Field `ifc:"max_indirection,0x100,8"`   // how deep keys may nest
	FixedBufferSize              Field `ifc:"fixed_buffer_size,0x108,1"` // KSM keys
	LogMaxMrwSz                  Field `ifc:"log_max_mrw_sz,0x109,7"`
	ForceTeardown                Field `ifc:"force_teardown,0x110,1"`
	LogMaxBSFListSize            Field `ifc:"log_max_bsf_list_size,0x112,6"`
	UMRExtendedTranslationOffset Field `ifc:"umr_extended_translation_offset,0x118,1"`
	NullMKey                     Field `ifc:"null_mkey,0x119,1"`
	LogMaxKLMListSize            Field `ifc:"log_max_klm_list_size,0x11a,6"`
	QPCExtension                 Field `ifc:"qpc_extension,0x122,1" from:"libmlx5"`
	LogMaxRAReqDC                Field `ifc:"log_max_ra_req_dc,0x12a,6"`
	LogMaxRAResDC                Field `ifc:"log_max_ra_res_dc,0x13a,6"`
	SigCRC64XP10                 Field `ifc:"sig_crc64_xp10,0x147,1" from:"libmlx5"`
	SigCRC32C                    Field `ifc:"sig_crc32c,0x148,1" from:"libmlx5"`
	LogMaxRAReqQP                Field `ifc:"log_max_ra_req_qp,0x14a,6"`
	RTS2RTSQPUDPSport            Field `ifc:"rts2rts_qp_udp_sport,0x151,1" from:"libmlx5"`
	DMAMMOSQ                     Field `ifc:"dma_mmo_sq,0x153,1" from:"libmlx5"` // memcpy WQEs
	LogMaxRAResQP                Field `ifc:"log_max_ra_res_qp,0x15a,6"`
	EndPad                       Field `ifc:"end_pad,0x160,1"`
	CacheLine128byte             Field `ifc:"cache_line_128byte,0x164,1"`
	GIDTableSize                 Field `ifc:"gid_table_size,0x170,16"`
	OutOfSeqCnt                  Field `ifc:"out_of_seq_cnt,0x180,1"`
	VportCounters                Field `ifc:"vport_counters,0x181,1"`
	RetransmissionQCounters      Field `ifc:"retransmission_q_counters,0x182,1"`
	MaxQPCnt                     Field `ifc:"max_qp_cnt,0x186,10"`
	PKeyTableSize                Field `ifc:"pkey_table_size,0x190,16"`
	VportGroupManager            Field `ifc:"vport_group_manager,0x1a0,1"`
	NICFlowTable                 Field `ifc:"nic_flow_table,0x1a6,1"`
	EswitchManager               Field `ifc:"eswitch_manager,0x1a7,1"`
	DeviceMemory                 Field `ifc:"device_memory,0x1a8,1"`
	McamReg                      Field `ifc:"mcam_reg,0x1a9,1"`
	PcamReg                      Field `ifc:"pcam_reg,0x1aa,1"`
	LocalCaAckDelay              Field `ifc:"local_ca_ack_delay,0x1ab,5"`
	EnhancedErrorQCounters       Field `ifc:"enhanced_error_q_counters,0x1b1,1"`
	PortType                     Field `ifc:"port_type,0x1b6,2"` // 1 is Ethernet
	NumPorts                     Field `ifc:"num_ports,0x1b8,8"`
	LogMaxMsg                    Field `ifc:"log_max_msg,0x1c3,5"`
	MaxTC                        Field `ifc:"max_tc,0x1cc,4"`
	StatRateSupport              Field `ifc:"stat_rate_support,0x1e0,16"`
	SigBlock4048                 Field `ifc:"sig_block_4048,0x1f0,1" from:"libmlx5"`
	CQEVersion                   Field `ifc:"cqe_version,0x1fc,4"` // 1: CQEs carry user_index
	CompactAddressVector         Field `ifc:"compact_address_vector,0x200,1"`
	StridingRQ                   Field `ifc:"striding_rq,0x201,1"`
	RepeatedBlockDisabled        Field `ifc:"repeated_block_disabled,0x206,1"`
	UMRModifyEntitySizeDisabled  Field `ifc:"umr_modify_entity_size_disabled,0x207,1"`
	UMRModifyAtomicDisabled      Field `ifc:"umr_modify_atomic_disabled,0x208,1"`
	UMRIndirectMKeyDisabled      Field `ifc:"umr_indirect_mkey_disabled,0x209,1"`
	UMRFence                     Field `ifc:"umr_fence,0x20a,2"`
	DCReqScatDataCQE             Field `ifc:"dc_req_scat_data_cqe,0x20c,1"`
	DrainSigerr                  Field `ifc:"drain_sigerr,0x20f,1"`
	CmdifChecksum                Field `ifc:"cmdif_checksum,0x210,2"`
	SigerrCQE                    Field `ifc:"sigerr_cqe,0x212,1"`
	WQSignature                  Field `ifc:"wq_signature,0x214,1"`
	SctrDataCQE                  Field `ifc:"sctr_data_cqe,0x215,1"`
	SHO                          Field `ifc:"sho,0x217,1"` // signature handover: block signatures
	DCT                          Field `ifc:"dct,0x21a,1"`
	QOS                          Field `ifc:"qos,0x21b,1"`
	EthNetOffloads               Field `ifc:"eth_net_offloads,0x21c,1"`
	RoCE                         Field `ifc:"roce,0x21d,1"`
	Atomic                       Field `ifc:"atomic,0x21e,1"`
	CQOI                         Field `ifc:"cq_oi,0x220,1"`
	CQResize                     Field `ifc:"cq_resize,0x221,1"`
	CQModeration                 Field `ifc:"cq_moderation,0x222,1"`
	PG                           Field `ifc:"pg,0x227,1"` // on-demand paging
	BlockLBMC                    Field `ifc:"block_lb_mc,0x228,1"`
	CD                           Field `ifc:"cd,0x22c,1"`
	APM                          Field `ifc:"apm,0x22e,1"`
	UMRPtrRlky                   Field `ifc:"umr_ptr_rlky,0x230,1"`
	Imaicl                       Field `ifc:"imaicl,0x231,1"` // indirect keys in fast registration
	QKV                          Field `ifc:"qkv,0x236,1"`
	PKV                          Field `ifc:"pkv,0x237,1"`
	SetDETHSQPN                  Field `ifc:"set_deth_sqpn,0x238,1"`
	XRC                          Field `ifc:"xrc,0x23c,1"`
	UD                           Field `ifc:"ud,0x23d,1"`
	UC                           Field `ifc:"uc,0x23e,1"`
	RC                           Field `ifc:"rc,0x23f,1"`
	UAR4K                        Field `ifc:"uar_4k,0x240,1"`
	UARSz                        Field `ifc:"uar_sz,0x24a,6"`
	UmemUID0                     Field `ifc:"umem_uid_0,0x252,1"`
	LogPGSz                      Field `ifc:"log_pg_sz,0x258,8"`
	BF                           Field `ifc:"bf,0x260,1"` // BlueFlame: a WQE may be written to the doorbell
	DriverVersion                Field `ifc:"driver_version,0x261,1"`
	PadTXEthPacket               Field `ifc:"pad_tx_eth_packet,0x262,1"`
	LogBFRegSize                 Field `ifc:"log_bf_reg_size,0x26b,5"`
	NumLAGPorts                  Field `ifc:"num_lag_ports,0x27c,4"`
	MaxWQESzSQ                   Field `ifc:"max_wqe_sz_sq,0x290,16"`
	MaxWQESzRQ                   Field `ifc:"max_wqe_sz_rq,0x2b0,16"`
	MaxWQESzSQDC                 Field `ifc:"max_wqe_sz_sq_dc,0x2d0,16"`
	MaxQPMCG                     Field `ifc:"max_qp_mcg,0x2e7,25"`
	LogMaxMCG                    Field `ifc:"log_max_mcg,0x318,8"`
	LogMaxTransportDomain        Field `ifc:"log_max_transport_domain,0x323,5"`
	LogMaxPD                     Field `ifc:"log_max_pd,0x32b,5"`
	LogMaxXRCD                   Field `ifc:"log_max_xrcd,0x33b,5"`
	LogMaxRQ                     Field `ifc:"log_max_rq,0x363,5"`
	LogMaxSQ                     Field `ifc:"log_max_sq,0x36b,5"`
	LogMaxTIR                    Field `ifc:"log_max_tir,0x373,5"`
	LogMaxTIS                    Field `ifc:"log_max_tis,0x37b,5"`
	BasicCyclicRcvWQE            Field `ifc:"basic_cyclic_rcv_wqe,0x380,1"`
	LogMaxRMP                    Field `ifc:"log_max_rmp,0x383,5"`
	LogMaxRQT                    Field `ifc:"log_max_rqt,0x38b,5"`
	LogMaxRQTSize                Field `ifc:"log_max_rqt_size,0x393,5"`
	LogMaxTISPerSQ               Field `ifc:"log_max_tis_per_sq,0x39b,5"`
	LogMaxStrideSzRQ             Field `ifc:"log_max_stride_sz_rq,0x3a3,5"`
	LogMinStrideSzRQ             Field `ifc:"log_min_stride_sz_rq,0x3ab,5"`
	LogMaxStrideSzSQ             Field `ifc:"log_max_stride_sz_sq,0x3b3,5"`
	LogMinStrideSzSQ             Field `ifc:"log_min_stride_sz_sq,0x3bb,5"`
	LogMaxWQSz                   Field `ifc:"log_max_wq_sz,0x3db,5"`
	LogMaxVLANList               Field `ifc:"log_max_vlan_list,0x3eb,5"`
	LogMaxCurrentMCList          Field `ifc:"log_max_current_mc_list,0x3f3,5"`
	LogMaxCurrentUCList          Field `ifc:"log_max_current_uc_list,0x3fb,5"`
	GeneralObjTypes              Field `ifc:"general_obj_types,0x400,64"` // a bit for each ObjType
	SQTSFormat                   Field `ifc:"sq_ts_format,0x440,2"`
	RQTSFormat                   Field `ifc:"rq_ts_format,0x442,2"`
	LogMaxUctx                   Field `ifc:"log_max_uctx,0x463,5"`
	LogMaxUmem                   Field `ifc:"log_max_umem,0x46b,5"`
	MaxNumEQs                    Field `ifc:"max_num_eqs,0x470,16"`
	SigerrDomainAndSigType       Field `ifc:"sigerr_domain_and_sig_type,0x480,1" from:"libmlx5"`
	LogMaxL2Table                Field `ifc:"log_max_l2_table,0x483,5"`
	LogUARPageSz                 Field `ifc:"log_uar_page_sz,0x490,16"`
	DeviceFrequencyMHz           Field `ifc:"device_frequency_mhz,0x4c0,32"`
	DeviceFrequencyKHz           Field `ifc:"device_frequency_khz,0x4e0,32"`
	NumOfUARsPerPage             Field `ifc:"num_of_uars_per_page,0x520,32"`
	LogMaxDCTConnections         Field `ifc:"log_max_dct_connections,0x57b,5" from:"libmlx5"`
	LogMaxAtomicSizeQP           Field `ifc:"log_max_atomic_size_qp,0x580,8" from:"libmlx5"`
	LogMaxDCIStreamChannels      Field `ifc:"log_max_dci_stream_channels,0x58b,5"`
	LogMaxDCIErroredStreams      Field `ifc:"log_max_dci_errored_streams,0x593,5"`
	LogMaxAtomicSizeDC           Field `ifc:"log_max_atomic_size_dc,0x598,8" from:"libmlx5"`
	CQECompression               Field `ifc:"cqe_compression,0x5bf,1"`
	TagMatching                  Field `ifc:"tag_matching,0x5f0,1"`
	LogMaxXRQ                    Field `ifc:"log_max_xrq,0x5fb,5"`
	NumVHCAPorts                 Field `ifc:"num_vhca_ports,0x610,8"`
	UctxCap                      Field `ifc:"uctx_cap,0x6a0,32"`
	DMAMMOQP                     Field `ifc:"dma_mmo_qp,0x748,1" from:"libmlx5"`
}]()

// HCACap2 is page CapGeneral2.
var HCACap2 = define[struct {
	Struct `ifc:"cmd_hca_cap_2,0x800"`

	LogReservedQPNGranularity Field `ifc:"log_reserved_qpn_granularity,0x93,5" from:"libmlx5"`
	LogMinMKeyEntitySize      Field `ifc:"log_min_mkey_entity_size,0x1ab,5"`
}]()

// EthernetCap is page CapEthernet.
var EthernetCap = define[struct {
	Struct `ifc:"per_protocol_networking_offload_caps,0x800"`

	CsumCap                 Field `ifc:"csum_cap,0x0,1"`
	VLANCap                 Field `ifc:"vlan_cap,0x1,1"`
	LROCap                  Field `ifc:"lro_cap,0x2,1"`
	WQEVLANInsert           Field `ifc:"wqe_vlan_insert,0x7,1"`
	SelfLBEnModifiable      Field `ifc:"self_lb_en_modifiable,0x8,1"`
	MaxLSOCap               Field `ifc:"max_lso_cap,0xb,5"`
	WQEInlineMode           Field `ifc:"wqe_inline_mode,0x12,2"`
	RSSIndTblCap            Field `ifc:"rss_ind_tbl_cap,0x14,4"`
	RegUMRSQ                Field `ifc:"reg_umr_sq,0x18,1"`
	ScatterFCS              Field `ifc:"scatter_fcs,0x19,1"`
	EnhancedMultiPktSendWQE Field `ifc:"enhanced_multi_pkt_send_wqe,0x1a,1"`
}]()

// ODPCap is page CapODP: on-demand paging. Each field is an ODPOps.
var ODPCap = define[struct {
	Struct `ifc:"odp_cap,0x800"`

	RC  Field `ifc:"rc_odp_caps,0x80,32"`
	UC  Field `ifc:"uc_odp_caps,0xa0,32"`
	UD  Field `ifc:"ud_odp_caps,0xc0,32"`
	XRC Field `ifc:"xrc_odp_caps,0xe0,32"`
	DC  Field `ifc:"dc_odp_caps,0x100,32"`
}]()

// ODPOps is the operations of one transport that may use on-demand memory.
var ODPOps = define[struct {
	Struct `ifc:"odp_per_transport_service_cap,0x20"`

	Send       Field `ifc:"send,0x0,1"`
	Receive    Field `ifc:"receive,0x1,1"`
	Write      Field `ifc:"write,0x2,1"`
	Read       Field `ifc:"read,0x3,1"`
	Atomic     Field `ifc:"atomic,0x4,1"`
	SRQReceive Field `ifc:"srq_receive,0x5,1"`
}]()

// AtomicCap is page CapAtomic.
var AtomicCap = define[struct {
	Struct `ifc:"atomic_caps,0x800"`

	EndiannessMode          Field `ifc:"atomic_req_8B_endianness_mode,0x40,2"` // 1: the host's order
	SupportsEndiannessMode1 Field `ifc:"supported_atomic_req_8B_endianness_mode_1,0x46,1"`
	Operations              Field `ifc:"atomic_operations,0x90,16"` // swap 1, add 2, and masked 4 and 8
	SizeQP                  Field `ifc:"atomic_size_qp,0xb0,16"`    // bit n: operands of 1<<n bytes
	SizeDC                  Field `ifc:"atomic_size_dc,0xd0,16"`
}]()

// RoCECap is page CapRoCE.
var RoCECap = define[struct {
	Struct `ifc:"roce_cap,0x800"`

	SWRRoCESrcUDPPort    Field `ifc:"sw_r_roce_src_udp_port,0x4,1"`
	QPTSFormat           Field `ifc:"qp_ts_format,0x1e,2"`
	L3Type               Field `ifc:"l3_type,0x8c,4"`      // IPv4 2, IPv6 4
	RoCEVersion          Field `ifc:"roce_version,0x98,8"` // v1 1, v2 4
	RRoCEDestUDPPort     Field `ifc:"r_roce_dest_udp_port,0xb0,16"`
	RRoCEMaxSrcUDPPort   Field `ifc:"r_roce_max_src_udp_port,0xc0,16"`
	RRoCEMinSrcUDPPort   Field `ifc:"r_roce_min_src_udp_port,0xd0,16"`
	RoCEAddressTableSize Field `ifc:"roce_address_table_size,0xf0,16"`
}]()

// FlowTableCap is page CapFlowTable. Each field is a FlowTableProps.
var FlowTableCap = define[struct {
	Struct `ifc:"flow_table_nic_cap,0x8000"`

	NICReceive  Field `ifc:"flow_table_properties_nic_receive,0x200,0x200"`
	NICTransmit Field `ifc:"flow_table_properties_nic_transmit,0x800,0x200"`
}]()

// FlowTableProps is what one kind of steering table can do.
var FlowTableProps = define[struct {
	Struct `ifc:"flow_table_prop_layout,0x200"`

	FTSupport               Field `ifc:"ft_support,0x0,1"`
	FlowModifyEn            Field `ifc:"flow_modify_en,0x3,1"`
	ModifyRoot              Field `ifc:"modify_root,0x4,1"`
	IdentifiedMissTableMode Field `ifc:"identified_miss_table_mode,0x5,1"`
	FlowTableModify         Field `ifc:"flow_table_modify,0x6,1"`
	LogMaxFTSize            Field `ifc:"log_max_ft_size,0x22,6"`
	MaxFTLevel              Field `ifc:"max_ft_level,0x38,8"`
	LogMaxFTNum             Field `ifc:"log_max_ft_num,0x78,8"`
	LogMaxDestination       Field `ifc:"log_max_destination,0x98,8"`
	LogMaxFlow              Field `ifc:"log_max_flow,0xb8,8"`
}]()

// DeviceMemCap is page CapDeviceMem: memory on the card itself.
var DeviceMemCap = define[struct {
	Struct `ifc:"device_mem_cap,0x800"`

	Memic                    Field `ifc:"memic,0x0,1"`
	LogMinMemicAllocSize     Field `ifc:"log_min_memic_alloc_size,0x2b,5"`
	LogMaxMemicAddrAlignment Field `ifc:"log_max_memic_addr_alignment,0x38,8"`
	MemicBarStartAddr        Field `ifc:"memic_bar_start_addr,0x40,64"`
	MemicBarSize             Field `ifc:"memic_bar_size,0x80,32"`
	MaxMemicSize             Field `ifc:"max_memic_size,0xa0,32"`
}]()

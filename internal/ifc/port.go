package ifc

// NICVportContext describes a function's virtual port.
var NICVportContext = define[struct {
	Struct `ifc:"nic_vport_context,0x800"`

	MinWQEInlineMode     Field `ifc:"min_wqe_inline_mode,0x5,3"`
	DisableMCLocalLB     Field `ifc:"disable_mc_local_lb,0x1d,1"`
	DisableUCLocalLB     Field `ifc:"disable_uc_local_lb,0x1e,1"`
	RoCEEn               Field `ifc:"roce_en,0x1f,1"`
	MTU                  Field `ifc:"mtu,0x130,16"`
	SystemImageGUID      Field `ifc:"system_image_guid,0x140,64"`
	PortGUID             Field `ifc:"port_guid,0x180,64"`
	NodeGUID             Field `ifc:"node_guid,0x1c0,64"`
	QKeyViolationCounter Field `ifc:"qkey_violation_counter,0x340,16"`
	PromiscUC            Field `ifc:"promisc_uc,0x780,1"`
	PromiscMC            Field `ifc:"promisc_mc,0x781,1"`
	PromiscAll           Field `ifc:"promisc_all,0x782,1"`
	AllowedListType      Field `ifc:"allowed_list_type,0x785,3"` // unicast 0, multicast 1, VLAN 2
	AllowedListSize      Field `ifc:"allowed_list_size,0x794,12"`
	PermanentAddress     Field `ifc:"permanent_address,0x7a0,64"` // a MAC, in the low 48 bits
	AllowedList          Field `ifc:"current_uc_mac_address,0x800,64,array"`
}]()

// QueryNICVportContextIn is the input of QUERY_NIC_VPORT_CONTEXT.
var QueryNICVportContextIn = define[struct {
	Struct `ifc:"query_nic_vport_context_in,0x80"`

	OtherVport      Field `ifc:"other_vport,0x40,1"`
	VportNumber     Field `ifc:"vport_number,0x50,16"`
	AllowedListType Field `ifc:"allowed_list_type,0x65,3"`
}]()

// QueryNICVportContextOut is its output.
var QueryNICVportContextOut = define[struct {
	Struct `ifc:"query_nic_vport_context_out,0x880"`

	Context Field `ifc:"nic_vport_context,0x80,0x800,open"`
}]()

// ModifyNICVportContextIn is the input of MODIFY_NIC_VPORT_CONTEXT.
var ModifyNICVportContextIn = define[struct {
	Struct `ifc:"modify_nic_vport_context_in,0x1000"`

	OtherVport  Field `ifc:"other_vport,0x40,1"`
	VportNumber Field `ifc:"vport_number,0x50,16"`
	FieldSelect Field `ifc:"field_select,0x60,32"` // a NICVportFields
	Context     Field `ifc:"nic_vport_context,0x800,0x800,open"`
}]()

// NICVportFields says which fields of the context change.
var NICVportFields = define[struct {
	Struct `ifc:"modify_nic_vport_field_select,0x20"`

	DisableUCLocalLB Field `ifc:"disable_uc_local_lb,0x14,1"`
	DisableMCLocalLB Field `ifc:"disable_mc_local_lb,0x15,1"`
	NodeGUID         Field `ifc:"node_guid,0x16,1"`
	PortGUID         Field `ifc:"port_guid,0x17,1"`
	MinInline        Field `ifc:"min_inline,0x18,1"`
	MTU              Field `ifc:"mtu,0x19,1"`
	ChangeEvent      Field `ifc:"change_event,0x1a,1"`
	Promisc          Field `ifc:"promisc,0x1b,1"`
	PermanentAddress Field `ifc:"permanent_address,0x1c,1"`
	AddressesList    Field `ifc:"addresses_list,0x1d,1"`
	RoCEEn           Field `ifc:"roce_en,0x1e,1"`
}]()

// QueryVportStateOut answers QUERY_VPORT_STATE. In both fields 1 is up.
var QueryVportStateOut = define[struct {
	Struct `ifc:"query_vport_state_out,0x80"`

	AdminState Field `ifc:"admin_state,0x78,4"`
	State      Field `ifc:"state,0x7c,4"`
}]()

// QueryHCAVportPKeyOut answers QUERY_HCA_VPORT_PKEY.
var QueryHCAVportPKeyOut = define[struct {
	Struct `ifc:"query_hca_vport_pkey_out,0x80"`

	PKey Field `ifc:"pkey,0x80,32,array"` // a P_Key is the low 16 bits of each
}]()

// SetRoCEAddressIn is the input of SET_ROCE_ADDRESS, which fills one entry of the GID table.
var SetRoCEAddressIn = define[struct {
	Struct `ifc:"set_roce_address_in,0x180"`

	Index       Field `ifc:"roce_address_index,0x40,16"`
	VHCAPortNum Field `ifc:"vhca_port_num,0x5c,4"`
	Address     Field `ifc:"roce_address,0x80,0x100"`
}]()

// QueryRoCEAddressIn is the input of QUERY_ROCE_ADDRESS.
var QueryRoCEAddressIn = define[struct {
	Struct `ifc:"query_roce_address_in,0x80"`

	Index Field `ifc:"roce_address_index,0x40,16"`
}]()

// QueryRoCEAddressOut is its output.
var QueryRoCEAddressOut = define[struct {
	Struct `ifc:"query_roce_address_out,0x180"`

	Address Field `ifc:"roce_address,0x80,0x100"`
}]()

// RoCEAddress is an entry of the GID table.
var RoCEAddress = define[struct {
	Struct `ifc:"roce_addr_layout,0x100"`

	GID           Field `ifc:"source_l3_address,0x0,128"` // zero clears the entry
	VLANValid     Field `ifc:"vlan_valid,0x83,1"`
	VLANID        Field `ifc:"vlan_id,0x84,12"`
	SourceMACHigh Field `ifc:"source_mac_47_32,0x90,16"`
	SourceMACLow  Field `ifc:"source_mac_31_0,0xa0,32"`
	RoCEL3Type    Field `ifc:"roce_l3_type,0xd4,4"` // IPv4 0, IPv6 1
	RoCEVersion   Field `ifc:"roce_version,0xd8,8"` // v1 0, v2 2
}]()

// QueryQCounterOut answers QUERY_Q_COUNTER with the counters of a set of queues.
var QueryQCounterOut = define[struct {
	Struct `ifc:"query_q_counter_out,0x800"`

	RXWriteRequests         Field `ifc:"rx_write_requests,0x80,32"`
	RXReadRequests          Field `ifc:"rx_read_requests,0xc0,32"`
	RXAtomicRequests        Field `ifc:"rx_atomic_requests,0x100,32"`
	RXDCTConnect            Field `ifc:"rx_dct_connect,0x140,32"`
	OutOfBuffer             Field `ifc:"out_of_buffer,0x180,32"`
	OutOfSequence           Field `ifc:"out_of_sequence,0x1c0,32"`
	DuplicateRequest        Field `ifc:"duplicate_request,0x200,32"`
	RNRNAKRetryErr          Field `ifc:"rnr_nak_retry_err,0x240,32"`
	PacketSeqErr            Field `ifc:"packet_seq_err,0x280,32"`
	ImpliedNAKSeqErr        Field `ifc:"implied_nak_seq_err,0x2c0,32"`
	LocalAckTimeoutErr      Field `ifc:"local_ack_timeout_err,0x300,32"`
	RespLocalLengthError    Field `ifc:"resp_local_length_error,0x3c0,32"`
	RespCQEError            Field `ifc:"resp_cqe_error,0x480,32"`
	ReqCQEError             Field `ifc:"req_cqe_error,0x4a0,32"`
	ReqRemoteInvalidRequest Field `ifc:"req_remote_invalid_request,0x500,32"`
	ReqRemoteAccessErrors   Field `ifc:"req_remote_access_errors,0x540,32"`
	RespRemoteAccessErrors  Field `ifc:"resp_remote_access_errors,0x560,32"`
	RespCQEFlushError       Field `ifc:"resp_cqe_flush_error,0x5e0,32"`
	ReqCQEFlushError        Field `ifc:"req_cqe_flush_error,0x600,32"`
}]()

// AccessRegisterIn is the input of ACCESS_REG. An op_mod of 0 writes, and 1 reads.
var AccessRegisterIn = define[struct {
	Struct `ifc:"access_register_in,0x80"`

	RegisterID   Field `ifc:"register_id,0x50,16"` // a Register
	Argument     Field `ifc:"argument,0x60,32"`
	RegisterData Field `ifc:"register_data,0x80,32,array"`
}]()

// AccessRegisterOut is its output.
var AccessRegisterOut = define[struct {
	Struct `ifc:"access_register_out,0x80"`

	RegisterData Field `ifc:"register_data,0x80,32,array"`
}]()

// PMTU is the register of a port's MTU.
var PMTU = define[struct {
	Struct `ifc:"pmtu_reg,0x80"`

	LocalPort Field `ifc:"local_port,0x8,8"`
	MaxMTU    Field `ifc:"max_mtu,0x20,16"`
	AdminMTU  Field `ifc:"admin_mtu,0x40,16"`
	OperMTU   Field `ifc:"oper_mtu,0x60,16"`
}]()

// PTYS is the register of a port's type and speed.
var PTYS = define[struct {
	Struct `ifc:"ptys_reg,0x200"`

	LocalPort             Field `ifc:"local_port,0x8,8"`
	ProtoMask             Field `ifc:"proto_mask,0x1d,3"`
	ExtEthProtoCapability Field `ifc:"ext_eth_proto_capability,0x40,32"`
	EthProtoCapability    Field `ifc:"eth_proto_capability,0x60,32"`
	ExtEthProtoAdmin      Field `ifc:"ext_eth_proto_admin,0xa0,32"`
	EthProtoAdmin         Field `ifc:"eth_proto_admin,0xc0,32"`
	ExtEthProtoOper       Field `ifc:"ext_eth_proto_oper,0x100,32"`
	EthProtoOper          Field `ifc:"eth_proto_oper,0x120,32"`
	ConnectorType         Field `ifc:"connector_type,0x17c,4"`
}]()

// PAOS is the register of a port's administrative and operational status. Up is 1 and down is 2.
var PAOS = define[struct {
	Struct `ifc:"paos_reg,0x80"`

	LocalPort   Field `ifc:"local_port,0x8,8"`
	AdminStatus Field `ifc:"admin_status,0x14,4"`
	OperStatus  Field `ifc:"oper_status,0x1c,4"`
}]()

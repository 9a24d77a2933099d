package ifc

// FlowTableIn is what the commands on a flow table, its groups and its entries have in common.
var FlowTableIn = define[struct {
	Struct `ifc:"destroy_flow_group_in,0x200"`

	TableType Field `ifc:"table_type,0x80,8"` // 0 steers what the function receives
	TableID   Field `ifc:"table_id,0xa8,24"`
	GroupID   Field `ifc:"group_id,0xc0,32"` // only in DESTROY_FLOW_GROUP
}]()

// CreateFlowTableIn is the input of CREATE_FLOW_TABLE. MODIFY_FLOW_TABLE has the context in the same place.
var CreateFlowTableIn = define[struct {
	Struct `ifc:"create_flow_table_in,0x200"`

	Context Field `ifc:"flow_table_context,0xc0,0x140"`
}]()

// FlowTableContext describes a flow table.
var FlowTableContext = define[struct {
	Struct `ifc:"flow_table_context,0x140"`

	MissAction Field `ifc:"table_miss_action,0x4,4"` // 1 goes on to MissID
	MissID     Field `ifc:"table_miss_id,0x28,24"`
}]()

// CreateFlowGroupIn is the input of CREATE_FLOW_GROUP. A group is entries that look at the same bits.
var CreateFlowGroupIn = define[struct {
	Struct `ifc:"create_flow_group_in,0x2000"`

	MatchCriteria Field `ifc:"match_criteria,0x200,0x1000"` // starts with a FlowHeaders
}]()

// SetFTEIn is the input of SET_FLOW_TABLE_ENTRY. DELETE_FLOW_TABLE_ENTRY ends before the context.
var SetFTEIn = define[struct {
	Struct `ifc:"set_fte_in,0x1a00"`

	FlowIndex Field `ifc:"flow_index,0x100,32"`
	Context   Field `ifc:"flow_context,0x200,0x1800,open"`
}]()

// FlowContext is an entry of a flow table.
var FlowContext = define[struct {
	Struct `ifc:"flow_context,0x1800"`

	GroupID             Field `ifc:"group_id,0x20,32"`
	FlowTag             Field `ifc:"flow_tag,0x48,24"`
	Action              Field `ifc:"action,0x70,16"`
	DestinationListSize Field `ifc:"destination_list_size,0x88,24"`
	MatchValue          Field `ifc:"match_value,0x200,0x1000"`
	Destinations        Field `ifc:"destination,0x1800,64,array"`
}]()

// FlowDestination is where an entry sends a frame.
var FlowDestination = define[struct {
	Struct `ifc:"dest_format_struct,0x40"`

	Type Field `ifc:"destination_type,0x0,8"`
	ID   Field `ifc:"destination_id,0x8,24"`
}]()

// Values of the fields of an entry.
const (
	FlowAllow   = 1
	FlowDrop    = 2
	FlowForward = 4

	FlowToTable = 1
	FlowToTIR   = 2
)

// FlowHeaders is the fields of a frame on which entries can match.
var FlowHeaders = define[struct {
	Struct `ifc:"fte_match_set_lyr_2_4,0x200"`

	SourceMACHigh Field `ifc:"smac_47_16,0x0,32"`
	SourceMACLow  Field `ifc:"smac_15_0,0x20,16"`
	EtherType     Field `ifc:"ethertype,0x30,16"`
	DestMACHigh   Field `ifc:"dmac_47_16,0x40,32"`
	DestMACLow    Field `ifc:"dmac_15_0,0x60,16"`
	Priority      Field `ifc:"first_prio,0x70,3"`
	VLAN          Field `ifc:"first_vid,0x74,12"`
	IPProtocol    Field `ifc:"ip_protocol,0x80,8"`
	DSCP          Field `ifc:"ip_dscp,0x88,6"`
	ECN           Field `ifc:"ip_ecn,0x8e,2"`
	CVLANTag      Field `ifc:"cvlan_tag,0x90,1"`
	Fragment      Field `ifc:"frag,0x92,1"`
	IPVersion     Field `ifc:"ip_version,0x93,4"`
	TCPSourcePort Field `ifc:"tcp_sport,0xa0,16"`
	TCPDestPort   Field `ifc:"tcp_dport,0xb0,16"`
	HopLimit      Field `ifc:"ttl_hoplimit,0xd8,8"`
	UDPSourcePort Field `ifc:"udp_sport,0xe0,16"`
	UDPDestPort   Field `ifc:"udp_dport,0xf0,16"`
	SourceIP      Field `ifc:"src_ipv4_src_ipv6,0x100,128"` // IPv4 fills the end
	DestIP        Field `ifc:"dst_ipv4_dst_ipv6,0x180,128"`
}]()

// CreateTISIn is the input of CREATE_TIS. A transport interface for sending is what SQs have in common.
var CreateTISIn = define[struct {
	Struct `ifc:"create_tis_in,0x600"`

	TransportDomain Field `ifc:"ctx.transport_domain,0x228,24"`
}]()

// ModifyTIRIn is the input of MODIFY_TIR.
var ModifyTIRIn = define[struct {
	Struct `ifc:"modify_tir_in,0x880"`

	SetsSelfLB Field `ifc:"bitmask.self_lb_en,0xbb,1"`
	TIRC       Field `ifc:"ctx,0x100,0x780"`
}]()

// QueryVportCounterOut answers QUERY_VPORT_COUNTER. Each field is 64 bits of packets, and 64 of bytes.
var QueryVportCounterOut = define[struct {
	Struct `ifc:"query_vport_counter_out,0x1080"`

	ReceivedErrors          Field `ifc:"received_errors,0x80,128"`
	TransmitErrors          Field `ifc:"transmit_errors,0x100,128"`
	ReceivedIBUnicast       Field `ifc:"received_ib_unicast,0x180,128"`
	TransmittedIBUnicast    Field `ifc:"transmitted_ib_unicast,0x200,128"`
	ReceivedIBMulticast     Field `ifc:"received_ib_multicast,0x280,128"`
	TransmittedIBMulticast  Field `ifc:"transmitted_ib_multicast,0x300,128"`
	ReceivedEthUnicast      Field `ifc:"received_eth_unicast,0x480,128"`
	TransmittedEthUnicast   Field `ifc:"transmitted_eth_unicast,0x500,128"`
	ReceivedEthMulticast    Field `ifc:"received_eth_multicast,0x580,128"`
	TransmittedEthMulticast Field `ifc:"transmitted_eth_multicast,0x600,128"`
}]()

package ifc

// In is how every command's input starts.
var In = define[struct {
	Struct `ifc:"mbox_in,0x80" from:"libmlx5"`

	Opcode Field `ifc:"opcode,0x0,16"`
	UID    Field `ifc:"uid,0x10,16"` // whose objects the command may name; 0 is the kernel
	OpMod  Field `ifc:"op_mod,0x30,16"`
}]()

// Out is how every command's output starts.
var Out = define[struct {
	Struct `ifc:"mbox_out,0x80" from:"libmlx5"`

	Status   Field `ifc:"status,0x0,8"`
	Syndrome Field `ifc:"syndrome,0x20,32"` // firmware's own code for why it refused
}]()

// Object is a mailbox that names one object and holds nothing else: the output of a create
// or alloc command, and the input of a destroy, dealloc, query, 2ERR, 2RST or drain command.
// The header has a structure for each, all alike. Numbers of EQs and queue counters use only 8 of the bits.
var Object = define[struct {
	Struct `ifc:"object,0x80" from:"rxed"`

	Number Field `ifc:"number,0x48,24"`
}]()

// QueryHCACapOut answers QUERY_HCA_CAP, whose op_mod is a CapPage << 1, plus 1 for current values.
var QueryHCACapOut = define[struct {
	Struct `ifc:"query_hca_cap_out,0x8080"`

	Capability Field `ifc:"capability,0x80,0x8000"`
}]()

// QueryAdapterOut answers QUERY_ADAPTER.
var QueryAdapterOut = define[struct {
	Struct `ifc:"query_adapter_out,0x880"`

	Adapter Field `ifc:"query_adapter_struct,0x80,0x800"`
}]()

// Adapter says who made the board.
var Adapter = define[struct {
	Struct `ifc:"query_adapter_param_block,0x800"`

	IEEEVendorID Field `ifc:"ieee_vendor_id,0xc8,24"`
	VSDVendorID  Field `ifc:"vsd_vendor_id,0xf0,16"`
	VSD          Field `ifc:"vsd,0x100,0x680"`
	PSID         Field `ifc:"vsd_contd_psid,0x780,128"` // the board's identifier
}]()

// QueryISSIOut says which interface step sequence IDs, or versions of the commands, firmware speaks.
var QueryISSIOut = define[struct {
	Struct `ifc:"query_issi_out,0x380"`

	CurrentISSI      Field `ifc:"current_issi,0x50,16"`
	SupportedISSIDW0 Field `ifc:"supported_issi_dw0,0x360,32"`
}]()

// QueryPagesOut says how many pages of the host's memory firmware wants.
var QueryPagesOut = define[struct {
	Struct `ifc:"query_pages_out,0x80"`

	FunctionID Field `ifc:"function_id,0x50,16"`
	NumPages   Field `ifc:"num_pages,0x60,32"`
}]()

// QuerySpecialContextsOut gives the keys that exist without being created.
var QuerySpecialContextsOut = define[struct {
	Struct `ifc:"query_special_contexts_out,0x100"`

	DumpFillMKey Field `ifc:"dump_fill_mkey,0x40,32"`
	ResdLKey     Field `ifc:"resd_lkey,0x60,32"`
	NullMKey     Field `ifc:"null_mkey,0x80,32"`
}]()

// QueryLAGOut says whether the ports are bonded in a link aggregation group.
var QueryLAGOut = define[struct {
	Struct `ifc:"query_lag_out,0x80"`

	Ctx Field `ifc:"ctx,0x40,64"`
}]()

// LAGC is the context of a link aggregation group.
var LAGC = define[struct {
	Struct `ifc:"lagc,0x40"`

	PortSelectMode Field `ifc:"port_select_mode,0x15,3"`
	LAGState       Field `ifc:"lag_state,0x1d,3"`
}]()

// GeneralObjIn starts the input of the four commands on general objects, which is how newer kinds of object are made.
var GeneralObjIn = define[struct {
	Struct `ifc:"general_obj_in_cmd_hdr,0x80"`

	ObjType     Field `ifc:"obj_type,0x30,16"`
	ObjID       Field `ifc:"obj_id,0x40,32"`
	LogObjRange Field `ifc:"log_obj_range,0x63,5"` // create so many, with consecutive IDs
}]()

// GeneralObjOut starts their output.
var GeneralObjOut = define[struct {
	Struct `ifc:"general_obj_out_cmd_hdr,0x80"`

	ObjID Field `ifc:"obj_id,0x40,32"`
}]()

// CreateAVQPMappingIn creates an ObjAVQPMapping.
var CreateAVQPMappingIn = define[struct {
	Struct `ifc:"create_av_qp_mapping_in,0x280" from:"libmlx5"`

	Mapping Field `ifc:"mapping,0x80,0x200"`
}]()

// AVQPMapping ties an address to the QP whose congestion state it shares.
var AVQPMapping = define[struct {
	Struct `ifc:"av_qp_mapping,0x200" from:"libmlx5"`

	QPN                 Field `ifc:"qpn,0x60,32"`
	RemoteAddressVector Field `ifc:"remote_address_vector,0x80,0x180"` // an ADS
}]()

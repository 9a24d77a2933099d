package abi

// These are newer than the headers that the tests compare with. They are in rdma-core 62's
// kernel-headers/rdma/ib_user_ioctl_cmds.h.

// UVERBS_METHOD_REG_MR and UVERBS_METHOD_QUERY_PORT_SPEED.
const (
	MethodRegMR          Method = 5
	MethodQueryPortSpeed Method = 7
)

// The attributes of MethodRegMR: enum uverbs_attrs_reg_mr_cmd_attr_ids.
const (
	RegMRHandle AttrID = iota
	RegMRPD
	RegMRDMAHandle
	RegMRIOVA
	RegMRAddr
	RegMRLength
	RegMRAccess
	RegMRFD
	RegMRFDOffset
	RegMRLKey
	RegMRRKey
)

// The attributes of MethodQueryPortSpeed: enum uverbs_attrs_query_port_speed_cmd_attr_ids.
const (
	PortSpeedPort AttrID = iota
	PortSpeedOut
)

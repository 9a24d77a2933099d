package abi

// VerbsIoctl is the one ioctl request of a uverbs node.
const VerbsIoctl = 0xc0181b01 // RDMA_VERBS_IOCTL

// DriverMlx5 is the driver ID that libmlx5 puts in every IoctlHeader.
const DriverMlx5 = 1 // RDMA_DRIVER_MLX5

// IoctlHeader is struct ib_uverbs_ioctl_hdr. Its attributes follow it.
type IoctlHeader struct {
	Length    uint16
	Object    Object `c:"object_id"`
	Method    Method `c:"method_id"`
	NumAttrs  uint16
	Reserved1 uint64
	DriverID  uint32
	Reserved2 uint32
}

// Attr is struct ib_uverbs_attr, one argument or result of a method.
type Attr struct {
	ID    AttrID `c:"attr_id"`
	Len   uint16
	Flags uint16
	_     uint16
	// Data is a handle, a descriptor, an input of up to 8 bytes, or else the
	// address of Len bytes.
	Data uint64
}

// The kernel may not ignore a mandatory attribute, and marks those that it fills.
const (
	AttrMandatory   = 1 // UVERBS_ATTR_F_MANDATORY
	AttrValidOutput = 2 // UVERBS_ATTR_F_VALID_OUTPUT
)

// Object is a class of things that have methods.
type Object uint16

// The objects.
const (
	ObjectDevice     Object = 0  // UVERBS_OBJECT_DEVICE
	ObjectPD         Object = 1  // UVERBS_OBJECT_PD
	ObjectCQ         Object = 3  // UVERBS_OBJECT_CQ
	ObjectQP         Object = 4  // UVERBS_OBJECT_QP
	ObjectSRQ        Object = 5  // UVERBS_OBJECT_SRQ
	ObjectAH         Object = 6  // UVERBS_OBJECT_AH
	ObjectMR         Object = 7  // UVERBS_OBJECT_MR
	ObjectMW         Object = 8  // UVERBS_OBJECT_MW
	ObjectFlow       Object = 9  // UVERBS_OBJECT_FLOW
	ObjectXRCD       Object = 10 // UVERBS_OBJECT_XRCD
	ObjectWQ         Object = 12 // UVERBS_OBJECT_WQ
	ObjectFlowAction Object = 13 // UVERBS_OBJECT_FLOW_ACTION
	ObjectDM         Object = 14 // UVERBS_OBJECT_DM
	ObjectCounters   Object = 15 // UVERBS_OBJECT_COUNTERS
	ObjectAsyncEvent Object = 16 // UVERBS_OBJECT_ASYNC_EVENT

	ObjectDevx        Object = 0x1000 // MLX5_IB_OBJECT_DEVX
	ObjectDevxObj     Object = 0x1001 // MLX5_IB_OBJECT_DEVX_OBJ
	ObjectDevxUmem    Object = 0x1002 // MLX5_IB_OBJECT_DEVX_UMEM
	ObjectFlowMatcher Object = 0x1003 // MLX5_IB_OBJECT_FLOW_MATCHER
	ObjectDevxCmdFD   Object = 0x1004 // MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD
	ObjectDevxEventFD Object = 0x1005 // MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD
	ObjectVAR         Object = 0x1006 // MLX5_IB_OBJECT_VAR
	ObjectPacing      Object = 0x1007 // MLX5_IB_OBJECT_PP
	ObjectUAR         Object = 0x1008 // MLX5_IB_OBJECT_UAR
)

// Method is an operation, numbered within its Object.
type Method uint16

// The methods.
const (
	MethodInvokeWrite   Method = 0      // UVERBS_METHOD_INVOKE_WRITE
	MethodQueryPort     Method = 2      // UVERBS_METHOD_QUERY_PORT
	MethodGetContext    Method = 3      // UVERBS_METHOD_GET_CONTEXT
	MethodQueryContext  Method = 4      // UVERBS_METHOD_QUERY_CONTEXT
	MethodQueryGIDTable Method = 5      // UVERBS_METHOD_QUERY_GID_TABLE
	MethodQueryGIDEntry Method = 6      // UVERBS_METHOD_QUERY_GID_ENTRY
	MethodMlx5QueryPort Method = 0x1000 // MLX5_IB_METHOD_QUERY_PORT

	MethodDestroyPD Method = 0      // UVERBS_METHOD_PD_DESTROY
	MethodQueryPD   Method = 0x1000 // MLX5_IB_METHOD_PD_QUERY

	MethodCreateCQ   Method = 0 // UVERBS_METHOD_CQ_CREATE
	MethodDestroyCQ  Method = 1 // UVERBS_METHOD_CQ_DESTROY
	MethodCreateQP   Method = 0 // UVERBS_METHOD_QP_CREATE
	MethodDestroyQP  Method = 1 // UVERBS_METHOD_QP_DESTROY
	MethodCreateSRQ  Method = 0 // UVERBS_METHOD_SRQ_CREATE
	MethodDestroySRQ Method = 1 // UVERBS_METHOD_SRQ_DESTROY

	MethodRegDMMR     Method = 0 // UVERBS_METHOD_DM_MR_REG
	MethodDestroyMR   Method = 1 // UVERBS_METHOD_MR_DESTROY
	MethodAdviseMR    Method = 2 // UVERBS_METHOD_ADVISE_MR
	MethodQueryMR     Method = 3 // UVERBS_METHOD_QUERY_MR
	MethodRegDmabufMR Method = 4 // UVERBS_METHOD_REG_DMABUF_MR

	MethodDestroyAH   Method = 0 // UVERBS_METHOD_AH_DESTROY
	MethodDestroyMW   Method = 0 // UVERBS_METHOD_MW_DESTROY
	MethodDestroyXRCD Method = 0 // UVERBS_METHOD_XRCD_DESTROY

	MethodAllocDM Method = 0      // UVERBS_METHOD_DM_ALLOC
	MethodFreeDM  Method = 1      // UVERBS_METHOD_DM_FREE
	MethodMapDMOp Method = 0x1000 // MLX5_IB_METHOD_DM_MAP_OP_ADDR
	MethodQueryDM Method = 0x1001 // MLX5_IB_METHOD_DM_QUERY

	MethodCreateWQ        Method = 0      // UVERBS_METHOD_WQ_CREATE
	MethodCreateCounters  Method = 0      // UVERBS_METHOD_COUNTERS_CREATE
	MethodAllocAsyncEvent Method = 0      // UVERBS_METHOD_ASYNC_EVENT_ALLOC
	MethodAllocUAR        Method = 0x1000 // MLX5_IB_METHOD_UAR_OBJ_ALLOC
	MethodDestroyUAR      Method = 0x1001 // MLX5_IB_METHOD_UAR_OBJ_DESTROY
)

package abi

// AttrID names an attribute within its Method. The core's count from 0 and the
// driver's from DriverIn.
type AttrID uint16

// Any method may carry a driver's request and response.
const (
	DriverIn  AttrID = 0x1000 // UVERBS_ATTR_UHW_IN
	DriverOut AttrID = 0x1001 // UVERBS_ATTR_UHW_OUT
)

// Every core method that destroys an object numbers its attributes alike.
const (
	DestroyHandle AttrID = 0 // UVERBS_ATTR_DESTROY_QP_HANDLE
	DestroyResp   AttrID = 1 // UVERBS_ATTR_DESTROY_QP_RESP
)

// The attributes of MethodInvokeWrite.
const (
	CoreIn   AttrID = 0 // UVERBS_ATTR_CORE_IN
	CoreOut  AttrID = 1 // UVERBS_ATTR_CORE_OUT
	WriteCmd AttrID = 2 // UVERBS_ATTR_WRITE_CMD
)

// The attributes of MethodQueryPort and MethodMlx5QueryPort.
const (
	QueryPortNum     AttrID = 0      // UVERBS_ATTR_QUERY_PORT_PORT_NUM
	QueryPortOut     AttrID = 1      // UVERBS_ATTR_QUERY_PORT_RESP
	Mlx5QueryPortNum AttrID = 0x1000 // MLX5_IB_ATTR_QUERY_PORT_PORT_NUM
	Mlx5QueryPortOut AttrID = 0x1001 // MLX5_IB_ATTR_QUERY_PORT
)

// The attributes of MethodGetContext and MethodQueryContext.
const (
	ContextCompVectors AttrID = 0      // UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS
	ContextCoreSupport AttrID = 1      // UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT
	QueryContextOut    AttrID = 0x1000 // MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX
)

// The attributes of MethodQueryGIDTable.
const (
	GIDTableEntrySize AttrID = 0 // UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE
	GIDTableFlags     AttrID = 1 // UVERBS_ATTR_QUERY_GID_TABLE_FLAGS
	GIDTableEntries   AttrID = 2 // UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES
	GIDTableCount     AttrID = 3 // UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES
)

// The attributes of MethodQueryGIDEntry.
const (
	GIDEntryPort  AttrID = 0 // UVERBS_ATTR_QUERY_GID_ENTRY_PORT
	GIDEntryIndex AttrID = 1 // UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX
	GIDEntryFlags AttrID = 2 // UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS
	GIDEntryOut   AttrID = 3 // UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY
)

// The attributes of MethodQueryPD.
const (
	QueryPDHandle AttrID = 0x1000 // MLX5_IB_ATTR_QUERY_PD_HANDLE
	QueryPDNumber AttrID = 0x1001 // MLX5_IB_ATTR_QUERY_PD_RESP_PDN
)

// The attributes of MethodCreateCQ.
const (
	CreateCQHandle     AttrID = 0 // UVERBS_ATTR_CREATE_CQ_HANDLE
	CreateCQEntries    AttrID = 1 // UVERBS_ATTR_CREATE_CQ_CQE
	CreateCQUserHandle AttrID = 2 // UVERBS_ATTR_CREATE_CQ_USER_HANDLE
	CreateCQChannel    AttrID = 3 // UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL
	CreateCQVector     AttrID = 4 // UVERBS_ATTR_CREATE_CQ_COMP_VECTOR
	CreateCQFlags      AttrID = 5 // UVERBS_ATTR_CREATE_CQ_FLAGS
	CreateCQEntriesOut AttrID = 6 // UVERBS_ATTR_CREATE_CQ_RESP_CQE
	CreateCQEventFD    AttrID = 7 // UVERBS_ATTR_CREATE_CQ_EVENT_FD
)

// The attributes of MethodCreateQP.
const (
	CreateQPHandle     AttrID = 0  // UVERBS_ATTR_CREATE_QP_HANDLE
	CreateQPXRCD       AttrID = 1  // UVERBS_ATTR_CREATE_QP_XRCD_HANDLE
	CreateQPPD         AttrID = 2  // UVERBS_ATTR_CREATE_QP_PD_HANDLE
	CreateQPSRQ        AttrID = 3  // UVERBS_ATTR_CREATE_QP_SRQ_HANDLE
	CreateQPSendCQ     AttrID = 4  // UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE
	CreateQPRecvCQ     AttrID = 5  // UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE
	CreateQPIndTable   AttrID = 6  // UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE
	CreateQPUserHandle AttrID = 7  // UVERBS_ATTR_CREATE_QP_USER_HANDLE
	CreateQPCap        AttrID = 8  // UVERBS_ATTR_CREATE_QP_CAP
	CreateQPType       AttrID = 9  // UVERBS_ATTR_CREATE_QP_TYPE
	CreateQPFlags      AttrID = 10 // UVERBS_ATTR_CREATE_QP_FLAGS
	CreateQPSourceQPN  AttrID = 11 // UVERBS_ATTR_CREATE_QP_SOURCE_QPN
	CreateQPEventFD    AttrID = 12 // UVERBS_ATTR_CREATE_QP_EVENT_FD
	CreateQPCapOut     AttrID = 13 // UVERBS_ATTR_CREATE_QP_RESP_CAP
	CreateQPNumber     AttrID = 14 // UVERBS_ATTR_CREATE_QP_RESP_QP_NUM
)

// The attributes of MethodCreateSRQ.
const (
	CreateSRQHandle     AttrID = 0  // UVERBS_ATTR_CREATE_SRQ_HANDLE
	CreateSRQPD         AttrID = 1  // UVERBS_ATTR_CREATE_SRQ_PD_HANDLE
	CreateSRQXRCD       AttrID = 2  // UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE
	CreateSRQCQ         AttrID = 3  // UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE
	CreateSRQUserHandle AttrID = 4  // UVERBS_ATTR_CREATE_SRQ_USER_HANDLE
	CreateSRQMaxWR      AttrID = 5  // UVERBS_ATTR_CREATE_SRQ_MAX_WR
	CreateSRQMaxSGE     AttrID = 6  // UVERBS_ATTR_CREATE_SRQ_MAX_SGE
	CreateSRQLimit      AttrID = 7  // UVERBS_ATTR_CREATE_SRQ_LIMIT
	CreateSRQMaxTags    AttrID = 8  // UVERBS_ATTR_CREATE_SRQ_MAX_NUM_TAGS
	CreateSRQType       AttrID = 9  // UVERBS_ATTR_CREATE_SRQ_TYPE
	CreateSRQEventFD    AttrID = 10 // UVERBS_ATTR_CREATE_SRQ_EVENT_FD
	CreateSRQMaxWROut   AttrID = 11 // UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR
	CreateSRQMaxSGEOut  AttrID = 12 // UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE
	CreateSRQNumber     AttrID = 13 // UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM
)

// The attributes of MethodRegDMMR.
const (
	RegDMMRHandle AttrID = 0 // UVERBS_ATTR_REG_DM_MR_HANDLE
	RegDMMROffset AttrID = 1 // UVERBS_ATTR_REG_DM_MR_OFFSET
	RegDMMRLength AttrID = 2 // UVERBS_ATTR_REG_DM_MR_LENGTH
	RegDMMRPD     AttrID = 3 // UVERBS_ATTR_REG_DM_MR_PD_HANDLE
	RegDMMRAccess AttrID = 4 // UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS
	RegDMMRDM     AttrID = 5 // UVERBS_ATTR_REG_DM_MR_DM_HANDLE
	RegDMMRLKey   AttrID = 6 // UVERBS_ATTR_REG_DM_MR_RESP_LKEY
	RegDMMRRKey   AttrID = 7 // UVERBS_ATTR_REG_DM_MR_RESP_RKEY
)

// The attributes of MethodAdviseMR.
const (
	AdviseMRPD     AttrID = 0 // UVERBS_ATTR_ADVISE_MR_PD_HANDLE
	AdviseMRAdvice AttrID = 1 // UVERBS_ATTR_ADVISE_MR_ADVICE
	AdviseMRFlags  AttrID = 2 // UVERBS_ATTR_ADVISE_MR_FLAGS
	AdviseMRList   AttrID = 3 // UVERBS_ATTR_ADVISE_MR_SGE_LIST
)

// The attributes of MethodQueryMR.
const (
	QueryMRHandle AttrID = 0 // UVERBS_ATTR_QUERY_MR_HANDLE
	QueryMRLKey   AttrID = 1 // UVERBS_ATTR_QUERY_MR_RESP_LKEY
	QueryMRRKey   AttrID = 2 // UVERBS_ATTR_QUERY_MR_RESP_RKEY
	QueryMRLength AttrID = 3 // UVERBS_ATTR_QUERY_MR_RESP_LENGTH
	QueryMRIOVA   AttrID = 4 // UVERBS_ATTR_QUERY_MR_RESP_IOVA
)

// The attributes of MethodAllocDM.
const (
	AllocDMHandle    AttrID = 0      // UVERBS_ATTR_ALLOC_DM_HANDLE
	AllocDMLength    AttrID = 1      // UVERBS_ATTR_ALLOC_DM_LENGTH
	AllocDMAlignment AttrID = 2      // UVERBS_ATTR_ALLOC_DM_ALIGNMENT
	AllocDMOffset    AttrID = 0x1000 // MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET
	AllocDMPage      AttrID = 0x1001 // MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX
	AllocDMType      AttrID = 0x1002 // MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE
)

// The attributes of MethodQueryDM.
const (
	QueryDMHandle AttrID = 0x1000 // MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE
	QueryDMOffset AttrID = 0x1001 // MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET
	QueryDMPage   AttrID = 0x1002 // MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX
	QueryDMLength AttrID = 0x1003 // MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH
)

// The attributes of MethodAllocAsyncEvent.
const (
	AsyncEventFD AttrID = 0 // UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE
)

// The attributes of MethodAllocUAR.
const (
	AllocUARHandle AttrID = 0x1000 // MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE
	AllocUARType   AttrID = 0x1001 // MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE
	AllocUAROffset AttrID = 0x1002 // MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET
	AllocUARLength AttrID = 0x1003 // MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH
	AllocUARPageID AttrID = 0x1004 // MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID
)

// The attributes of MethodDestroyUAR.
const (
	DestroyUARHandle AttrID = 0x1000 // MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE
)

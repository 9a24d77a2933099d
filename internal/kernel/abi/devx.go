package abi

// The methods of DEVX, through which a program sends firmware commands of its own.
const (
	MethodDevxGeneral   Method = 0x1000 // MLX5_IB_METHOD_DEVX_OTHER
	MethodDevxQueryUAR  Method = 0x1001 // MLX5_IB_METHOD_DEVX_QUERY_UAR
	MethodDevxQueryEQN  Method = 0x1002 // MLX5_IB_METHOD_DEVX_QUERY_EQN
	MethodDevxSubscribe Method = 0x1003 // MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT

	MethodDevxCreate     Method = 0x1000 // MLX5_IB_METHOD_DEVX_OBJ_CREATE
	MethodDevxDestroy    Method = 0x1001 // MLX5_IB_METHOD_DEVX_OBJ_DESTROY
	MethodDevxModify     Method = 0x1002 // MLX5_IB_METHOD_DEVX_OBJ_MODIFY
	MethodDevxQuery      Method = 0x1003 // MLX5_IB_METHOD_DEVX_OBJ_QUERY
	MethodDevxAsyncQuery Method = 0x1004 // MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY

	MethodRegUmem   Method = 0x1000 // MLX5_IB_METHOD_DEVX_UMEM_REG
	MethodDeregUmem Method = 0x1001 // MLX5_IB_METHOD_DEVX_UMEM_DEREG

	MethodAllocCmdFD   Method = 0x1000 // MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC
	MethodAllocEventFD Method = 0x1000 // MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC
)

// The attributes of MethodDevxGeneral.
const (
	DevxGeneralIn  AttrID = 0x1000 // MLX5_IB_ATTR_DEVX_OTHER_CMD_IN
	DevxGeneralOut AttrID = 0x1001 // MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT
)

// The attributes of MethodDevxQueryUAR and MethodDevxQueryEQN.
const (
	QueryUARRegister AttrID = 0x1000 // MLX5_IB_ATTR_DEVX_QUERY_UAR_USER_IDX
	QueryUARNumber   AttrID = 0x1001 // MLX5_IB_ATTR_DEVX_QUERY_UAR_DEV_IDX
	QueryEQNVector   AttrID = 0x1000 // MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC
	QueryEQNNumber   AttrID = 0x1001 // MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN
)

// The attributes of MethodDevxSubscribe.
const (
	SubscribeChannel AttrID = 0x1000 // MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE
	SubscribeObject  AttrID = 0x1001 // MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE
	SubscribeTypes   AttrID = 0x1002 // MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST
	SubscribeEventFD AttrID = 0x1003 // MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM
	SubscribeCookie  AttrID = 0x1004 // MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE
)

// The methods of ObjectDevxObj number their attributes alike.
const (
	DevxHandle AttrID = 0x1000 // MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE
	DevxIn     AttrID = 0x1001 // MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN
	DevxOut    AttrID = 0x1002 // MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT

	AsyncQueryChannel AttrID = 0x1002 // MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD
	AsyncQueryID      AttrID = 0x1003 // MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID
	AsyncQueryLength  AttrID = 0x1004 // MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN
)

// The attributes of MethodRegUmem. MethodDeregUmem has only the first.
const (
	UmemHandle    AttrID = 0x1000 // MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE
	UmemAddr      AttrID = 0x1001 // MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR
	UmemLength    AttrID = 0x1002 // MLX5_IB_ATTR_DEVX_UMEM_REG_LEN
	UmemAccess    AttrID = 0x1003 // MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS
	UmemID        AttrID = 0x1004 // MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID
	UmemPageSizes AttrID = 0x1005 // MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP
	UmemDmabuf    AttrID = 0x1006 // MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD
)

// The attributes of MethodAllocEventFD. MethodAllocCmdFD has only the first.
const (
	DevxChannelFD    AttrID = 0x1000 // MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE
	DevxChannelFlags AttrID = 0x1001 // MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS
)

// DevxOmitData asks for a channel whose events are only their cookies.
const DevxOmitData = 1 // MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA

// Mlx5AllocatesUARs is the bit of Mlx5Context.LibCaps by which a library offers to
// ask for each page of doorbells when it needs one.
const Mlx5AllocatesUARs = 1 << 1 // MLX5_LIB_CAP_DYN_UAR

// These bits of Mlx5ContextResp.CompMask let libmlx5 use more of DEVX.
const (
	Mlx5ResumesFromSQD = 1 << 3 // MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_SQD2RTS
	Mlx5UpdatesKeyTags = 1 << 5 // MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_MKEY_UPDATE_TAG
)

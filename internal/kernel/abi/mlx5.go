package abi

// Mlx5Context is struct mlx5_ib_alloc_ucontext_req_v2.
type Mlx5Context struct {
	TotalNumBfregs      uint32
	NumLowLatencyBfregs uint32
	Flags               uint32
	CompMask            uint32
	MaxCQEVersion       uint8
	_                   [7]byte
	LibCaps             uint64
}

// Mlx5ContextDevx asks for a context that may send firmware commands.
const Mlx5ContextDevx = 1 // MLX5_IB_ALLOC_UCTX_DEVX

// Mlx5ContextResp is struct mlx5_ib_alloc_ucontext_resp.
type Mlx5ContextResp struct {
	QPTabSize          uint32
	BFRegSize          uint32
	TotBfregs          uint32
	CacheLineSize      uint32
	MaxSQDescSz        uint16
	MaxRQDescSz        uint16
	MaxSendWQEBB       uint32
	MaxRecvWR          uint32
	MaxSRQRecvWR       uint32
	NumPorts           uint16
	FlowActionFlags    uint16
	CompMask           uint32
	ResponseLength     uint32
	CQEVersion         uint8
	CmdsSuppUhw        uint8
	EthMinInline       uint8
	ClockInfoVersions  uint8
	HCACoreClockOffset uint64
	LogUARSize         uint32
	NumUarsPerPage     uint32
	NumDynBfregs       uint32
	DumpFillMkey       uint32
}

// Values of a Mlx5ContextResp.
const (
	Mlx5HasCoreClock     = 1 << 0 // MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET
	Mlx5HasDumpFillMkey  = 1 << 1 // MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_DUMP_FILL_MKEY
	Mlx5AnswersQuery     = 1 << 0 // MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE
	Mlx5AnswersCreateAH  = 1 << 1 // MLX5_USER_CMDS_SUPP_UHW_CREATE_AH
	Mlx5InlineModeNone   = 1      // MLX5_USER_INLINE_MODE_NONE
	Mlx5ClockInfoVersion = 1 << 0 // 1 << MLX5_IB_CLOCK_INFO_V1
)

// The first page of each region that libmlx5 maps from the device file.
const (
	Mlx5PageRegular    = 0x000 // MLX5_IB_MMAP_REGULAR_PAGE << 8
	Mlx5PageContiguous = 0x100 // from libmlx5 alone
	Mlx5PageNonCached  = 0x300 // MLX5_IB_MMAP_NC_PAGE << 8
	Mlx5PageCoreClock  = 0x500 // MLX5_IB_MMAP_CORE_CLOCK << 8
	Mlx5PageDynamic    = 0x600 // MLX5_IB_MMAP_ALLOC_WC << 8
	Mlx5PageClockInfo  = 0x700 // MLX5_IB_MMAP_CLOCK_INFO << 8
	Mlx5PageDeviceMem  = 0x800 // MLX5_IB_MMAP_DEVICE_MEM << 8
)

// Mlx5ClockInfo is struct mlx5_ib_clock_info, which turns a completion's
// timestamp into wall time: Nsec + (timestamp-Cycles)*Mult>>Shift.
type Mlx5ClockInfo struct {
	Sign           uint32
	_              uint32
	Nsec           uint64
	Cycles         uint64
	Frac           uint64
	Mult           uint32
	Shift          uint32
	Mask           uint64
	OverflowPeriod uint64
}

// Mlx5DeviceAttr is struct mlx5_ib_query_device_resp.
type Mlx5DeviceAttr struct {
	CompMask       uint32
	ResponseLength uint32
	_              [52]byte // TSO, RSS, CQE compression, pacing, multi-packet WQEs
	Flags          uint32
	_              [36]byte // software parsing, striding RQs, tunnels
	DCIStreamsCaps [2]uint8 `c:"dci_streams_caps"`
	_              uint16
}

// The flags of Mlx5DeviceAttr.
const (
	Mlx5CanPadCQEs      = 1 << 1 // MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD
	Mlx5CanScatterToDCT = 1 << 3 // MLX5_IB_QUERY_DEV_RESP_FLAGS_SCAT2CQE_DCT
)

// Mlx5PortAttr is struct mlx5_ib_uapi_query_port.
type Mlx5PortAttr struct {
	Flags uint64   // which of the rest are valid
	_     [32]byte // the port's place in an embedded switch
}

// Mlx5AllocPDResp is struct mlx5_ib_alloc_pd_resp.
type Mlx5AllocPDResp struct {
	PDN uint32
}

// Mlx5DMTypeMemic is device memory for data, as opposed to steering tables.
const Mlx5DMTypeMemic = 0 // MLX5_IB_UAPI_DM_TYPE_MEMIC

// Mlx5UARNonCached is the last type of page that MethodAllocUAR knows.
const Mlx5UARNonCached = 1 // MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC

// Mlx5CreateCQ is struct mlx5_ib_create_cq.
type Mlx5CreateCQ struct {
	BufAddr          uint64
	DBAddr           uint64
	CQESize          uint32
	CQECompEn        uint8
	CQECompResFormat uint8
	Flags            uint16
	UARPageIndex     uint16
	_                [6]byte
}

// The flags of Mlx5CreateCQ.
const (
	Mlx5CQPad     = 1 << 0 // MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD
	Mlx5CQUARPage = 1 << 1 // MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX
)

// Mlx5CreateCQResp is struct mlx5_ib_create_cq_resp.
type Mlx5CreateCQResp struct {
	CQN uint32
	_   uint32
}

// Mlx5ResizeCQ is struct mlx5_ib_resize_cq.
type Mlx5ResizeCQ struct {
	BufAddr uint64
	CQESize uint16
	_       [6]byte
}

// Mlx5CreateSRQ is struct mlx5_ib_create_srq.
type Mlx5CreateSRQ struct {
	BufAddr uint64
	DBAddr  uint64
	Flags   uint32
	_       uint32
	Uidx    uint32
	_       uint32
}

// Mlx5CreateSRQResp is struct mlx5_ib_create_srq_resp.
type Mlx5CreateSRQResp struct {
	SRQN uint32
	_    uint32
}

// Mlx5CreateQP is struct mlx5_ib_create_qp.
type Mlx5CreateQP struct {
	BufAddr    uint64
	DBAddr     uint64
	SQWQECount uint32 `c:"sq_wqe_count"`
	RQWQECount uint32 `c:"rq_wqe_count"`
	RQWQEShift uint32 `c:"rq_wqe_shift"`
	Flags      uint32
	Uidx       uint32
	BfregIndex uint32
	AccessKey  uint64   // of a DCT
	_          uint32   // enhanced connection establishment
	DCIStreams [2]uint8 `c:"dci_streams"` // the logarithms of how many are concurrent, and may fail
	_          uint16
}

// The flags of Mlx5CreateQP.
const (
	Mlx5QPSignature       = 1 << 0  // MLX5_QP_FLAG_SIGNATURE
	Mlx5QPScatterCQE      = 1 << 1  // MLX5_QP_FLAG_SCATTER_CQE
	Mlx5QPBfregIndex      = 1 << 3  // MLX5_QP_FLAG_BFREG_INDEX
	Mlx5QPTypeDCT         = 1 << 4  // MLX5_QP_FLAG_TYPE_DCT
	Mlx5QPTypeDCI         = 1 << 5  // MLX5_QP_FLAG_TYPE_DCI
	Mlx5QPAllowScatterCQE = 1 << 8  // MLX5_QP_FLAG_ALLOW_SCATTER_CQE
	Mlx5QPUARPage         = 1 << 10 // MLX5_QP_FLAG_UAR_PAGE_INDEX
	Mlx5QPDCIStream       = 1 << 11 // MLX5_QP_FLAG_DCI_STREAM
)

// Mlx5CreateQPResp is struct mlx5_ib_create_qp_resp.
type Mlx5CreateQPResp struct {
	BfregIndex uint32
	_          [36]byte // raw packet QPs
}

// Mlx5ModifyQPResp is struct mlx5_ib_modify_qp_resp.
type Mlx5ModifyQPResp struct {
	ResponseLength uint32
	DCTN           uint32
	_              [8]byte // enhanced connection establishment
}

// Mlx5CreateAHResp is struct mlx5_ib_create_ah_resp.
type Mlx5CreateAHResp struct {
	ResponseLength uint32
	DMAC           [6]byte
	_              [6]byte
}

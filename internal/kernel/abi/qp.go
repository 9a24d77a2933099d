package abi

// The types of QP.
const (
	QPTypeRC        = 2    // IB_UVERBS_QPT_RC
	QPTypeUC        = 3    // IB_UVERBS_QPT_UC
	QPTypeUD        = 4    // IB_UVERBS_QPT_UD
	QPTypeRawPacket = 8    // IB_UVERBS_QPT_RAW_PACKET
	QPTypeXRCSend   = 9    // IB_UVERBS_QPT_XRC_INI
	QPTypeXRCRecv   = 10   // IB_UVERBS_QPT_XRC_TGT
	QPTypeDriver    = 0xff // IB_UVERBS_QPT_DRIVER
)

// The flags of MethodCreateQP.
const (
	QPBlockMulticastLoopback = 1 << 1  // IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK
	QPSignalAll              = 1 << 12 // IB_UVERBS_QP_CREATE_SQ_SIG_ALL
)

// QPCap is struct ib_uverbs_qp_cap.
type QPCap struct {
	MaxSendWR     uint32
	MaxRecvWR     uint32
	MaxSendSGE    uint32
	MaxRecvSGE    uint32
	MaxInlineData uint32
}

// OpenQP is struct ib_uverbs_open_qp.
type OpenQP struct {
	_          uint64
	UserHandle uint64
	XRCDHandle uint32 `c:"pd_handle"`
	QPN        uint32
	QPType     uint8
	_          [7]byte
}

// OpenQPResp is struct ib_uverbs_create_qp_resp.
type OpenQPResp struct {
	QPHandle uint32
	QPN      uint32
	_        [6]uint32 // capacities
}

// QPDest is struct ib_uverbs_qp_dest.
type QPDest struct {
	DGID         [16]byte
	FlowLabel    uint32
	DLID         uint16
	_            uint16
	SGIDIndex    uint8
	HopLimit     uint8
	TrafficClass uint8
	SL           uint8
	SrcPathBits  uint8
	StaticRate   uint8
	IsGlobal     uint8
	PortNum      uint8
}

// ModifyQP is struct ib_uverbs_modify_qp. The extended command appends a rate
// limit.
type ModifyQP struct {
	Dest             QPDest
	AltDest          QPDest
	QPHandle         uint32
	AttrMask         uint32
	QKey             uint32 `c:"qkey"`
	RQPSN            uint32 `c:"rq_psn"`
	SQPSN            uint32 `c:"sq_psn"`
	DestQPNum        uint32
	QPAccessFlags    uint32
	PKeyIndex        uint16 `c:"pkey_index"`
	AltPKeyIndex     uint16 `c:"alt_pkey_index"`
	QPState          uint8
	CurQPState       uint8
	PathMTU          uint8
	PathMigState     uint8
	EnSQDAsyncNotify uint8
	MaxRdAtomic      uint8
	MaxDestRdAtomic  uint8
	MinRNRTimer      uint8
	PortNum          uint8
	Timeout          uint8
	RetryCnt         uint8
	RNRRetry         uint8
	AltPortNum       uint8
	AltTimeout       uint8
	_                [2]byte
}

// QPRateLimit is the bit of ModifyQP's mask for that.
const QPRateLimit = 1 << 25 // IBV_QP_RATE_LIMIT

// QueryQP is struct ib_uverbs_query_qp.
type QueryQP struct {
	_        uint64
	QPHandle uint32
	AttrMask uint32
}

// QueryQPResp is struct ib_uverbs_query_qp_resp.
type QueryQPResp struct {
	Dest            QPDest
	AltDest         QPDest
	Cap             QPCap  `c:"max_send_wr,first"`
	QKey            uint32 `c:"qkey"`
	RQPSN           uint32 `c:"rq_psn"`
	SQPSN           uint32 `c:"sq_psn"`
	DestQPNum       uint32
	QPAccessFlags   uint32
	PKeyIndex       uint16 `c:"pkey_index"`
	AltPKeyIndex    uint16 `c:"alt_pkey_index"`
	QPState         uint8
	CurQPState      uint8
	PathMTU         uint8
	PathMigState    uint8
	SQDraining      uint8
	MaxRdAtomic     uint8
	MaxDestRdAtomic uint8
	MinRNRTimer     uint8
	PortNum         uint8
	Timeout         uint8
	RetryCnt        uint8
	RNRRetry        uint8
	AltPortNum      uint8
	AltTimeout      uint8
	SQSigAll        uint8
	_               [5]byte
}

// CreateAH is struct ib_uverbs_create_ah.
type CreateAH struct {
	_            uint64
	UserHandle   uint64
	PDHandle     uint32
	_            uint32
	DGID         [16]byte `c:"attr.grh.dgid"`
	FlowLabel    uint32   `c:"attr.grh.flow_label"`
	SGIDIndex    uint8    `c:"attr.grh.sgid_index"`
	HopLimit     uint8    `c:"attr.grh.hop_limit"`
	TrafficClass uint8    `c:"attr.grh.traffic_class"`
	_            [3]byte
	SL           uint8 `c:"attr.sl"`
	_            [2]byte
	IsGlobal     uint8 `c:"attr.is_global"`
	PortNum      uint8 `c:"attr.port_num"`
	_            uint8
}

// Mcast is struct ib_uverbs_attach_mcast, and the same for detaching.
type Mcast struct {
	GID      [16]byte
	QPHandle uint32
	MLID     uint16
	_        uint16
}

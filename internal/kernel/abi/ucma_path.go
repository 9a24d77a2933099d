package abi

// The sizes of socket addresses.
const (
	SockaddrInLen  = 16
	SockaddrIn6Len = 28
	SockaddrIBLen  = 48
)

// SockaddrStorage holds a socket address of any family.
type SockaddrStorage [128]byte

// SockaddrIn is struct sockaddr_in.
type SockaddrIn struct {
	Family uint16  `c:"sin_family"`
	Port   [2]byte `c:"sin_port"`
	Addr   [4]byte `c:"sin_addr"`
	_      [8]byte
}

// SockaddrIn6 is struct sockaddr_in6.
type SockaddrIn6 struct {
	Family  uint16  `c:"sin6_family"`
	Port    [2]byte `c:"sin6_port"`
	_       uint32
	Addr    [16]byte `c:"sin6_addr"`
	ScopeID uint32   `c:"sin6_scope_id"`
}

// SockaddrIB is struct sockaddr_ib.
type SockaddrIB struct {
	Family uint16  `c:"sib_family"`
	PKey   [2]byte `c:"sib_pkey"`
	_      uint32
	GID    [16]byte `c:"sib_addr"`
	SID    [8]byte  `c:"sib_sid"`
	Mask   [8]byte  `c:"sib_sid_mask"`
	_      uint64
}

// PathData is struct ib_path_rec_data.
type PathData struct {
	Flags   uint32
	_       uint32
	PathRec [64]byte // a PathRecord
}

// PathPrimary marks the path that carries a connection and its CM messages.
const PathPrimary = 0x2b // IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL

// PathRecord is struct ibv_path_record. Unlike its neighbours it is big-endian.
type PathRecord struct {
	ServiceID         uint64
	DGID              [16]byte
	SGID              [16]byte
	_                 [2]uint16 // LIDs
	FlowLabelHopLimit uint32    `c:"flowlabel_hoplimit"`
	TrafficClass      uint8     `c:"tclass"`
	ReversibleNumPath uint8     `c:"reversible_numpath"`
	PKey              uint16    `c:"pkey"`
	SL                uint16    `c:"qosclass_sl"`
	MTU               uint8
	Rate              uint8
	PacketLifetime    uint8 `c:"packetlifetime"`
	_                 [7]byte
}

// The parts of a PathRecord's packed fields.
const (
	PathReversible     = 0x80 // IBV_PATH_RECORD_REVERSIBLE
	PathFlowLabelShift = 8
	PathSLMask         = 0x0f
	// The MTU, the rate and the lifetime each have a selector above their value.
	PathValueMask     = 0x3f
	PathSelectorShift = 6
	PathExactly       = 2
)

// UserPathRec is struct ib_user_path_rec.
type UserPathRec struct {
	DGID             [16]byte
	SGID             [16]byte
	_                [2]uint32 // LIDs, raw traffic
	FlowLabel        [4]byte
	Reversible       uint32
	MTU              uint32
	PKey             [2]byte `c:"pkey"`
	HopLimit         uint8
	TrafficClass     uint8
	NumbPath         uint8
	SL               uint8
	MTUSelector      uint8
	RateSelector     uint8
	Rate             uint8
	LifetimeSelector uint8 `c:"packet_life_time_selector"`
	Lifetime         uint8 `c:"packet_life_time"`
	_                uint8
}

// CMAHAttr is struct ib_uverbs_ah_attr.
type CMAHAttr struct {
	DGID         [16]byte `c:"grh.dgid"`
	FlowLabel    uint32   `c:"grh.flow_label"`
	SGIDIndex    uint8    `c:"grh.sgid_index"`
	HopLimit     uint8    `c:"grh.hop_limit"`
	TrafficClass uint8    `c:"grh.traffic_class"`
	_            [3]byte
	SL           uint8
	_            uint8
	StaticRate   uint8
	IsGlobal     bool
	PortNum      uint8
	_            uint8
}

// CMQPAttr is struct ib_uverbs_qp_attr.
type CMQPAttr struct {
	QPAttrMask      uint32
	QPState         uint32
	_               uint32
	PathMTU         uint32
	_               uint32
	QKey            uint32 `c:"qkey"`
	RQPSN           uint32 `c:"rq_psn"`
	SQPSN           uint32 `c:"sq_psn"`
	DestQPNum       uint32
	QPAccessFlags   uint32
	AHAttr          CMAHAttr
	_               CMAHAttr // the alternate path
	_               QPCap
	PKeyIndex       uint16 `c:"pkey_index"`
	_               [4]byte
	MaxRdAtomic     uint8
	MaxDestRdAtomic uint8
	MinRNRTimer     uint8
	PortNum         uint8
	Timeout         uint8
	RetryCnt        uint8
	RNRRetry        uint8
	_               [7]byte
}

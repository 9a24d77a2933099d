package abi

// The flags of MethodCreateCQ.
const (
	CQTimestamps    = 1 << 0 // IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION
	CQIgnoreOverrun = 1 << 1 // IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN
)

// ResizeCQ is struct ib_uverbs_resize_cq.
type ResizeCQ struct {
	_        uint64
	CQHandle uint32
	CQE      uint32
}

// ResizeCQResp is struct ib_uverbs_resize_cq_resp.
type ResizeCQResp struct {
	CQE uint32
	_   uint32
}

// ModifyCQ is struct ib_uverbs_ex_modify_cq.
type ModifyCQ struct {
	CQHandle uint32
	AttrMask uint32
	Count    uint16 `c:"attr.cq_count"`
	Period   uint16 `c:"attr.cq_period"` // microseconds
	_        uint32
}

// CQModerate is the one bit of ModifyCQ's mask.
const CQModerate = 1 // IBV_CQ_ATTR_MODERATE

// DestroyCQResp is struct ib_uverbs_destroy_cq_resp. The library waits until the
// program has acknowledged that many events.
type DestroyCQResp struct {
	CompEventsReported  uint32
	AsyncEventsReported uint32
}

// DestroyQueueResp is struct ib_uverbs_destroy_qp_resp, and the same for an SRQ.
type DestroyQueueResp struct {
	EventsReported uint32
}

// The types of SRQ.
const (
	SRQBasic = 0 // IB_UVERBS_SRQT_BASIC
	SRQXRC   = 1 // IB_UVERBS_SRQT_XRC
)

// ModifySRQ is struct ib_uverbs_modify_srq.
type ModifySRQ struct {
	SRQHandle uint32
	AttrMask  uint32
	MaxWR     uint32
	SRQLimit  uint32
}

// The bits of ModifySRQ's mask.
const (
	SRQMaxWR = 1 << 0 // IBV_SRQ_MAX_WR
	SRQLimit = 1 << 1 // IBV_SRQ_LIMIT
)

// QuerySRQ is struct ib_uverbs_query_srq.
type QuerySRQ struct {
	_         uint64
	SRQHandle uint32
	_         uint32
}

// QuerySRQResp is struct ib_uverbs_query_srq_resp.
type QuerySRQResp struct {
	MaxWR    uint32
	MaxSGE   uint32
	SRQLimit uint32
	_        uint32
}

// OpenXRCD is struct ib_uverbs_open_xrcd.
type OpenXRCD struct {
	_      uint64
	FD     int32 // -1 for a domain that is not shared
	Oflags uint32
}

package abi

// RegMR is struct ib_uverbs_reg_mr.
type RegMR struct {
	_           uint64 // where write(2) put the response
	Start       uint64
	Length      uint64
	IOVA        uint64 `c:"hca_va"`
	PDHandle    uint32
	AccessFlags uint32
}

// The access flags that a device is free to ignore.
const (
	AccessHugeTLB  = 1 << 7     // IB_UVERBS_ACCESS_HUGETLB
	AccessOptional = 0x3ff00000 // IB_UVERBS_ACCESS_OPTIONAL_RANGE
)

// RegMRResp is struct ib_uverbs_reg_mr_resp.
type RegMRResp struct {
	MRHandle uint32
	LKey     uint32 `c:"lkey"`
	RKey     uint32 `c:"rkey"`
}

// ReregMR is struct ib_uverbs_rereg_mr.
type ReregMR struct {
	_           uint64
	MRHandle    uint32
	Flags       uint32
	Start       uint64
	Length      uint64
	IOVA        uint64 `c:"hca_va"`
	PDHandle    uint32
	AccessFlags uint32
}

// What a ReregMR changes.
const (
	ReregTranslation = 1 << 0 // IBV_REREG_MR_CHANGE_TRANSLATION
	ReregPD          = 1 << 1 // IBV_REREG_MR_CHANGE_PD
	ReregAccess      = 1 << 2 // IBV_REREG_MR_CHANGE_ACCESS
)

// ReregMRResp is struct ib_uverbs_rereg_mr_resp.
type ReregMRResp struct {
	LKey uint32 `c:"lkey"`
	RKey uint32 `c:"rkey"`
}

// SGE is struct ib_uverbs_sge.
type SGE struct {
	Addr   uint64
	Length uint32
	LKey   uint32 `c:"lkey"`
}

// The advice of MethodAdviseMR, and its one flag.
const (
	AdvicePrefetchWrite   = 1 // IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE
	AdvicePrefetchNoFault = 2 // IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT
	AdviseFlush           = 1 // IB_UVERBS_ADVISE_MR_FLAG_FLUSH
)

// AllocMW is struct ib_uverbs_alloc_mw.
type AllocMW struct {
	_        uint64
	PDHandle uint32
	MWType   uint8
	_        [3]byte
}

// AllocMWResp is struct ib_uverbs_alloc_mw_resp.
type AllocMWResp struct {
	MWHandle uint32
	RKey     uint32 `c:"rkey"`
}

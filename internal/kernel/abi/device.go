package abi

// OptionalMRAccess tells libibverbs that the kernel ignores the optional access
// flags that it does not know.
const OptionalMRAccess = 1 // IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS

// DeviceAttr is struct ib_uverbs_query_device_resp.
type DeviceAttr struct {
	FWVer                 uint64
	NodeGUID              [8]byte
	SysImageGUID          [8]byte
	MaxMRSize             uint64
	PageSizeCap           uint64
	VendorID              uint32
	VendorPartID          uint32
	HWVer                 uint32
	MaxQP                 uint32
	MaxQPWR               uint32 `c:"max_qp_wr"`
	DeviceCapFlags        uint32
	MaxSGE                uint32
	MaxSGERd              uint32
	MaxCQ                 uint32
	MaxCQE                uint32
	MaxMR                 uint32
	MaxPD                 uint32
	MaxQPRdAtom           uint32 `c:"max_qp_rd_atom"`
	_                     uint32 // end-to-end contexts
	MaxResRdAtom          uint32
	MaxQPInitRdAtom       uint32
	_                     uint32
	AtomicCap             uint32
	_                     [2]uint32
	MaxMW                 uint32
	_                     [2]uint32 // raw datagram QPs
	MaxMcastGrp           uint32
	MaxMcastQPAttach      uint32
	MaxTotalMcastQPAttach uint32
	MaxAH                 uint32
	_                     [2]uint32 // fast memory regions
	MaxSRQ                uint32
	MaxSRQWR              uint32 `c:"max_srq_wr"`
	MaxSRQSGE             uint32 `c:"max_srq_sge"`
	MaxPKeys              uint16 `c:"max_pkeys"`
	LocalCAAckDelay       uint8
	PhysPortCnt           uint8
	_                     [4]byte
}

// Device capabilities.
const (
	DeviceBadPKeyCounter   = 1 << 1  // IBV_DEVICE_BAD_PKEY_CNTR
	DeviceBadQKeyCounter   = 1 << 2  // IBV_DEVICE_BAD_QKEY_CNTR
	DevicePortActiveEvent  = 1 << 10 // IBV_DEVICE_PORT_ACTIVE_EVENT
	DeviceSysImageGUID     = 1 << 11 // IBV_DEVICE_SYS_IMAGE_GUID
	DeviceRNRNAK           = 1 << 12 // IBV_DEVICE_RC_RNR_NAK_GEN
	DeviceMemWindow        = 1 << 17 // IBV_DEVICE_MEM_WINDOW
	DeviceXRC              = 1 << 20 // IBV_DEVICE_XRC
	DeviceMemMgtExtensions = 1 << 21 // IBV_DEVICE_MEM_MGT_EXTENSIONS
	DeviceMemWindowType2B  = 1 << 24 // IBV_DEVICE_MEM_WINDOW_TYPE_2B
)

// AtomicHCA says that atomics are atomic only among the device's own.
const AtomicHCA = 1 // IBV_ATOMIC_HCA

// DeviceAttrEx is struct ib_uverbs_ex_query_device_resp.
type DeviceAttrEx struct {
	Base                  DeviceAttr
	CompMask              uint32
	ResponseLength        uint32
	ODPCaps               uint64 `c:"odp_caps.general_caps"`
	RCODPCaps             uint32 `c:"odp_caps.per_transport_caps.rc_odp_caps"`
	UCODPCaps             uint32 `c:"odp_caps.per_transport_caps.uc_odp_caps"`
	UDODPCaps             uint32 `c:"odp_caps.per_transport_caps.ud_odp_caps"`
	_                     uint32
	TimestampMask         uint64
	HCACoreClock          uint64 // kHz
	DeviceCapFlagsEx      uint64
	_                     [48]byte // RSS, work queues, raw packets, tag matching
	MaxCQModerationCount  uint16   `c:"cq_moderation_caps.max_cq_moderation_count"`
	MaxCQModerationPeriod uint16   `c:"cq_moderation_caps.max_cq_moderation_period"`
	_                     uint32
	MaxDMSize             uint64
	XRCODPCaps            uint32 `c:"xrc_odp_caps"`
	_                     uint32
}

// On-demand paging: what the device can do, then what each transport can.
const (
	ODPSupported = 1 << 0 // IBV_ODP_SUPPORT
	ODPImplicit  = 1 << 1 // IBV_ODP_SUPPORT_IMPLICIT

	ODPSend    = 1 << 0 // IBV_ODP_SUPPORT_SEND
	ODPRecv    = 1 << 1 // IBV_ODP_SUPPORT_RECV
	ODPWrite   = 1 << 2 // IBV_ODP_SUPPORT_WRITE
	ODPRead    = 1 << 3 // IBV_ODP_SUPPORT_READ
	ODPAtomic  = 1 << 4 // IBV_ODP_SUPPORT_ATOMIC
	ODPSRQRecv = 1 << 5 // IBV_ODP_SUPPORT_SRQ_RECV
)

// PortAttr is struct ib_uverbs_query_port_resp.
type PortAttr struct {
	PortCapFlags uint32
	MaxMsgSz     uint32
	BadPKeyCntr  uint32 `c:"bad_pkey_cntr"`
	QKeyViolCntr uint32 `c:"qkey_viol_cntr"`
	GIDTblLen    uint32
	PKeyTblLen   uint16    `c:"pkey_tbl_len"`
	_            [2]uint16 // LIDs
	State        uint8
	MaxMTU       uint8
	ActiveMTU    uint8
	_            [5]byte // set by a subnet manager
	ActiveWidth  uint8
	ActiveSpeed  uint8
	PhysState    uint8
	LinkLayer    uint8
	Flags        uint8
	_            uint8
}

// Values of a PortAttr.
const (
	PortCapCM          = 1 << 16 // IB_UVERBS_PCF_CM_SUP
	PortCapIPBasedGIDs = 1 << 26 // IB_UVERBS_PCF_IP_BASED_GIDS
	PortDown           = 1       // IBV_PORT_DOWN
	PortActive         = 4       // IBV_PORT_ACTIVE
	LinkLayerEthernet  = 2       // IBV_LINK_LAYER_ETHERNET
	PortGRHRequired    = 1       // IB_UVERBS_QPF_GRH_REQUIRED
)

// Values of a PortAttr that only the InfiniBand specification names.
const (
	Width4X      = 2
	SpeedEDR     = 32
	PhysDisabled = 3
	PhysLinkUp   = 5
)

// GIDEntry is struct ib_uverbs_gid_entry.
type GIDEntry struct {
	GID           [16]byte
	GIDIndex      uint32
	PortNum       uint32
	GIDType       uint32
	NetdevIfindex uint32
}

// The types of GID.
const (
	GIDTypeRoCEv1 = 1 // IB_UVERBS_GID_TYPE_ROCE_V1
	GIDTypeRoCEv2 = 2 // IB_UVERBS_GID_TYPE_ROCE_V2
)

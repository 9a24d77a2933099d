package ifc

// CapPage is a page of capabilities.
type CapPage uint16

// The pages that have a layout here.
const (
	CapGeneral   CapPage = 0x00 // MLX5_CAP_GENERAL
	CapEthernet  CapPage = 0x01 // MLX5_CAP_ETHERNET_OFFLOADS
	CapODP       CapPage = 0x02 // MLX5_CAP_ODP
	CapAtomic    CapPage = 0x03 // MLX5_CAP_ATOMIC
	CapRoCE      CapPage = 0x04 // MLX5_CAP_ROCE
	CapFlowTable CapPage = 0x07 // MLX5_CAP_FLOW_TABLE
	CapDeviceMem CapPage = 0x0f // MLX5_CAP_DEV_MEM
	CapEvents    CapPage = 0x14 // MLX5_CAP_DEV_EVENT
	CapGeneral2  CapPage = 0x20 // MLX5_CAP_GENERAL_2
)

// ObjType is a kind of general object.
type ObjType uint16

// The kinds, which only libmlx5's header names.
const (
	ObjReservedQPN ObjType = 0x2c // a QP number that no QP will get
	ObjAVQPMapping ObjType = 0x3a
)

// ServiceType is a QP's transport.
type ServiceType uint8

// The transports.
const (
	ServiceRC  ServiceType = 0x0 // MLX5_QPC_ST_RC
	ServiceUC  ServiceType = 0x1 // MLX5_QPC_ST_UC
	ServiceUD  ServiceType = 0x2 // MLX5_QPC_ST_UD
	ServiceXRC ServiceType = 0x3 // MLX5_QPC_ST_XRC
	ServiceDCI ServiceType = 0x5 // MLX5_QPC_ST_DCI
	ServiceQP0 ServiceType = 0x7 // MLX5_QPC_ST_QP0
	ServiceQP1 ServiceType = 0x8 // MLX5_QPC_ST_QP1
	ServiceUMR ServiceType = 0xc // MLX5_QPC_ST_REG_UMR
)

// QPState is a QP's state, which firmware does not number as verbs does.
type QPState uint8

// The states.
const (
	QPReset    QPState = 0 // MLX5_QP_STATE_RST
	QPInit     QPState = 1 // MLX5_QP_STATE_INIT
	QPRTR      QPState = 2 // MLX5_QP_STATE_RTR
	QPRTS      QPState = 3 // MLX5_QP_STATE_RTS
	QPSQE      QPState = 4 // MLX5_QP_STATE_SQER
	QPSQD      QPState = 5 // MLX5_QP_STATE_SQD
	QPError    QPState = 6 // MLX5_QP_STATE_ERR
	QPDraining QPState = 7 // MLX5_QP_STATE_SQ_DRAINING
)

// RQType says where a QP's receives come from.
type RQType uint8

// The sources.
const (
	RQOwn    RQType = 0 // MLX5_NON_ZERO_RQ
	RQShared RQType = 1 // MLX5_SRQ_RQ
	RQNone   RQType = 3 // MLX5_ZERO_LEN_RQ
)

// OptParams says which of a transition's optional fields count.
type OptParams uint32

// The optional fields.
const (
	OptAltPath     OptParams = 1 << 0  // MLX5_QP_OPTPAR_ALT_ADDR_PATH
	OptRRE         OptParams = 1 << 1  // MLX5_QP_OPTPAR_RRE
	OptRAE         OptParams = 1 << 2  // MLX5_QP_OPTPAR_RAE
	OptRWE         OptParams = 1 << 3  // MLX5_QP_OPTPAR_RWE
	OptPKeyIndex   OptParams = 1 << 4  // MLX5_QP_OPTPAR_PKEY_INDEX
	OptQKey        OptParams = 1 << 5  // MLX5_QP_OPTPAR_Q_KEY
	OptRNRTimeout  OptParams = 1 << 6  // MLX5_QP_OPTPAR_RNR_TIMEOUT
	OptPrimaryPath OptParams = 1 << 7  // MLX5_QP_OPTPAR_PRIMARY_ADDR_PATH
	OptSRAMax      OptParams = 1 << 8  // MLX5_QP_OPTPAR_SRA_MAX
	OptRRAMax      OptParams = 1 << 9  // MLX5_QP_OPTPAR_RRA_MAX
	OptPMState     OptParams = 1 << 10 // MLX5_QP_OPTPAR_PM_STATE
	OptDrainSigerr OptParams = 1 << 11 // only libmlx5's header names it
	OptRetryCount  OptParams = 1 << 12 // MLX5_QP_OPTPAR_RETRY_COUNT
	OptRNRRetry    OptParams = 1 << 13 // MLX5_QP_OPTPAR_RNR_RETRY
	OptAckTimeout  OptParams = 1 << 14 // MLX5_QP_OPTPAR_ACK_TIMEOUT
	OptLAGAffinity OptParams = 1 << 15 // MLX5_QP_OPTPAR_LAG_TX_AFF
	OptPort        OptParams = 1 << 16 // MLX5_QP_OPTPAR_PRI_PORT
	OptDCKey       OptParams = 1 << 21 // MLX5_QP_OPTPAR_DC_KEY
	OptCounterSet  OptParams = 1 << 25 // MLX5_QP_OPTPAR_COUNTER_SET_ID
)

// ExtParams continues OptParams. Only libmlx5's header has it.
type ExtParams uint64

// The further optional fields.
const (
	ExtStreamID ExtParams = 1 << iota
	ExtQoSGroup
	ExtUDPSport
	ExtMMO
)

// DCTState is the state of a dynamically connected target.
type DCTState uint8

// The states.
const (
	DCTActive   DCTState = 0 // MLX5_DCTC_STATE_ACTIVE
	DCTDraining DCTState = 1 // MLX5_DCTC_STATE_DRAINING
	DCTDrained  DCTState = 2 // MLX5_DCTC_STATE_DRAINED
)

// QueueState is the state of an SQ, an RQ or an RMP.
type QueueState uint8

// The states.
const (
	QueueReset QueueState = 0 // MLX5_SQC_STATE_RST
	QueueReady QueueState = 1 // MLX5_SQC_STATE_RDY
	QueueError QueueState = 3 // MLX5_SQC_STATE_ERR
)

// WQType is the order in which the card takes a work queue's entries.
type WQType uint8

// The orders.
const (
	WQLinkedList WQType = 0 // MLX5_WQ_TYPE_LINKED_LIST
	WQCyclic     WQType = 1 // MLX5_WQ_TYPE_CYCLIC
)

// AccessMode is how a memory key turns its addresses into the host's.
type AccessMode uint8

// The modes. A physical key does not translate. A memory translation table (MTT)
// lists pages. A KLM (key, length, memory address) list joins ranges of other
// keys, and a KSM list does so with ranges of one size. MEMIC is the card's memory.
const (
	ModePhysical AccessMode = 0 // MLX5_MKC_ACCESS_MODE_PA
	ModeMTT      AccessMode = 1 // MLX5_MKC_ACCESS_MODE_MTT
	ModeKLM      AccessMode = 2 // MLX5_MKC_ACCESS_MODE_KLMS
	ModeKSM      AccessMode = 3 // MLX5_MKC_ACCESS_MODE_KSM
	ModeMEMIC    AccessMode = 5 // MLX5_MKC_ACCESS_MODE_MEMIC
)

// AccessModeOf returns the mode of a key context, which keeps it in two pieces.
func AccessModeOf(mkc []byte) AccessMode {
	return AccessMode(MKC.AccessModeHigh.Get(mkc)<<MKC.AccessModeLow.width | MKC.AccessModeLow.Get(mkc))
}

// Register is a register of the port, which ACCESS_REG reads or writes.
type Register uint16

// The registers that drivers use on a virtual function.
const (
	RegPMTU     Register = 0x5003 // MLX5_REG_PMTU
	RegPTYS     Register = 0x5004 // MLX5_REG_PTYS
	RegPAOS     Register = 0x5006 // MLX5_REG_PAOS
	RegPFCC     Register = 0x5007 // MLX5_REG_PFCC
	RegPPCNT    Register = 0x5008 // MLX5_REG_PPCNT
	RegNodeDesc Register = 0x6001 // MLX5_REG_NODE_DESC
)

package abi

// NetlinkCommand is the type of a message to RDMA netlink's device interface,
// from <rdma/rdma_netlink.h>, less NetlinkDevices.
type NetlinkCommand uint16

// NetlinkDevices is the part of a message's type that selects that interface.
const NetlinkDevices = 5 << 10 // RDMA_NL_NLDEV << 10

// The commands.
const (
	NetlinkGetDevice       NetlinkCommand = 1  // RDMA_NLDEV_CMD_GET
	NetlinkSetDevice       NetlinkCommand = 2  // RDMA_NLDEV_CMD_SET
	NetlinkNewLink         NetlinkCommand = 3  // RDMA_NLDEV_CMD_NEWLINK
	NetlinkDeleteLink      NetlinkCommand = 4  // RDMA_NLDEV_CMD_DELLINK
	NetlinkGetPort         NetlinkCommand = 5  // RDMA_NLDEV_CMD_PORT_GET
	NetlinkGetSystem       NetlinkCommand = 6  // RDMA_NLDEV_CMD_SYS_GET
	NetlinkSetSystem       NetlinkCommand = 7  // RDMA_NLDEV_CMD_SYS_SET
	NetlinkGetSummary      NetlinkCommand = 9  // RDMA_NLDEV_CMD_RES_GET
	NetlinkGetQP           NetlinkCommand = 10 // RDMA_NLDEV_CMD_RES_QP_GET
	NetlinkGetCMID         NetlinkCommand = 11 // RDMA_NLDEV_CMD_RES_CM_ID_GET
	NetlinkGetCQ           NetlinkCommand = 12 // RDMA_NLDEV_CMD_RES_CQ_GET
	NetlinkGetMR           NetlinkCommand = 13 // RDMA_NLDEV_CMD_RES_MR_GET
	NetlinkGetPD           NetlinkCommand = 14 // RDMA_NLDEV_CMD_RES_PD_GET
	NetlinkGetNode         NetlinkCommand = 15 // RDMA_NLDEV_CMD_GET_CHARDEV
	NetlinkSetCounters     NetlinkCommand = 16 // RDMA_NLDEV_CMD_STAT_SET
	NetlinkGetCounters     NetlinkCommand = 17 // RDMA_NLDEV_CMD_STAT_GET
	NetlinkDeleteCounters  NetlinkCommand = 18 // RDMA_NLDEV_CMD_STAT_DEL
	NetlinkGetContext      NetlinkCommand = 22 // RDMA_NLDEV_CMD_RES_CTX_GET
	NetlinkGetSRQ          NetlinkCommand = 23 // RDMA_NLDEV_CMD_RES_SRQ_GET
	NetlinkGetCounterNames NetlinkCommand = 24 // RDMA_NLDEV_CMD_STAT_GET_STATUS
)

// The attributes of RDMA netlink's messages.
const (
	NLDeviceIndex        = 1  // RDMA_NLDEV_ATTR_DEV_INDEX
	NLDeviceName         = 2  // RDMA_NLDEV_ATTR_DEV_NAME
	NLPort               = 3  // RDMA_NLDEV_ATTR_PORT_INDEX
	NLCaps               = 4  // RDMA_NLDEV_ATTR_CAP_FLAGS
	NLFirmware           = 5  // RDMA_NLDEV_ATTR_FW_VERSION
	NLNodeGUID           = 6  // RDMA_NLDEV_ATTR_NODE_GUID
	NLSysImageGUID       = 7  // RDMA_NLDEV_ATTR_SYS_IMAGE_GUID
	NLPortState          = 12 // RDMA_NLDEV_ATTR_PORT_STATE
	NLPortPhysState      = 13 // RDMA_NLDEV_ATTR_PORT_PHYS_STATE
	NLNodeType           = 14 // RDMA_NLDEV_ATTR_DEV_NODE_TYPE
	NLNetdevIndex        = 50 // RDMA_NLDEV_ATTR_NDEV_INDEX
	NLNetdevName         = 51 // RDMA_NLDEV_ATTR_NDEV_NAME
	NLProtocol           = 67 // RDMA_NLDEV_ATTR_DEV_PROTOCOL
	NLAdaptiveModeration = 84 // RDMA_NLDEV_ATTR_DEV_DIM
	NLSharedNetns        = 66 // RDMA_NLDEV_SYS_ATTR_NETNS_MODE
	NLCopyOnFork         = 93 // RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK

	NLNodeKind   = 69 // RDMA_NLDEV_ATTR_CHARDEV_TYPE
	NLNodeName   = 70 // RDMA_NLDEV_ATTR_CHARDEV_NAME
	NLNodeABI    = 71 // RDMA_NLDEV_ATTR_CHARDEV_ABI
	NLNodeNumber = 72 // RDMA_NLDEV_ATTR_CHARDEV
	NLDriverID   = 73 // RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID

	NLSummary      = 15 // RDMA_NLDEV_ATTR_RES_SUMMARY
	NLSummaryEntry = 16 // RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY
	NLSummaryName  = 17 // RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME
	NLSummaryCount = 18 // RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR
	NLQPs          = 19 // RDMA_NLDEV_ATTR_RES_QP
	NLQPEntry      = 20 // RDMA_NLDEV_ATTR_RES_QP_ENTRY
	NLCMIDs        = 30 // RDMA_NLDEV_ATTR_RES_CM_ID
	NLCMIDEntry    = 31 // RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY
	NLCQs          = 35 // RDMA_NLDEV_ATTR_RES_CQ
	NLCQEntry      = 36 // RDMA_NLDEV_ATTR_RES_CQ_ENTRY
	NLMRs          = 40 // RDMA_NLDEV_ATTR_RES_MR
	NLMREntry      = 41 // RDMA_NLDEV_ATTR_RES_MR_ENTRY
	NLPDs          = 46 // RDMA_NLDEV_ATTR_RES_PD
	NLPDEntry      = 47 // RDMA_NLDEV_ATTR_RES_PD_ENTRY
	NLContexts     = 86 // RDMA_NLDEV_ATTR_RES_CTX
	NLContextEntry = 87 // RDMA_NLDEV_ATTR_RES_CTX_ENTRY
	NLSRQs         = 88 // RDMA_NLDEV_ATTR_RES_SRQ
	NLSRQEntry     = 89 // RDMA_NLDEV_ATTR_RES_SRQ_ENTRY

	NLQPN            = 21 // RDMA_NLDEV_ATTR_RES_LQPN
	NLCMIDNumber     = 63 // RDMA_NLDEV_ATTR_RES_CM_IDN
	NLCQN            = 61 // RDMA_NLDEV_ATTR_RES_CQN
	NLMRNumber       = 62 // RDMA_NLDEV_ATTR_RES_MRN
	NLPDNumber       = 60 // RDMA_NLDEV_ATTR_RES_PDN
	NLContextNumber  = 64 // RDMA_NLDEV_ATTR_RES_CTXN
	NLSRQN           = 90 // RDMA_NLDEV_ATTR_RES_SRQN
	NLFirstQPN       = 91 // RDMA_NLDEV_ATTR_MIN_RANGE
	NLLastQPN        = 92 // RDMA_NLDEV_ATTR_MAX_RANGE
	NLPID            = 28 // RDMA_NLDEV_ATTR_RES_PID
	NLType           = 26 // RDMA_NLDEV_ATTR_RES_TYPE
	NLState          = 27 // RDMA_NLDEV_ATTR_RES_STATE
	NLPeerQPN        = 22 // RDMA_NLDEV_ATTR_RES_RQPN
	NLRecvPSN        = 23 // RDMA_NLDEV_ATTR_RES_RQ_PSN
	NLSendPSN        = 24 // RDMA_NLDEV_ATTR_RES_SQ_PSN
	NLMigrationState = 25 // RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE
	NLPortSpace      = 32 // RDMA_NLDEV_ATTR_RES_PS
	NLSource         = 33 // RDMA_NLDEV_ATTR_RES_SRC_ADDR
	NLDestination    = 34 // RDMA_NLDEV_ATTR_RES_DST_ADDR
	NLCQEs           = 37 // RDMA_NLDEV_ATTR_RES_CQE
	NLUsers          = 38 // RDMA_NLDEV_ATTR_RES_USECNT
	NLRKey           = 42 // RDMA_NLDEV_ATTR_RES_RKEY
	NLLKey           = 43 // RDMA_NLDEV_ATTR_RES_LKEY
	NLIOVA           = 44 // RDMA_NLDEV_ATTR_RES_IOVA
	NLLength         = 45 // RDMA_NLDEV_ATTR_RES_MRLEN

	NLCounterMode  = 74 // RDMA_NLDEV_ATTR_STAT_MODE
	NLCountersOf   = 75 // RDMA_NLDEV_ATTR_STAT_RES
	NLCounters     = 80 // RDMA_NLDEV_ATTR_STAT_HWCOUNTERS
	NLCounterEntry = 81 // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY
	NLCounterName  = 82 // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME
	NLCounterValue = 83 // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE
	NLCounterIndex = 94 // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX
)

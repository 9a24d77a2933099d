package abi

// CMCommand is a command that librdmacm writes to /dev/infiniband/rdma_cm.
type CMCommand uint32

// The commands. The last is newer than the headers of rdma-core 44.
const (
	CMCreateID     CMCommand = 0  // RDMA_USER_CM_CMD_CREATE_ID
	CMDestroyID    CMCommand = 1  // RDMA_USER_CM_CMD_DESTROY_ID
	CMBindIP       CMCommand = 2  // RDMA_USER_CM_CMD_BIND_IP
	CMResolveIP    CMCommand = 3  // RDMA_USER_CM_CMD_RESOLVE_IP
	CMResolveRoute CMCommand = 4  // RDMA_USER_CM_CMD_RESOLVE_ROUTE
	CMQueryRoute   CMCommand = 5  // RDMA_USER_CM_CMD_QUERY_ROUTE
	CMConnect      CMCommand = 6  // RDMA_USER_CM_CMD_CONNECT
	CMListen       CMCommand = 7  // RDMA_USER_CM_CMD_LISTEN
	CMAccept       CMCommand = 8  // RDMA_USER_CM_CMD_ACCEPT
	CMReject       CMCommand = 9  // RDMA_USER_CM_CMD_REJECT
	CMDisconnect   CMCommand = 10 // RDMA_USER_CM_CMD_DISCONNECT
	CMInitQPAttr   CMCommand = 11 // RDMA_USER_CM_CMD_INIT_QP_ATTR
	CMGetEvent     CMCommand = 12 // RDMA_USER_CM_CMD_GET_EVENT
	CMSetOption    CMCommand = 14 // RDMA_USER_CM_CMD_SET_OPTION
	CMNotify       CMCommand = 15 // RDMA_USER_CM_CMD_NOTIFY
	CMJoinIPMcast  CMCommand = 16 // RDMA_USER_CM_CMD_JOIN_IP_MCAST
	CMLeaveMcast   CMCommand = 17 // RDMA_USER_CM_CMD_LEAVE_MCAST
	CMMigrateID    CMCommand = 18 // RDMA_USER_CM_CMD_MIGRATE_ID
	CMQuery        CMCommand = 19 // RDMA_USER_CM_CMD_QUERY
	CMBind         CMCommand = 20 // RDMA_USER_CM_CMD_BIND
	CMResolveAddr  CMCommand = 21 // RDMA_USER_CM_CMD_RESOLVE_ADDR
	CMJoinMcast    CMCommand = 22 // RDMA_USER_CM_CMD_JOIN_MCAST
	CMWriteEvent   CMCommand = 24
)

// CMHeader is struct rdma_ucm_cmd_hdr. In and Out are the sizes of the command
// that follows and of the room for its response.
type CMHeader struct {
	Cmd     CMCommand
	In, Out uint16
}

// CMCreateIDCmd is struct rdma_ucm_create_id.
type CMCreateIDCmd struct {
	UID      uint64
	Response uint64
	PS       uint16
	QPType   uint8
	_        [5]byte
}

// CMIDResp is struct rdma_ucm_create_id_resp, and the response to a join.
type CMIDResp struct {
	ID uint32
}

// CMDestroyIDCmd is struct rdma_ucm_destroy_id, and the same for leaving a group.
type CMDestroyIDCmd struct {
	Response uint64
	ID       uint32
	_        uint32
}

// CMEventsResp is struct rdma_ucm_destroy_id_resp, and the same for leaving and
// migrating. The library waits until it has acknowledged that many events.
type CMEventsResp struct {
	EventsReported uint32
}

// CMBindIPCmd is struct rdma_ucm_bind_ip.
type CMBindIPCmd struct {
	_    uint64
	Addr [SockaddrIn6Len]byte
	ID   uint32
}

// CMBindCmd is struct rdma_ucm_bind.
type CMBindCmd struct {
	ID       uint32
	AddrSize uint16
	_        uint16
	Addr     SockaddrStorage
}

// CMResolveIPCmd is struct rdma_ucm_resolve_ip.
type CMResolveIPCmd struct {
	SrcAddr   [SockaddrIn6Len]byte
	DstAddr   [SockaddrIn6Len]byte
	ID        uint32
	TimeoutMS uint32
}

// CMResolveAddrCmd is struct rdma_ucm_resolve_addr.
type CMResolveAddrCmd struct {
	ID        uint32
	TimeoutMS uint32
	SrcSize   uint16
	DstSize   uint16
	_         uint32
	SrcAddr   SockaddrStorage
	DstAddr   SockaddrStorage
}

// CMResolveRouteCmd is struct rdma_ucm_resolve_route.
type CMResolveRouteCmd struct {
	ID        uint32
	TimeoutMS uint32
}

// CMQueryCmd is struct rdma_ucm_query. CMQueryRoute has no option.
type CMQueryCmd struct {
	Response uint64
	ID       uint32
	Option   uint32
}

// The options of CMQuery.
const (
	CMQueryAddr = 0 // RDMA_USER_CM_QUERY_ADDR
	CMQueryPath = 1 // RDMA_USER_CM_QUERY_PATH
	CMQueryGID  = 2 // RDMA_USER_CM_QUERY_GID
)

// CMQueryRouteResp is struct rdma_ucm_query_route_resp.
type CMQueryRouteResp struct {
	NodeGUID   [8]byte
	Route      [2]UserPathRec `c:"ib_route"`
	SrcAddr    [SockaddrIn6Len]byte
	DstAddr    [SockaddrIn6Len]byte
	NumPaths   uint32
	PortNum    uint8
	_          [3]byte
	IBDevIndex uint32 `c:"ibdev_index"`
	_          uint32
}

// CMQueryAddrResp is struct rdma_ucm_query_addr_resp.
type CMQueryAddrResp struct {
	NodeGUID   [8]byte
	PortNum    uint8
	_          uint8
	PKey       [2]byte `c:"pkey"`
	SrcSize    uint16
	DstSize    uint16
	SrcAddr    SockaddrStorage
	DstAddr    SockaddrStorage
	IBDevIndex uint32 `c:"ibdev_index"`
	_          uint32
}

// CMNoDevIndex makes librdmacm find a device by its GUID alone.
const CMNoDevIndex = 1<<32 - 1

// CMQueryPathResp is struct rdma_ucm_query_path_resp. That many PathData follow.
type CMQueryPathResp struct {
	NumPaths uint32
	_        uint32
}

// CMMaxPrivateData is the room for private data in any command or event.
const CMMaxPrivateData = 256 // RDMA_MAX_PRIVATE_DATA

// CMConnParam is struct rdma_ucm_conn_param.
type CMConnParam struct {
	QPNum              uint32
	QKey               uint32 `c:"qkey"`
	PrivateData        [CMMaxPrivateData]byte
	PrivateDataLen     uint8
	SRQ                bool
	ResponderResources uint8
	InitiatorDepth     uint8
	FlowControl        bool
	RetryCount         uint8
	RNRRetryCount      uint8
	Valid              bool
}

// CMUDParam is struct rdma_ucm_ud_param.
type CMUDParam struct {
	QPNum          uint32
	QKey           uint32 `c:"qkey"`
	AHAttr         CMAHAttr
	PrivateData    [CMMaxPrivateData]byte
	PrivateDataLen uint8
	_              [7]byte
}

// CMECE is struct rdma_ucm_ece. Libraries older than it send shorter commands.
type CMECE struct {
	VendorID uint32
	Options  uint32 `c:"attr_mod"`
}

// CMConnectCmd is struct rdma_ucm_connect.
type CMConnectCmd struct {
	ConnParam CMConnParam
	ID        uint32
	_         uint32
	ECE       CMECE
}

// CMListenCmd is struct rdma_ucm_listen.
type CMListenCmd struct {
	ID      uint32
	Backlog uint32
}

// CMAcceptCmd is struct rdma_ucm_accept.
type CMAcceptCmd struct {
	UID       uint64
	ConnParam CMConnParam
	ID        uint32
	_         uint32
	ECE       CMECE
}

// CMRejectCmd is struct rdma_ucm_reject.
type CMRejectCmd struct {
	ID             uint32
	PrivateDataLen uint8
	Reason         uint8
	_              [2]byte
	PrivateData    [CMMaxPrivateData]byte
}

// CMDisconnectCmd is struct rdma_ucm_disconnect.
type CMDisconnectCmd struct {
	ID uint32
}

// CMInitQPAttrCmd is struct rdma_ucm_init_qp_attr.
type CMInitQPAttrCmd struct {
	Response uint64
	ID       uint32
	QPState  uint32
}

// CMNotifyCmd is struct rdma_ucm_notify.
type CMNotifyCmd struct {
	ID    uint32
	Event uint32
}

// CMNotifyEstablished is the one event of CMNotify that RoCE has.
const CMNotifyEstablished = 4 // IBV_EVENT_COMM_EST

// CMJoinIPMcastCmd is struct rdma_ucm_join_ip_mcast.
type CMJoinIPMcastCmd struct {
	Response uint64
	UID      uint64
	Addr     [SockaddrIn6Len]byte
	ID       uint32
}

// CMJoinMcastCmd is struct rdma_ucm_join_mcast.
type CMJoinMcastCmd struct {
	Response  uint64
	UID       uint64
	ID        uint32
	AddrSize  uint16
	JoinFlags uint16
	Addr      SockaddrStorage
}

// CMJoinSendOnly is the last of the ways to join a group.
const CMJoinSendOnly = 1 // RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER

// CMGetEventCmd is struct rdma_ucm_get_event.
type CMGetEventCmd struct {
	Response uint64
}

// CMEventResp is struct rdma_ucm_event_resp.
type CMEventResp struct {
	UID    uint64
	ID     uint32
	Event  uint32
	Status int32
	Param  [304]byte // a CMConnParam or a CMUDParam
	_      uint32
	ECE    CMECE
}

// CMSetOptionCmd is struct rdma_ucm_set_option.
type CMSetOptionCmd struct {
	Value uint64 `c:"optval"`
	ID    uint32
	Level uint32
	Name  uint32 `c:"optname"`
	Len   uint32 `c:"optlen"`
}

// The levels of CMSetOption, each followed by its options.
const (
	CMLevelID          = 0 // RDMA_OPTION_ID
	CMOptionTOS        = 0 // RDMA_OPTION_ID_TOS
	CMOptionReuseAddr  = 1 // RDMA_OPTION_ID_REUSEADDR
	CMOptionAFOnly     = 2 // RDMA_OPTION_ID_AFONLY
	CMOptionAckTimeout = 3 // RDMA_OPTION_ID_ACK_TIMEOUT

	CMLevelIB    = 1 // RDMA_OPTION_IB
	CMOptionPath = 1 // RDMA_OPTION_IB_PATH
)

// CMMigrateIDCmd is struct rdma_ucm_migrate_id. It arrives on the new channel,
// and FD is the old one.
type CMMigrateIDCmd struct {
	Response uint64
	ID       uint32
	FD       int32
}

// CMWriteEventCmd is the start of rdma_ucm_write_cm_event.
type CMWriteEventCmd struct {
	ID     uint32
	_      uint32
	Event  uint32
	Status int32
	Arg    [8]byte
}

// The events that CMWriteEvent may raise.
const (
	CMEventUser     = 18
	CMEventInternal = 19
)

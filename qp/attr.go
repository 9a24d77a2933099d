package qp

import (
	"fmt"
	"strings"

	"github.com/rxed/rxed/roce"
)

// Access is a set of rights to memory, as enum ibv_access_flags is.
type Access uint32

// The rights, and the ways to register memory.
const (
	LocalWrite Access = 1 << iota
	RemoteWrite
	RemoteRead
	RemoteAtomic
	WindowBind // memory windows may be bound to the region
	ZeroBased  // peers name the first byte 0
	OnDemand   // nothing is pinned; pages need exist only when they are used

	// RemoteAccess is every right that a peer can have.
	RemoteAccess = RemoteWrite | RemoteRead | RemoteAtomic
)

// String returns the names that libibverbs gives the rights.
func (a Access) String() string {
	return flagNames(uint32(a), "IBV_ACCESS_",
		"LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND", "ZERO_BASED", "ON_DEMAND")
}

// Address is the way to a port or a multicast group: the global route header
// (GRH) and service level of struct ibv_ah_attr.
type Address struct {
	GID          roce.GID
	GIDIndex     uint8 // of the source, in the local port's table
	FlowLabel    uint32
	HopLimit     uint8
	TrafficClass uint8
	SL           uint8
}

// Caps is the size of a QP's queues, as struct ibv_qp_cap is.
type Caps struct {
	SendWRs, RecvWRs   int
	SendSGEs, RecvSGEs int
	Inline             int // bytes
}

// InfiniteRNRRetry is the RNRRetry that never gives up.
const InfiniteRNRRetry = 7

// Attr is a QP's attributes, as struct ibv_qp_attr is. A Mask says which count.
type Attr struct {
	State         State
	CurrentState  State
	NotifyDrained bool
	Access        Access
	PKeyIndex     uint16
	Port          uint8
	QKey          uint32
	Address       Address
	PathMTU       roce.MTU
	Timeout       roce.Timeout // 0 waits for ever
	RetryCount    uint8
	RNRRetry      uint8
	RecvPSN       roce.PSN
	// InitiatorDepth is max_rd_atomic: the READs and atomics that this QP keeps in flight.
	InitiatorDepth uint8
	MinRNRTimer    roce.RNRTimer
	SendPSN        roce.PSN
	// ResponderDepth is max_dest_rd_atomic: those that it serves at once.
	ResponderDepth uint8
	DestQP         roce.QPN
}

// Mask is a set of attributes, as enum ibv_qp_attr_mask is.
type Mask uint32

// The attributes. An alternate path and a migration state are legal where Linux
// allows them, and have no effect on a device with one port.
const (
	AttrState Mask = 1 << iota
	AttrCurrentState
	AttrNotifyDrained
	AttrAccess
	AttrPKeyIndex
	AttrPort
	AttrQKey
	AttrAddress
	AttrPathMTU
	AttrTimeout
	AttrRetryCount
	AttrRNRRetry
	AttrRecvPSN
	AttrInitiatorDepth
	AttrAltPath
	AttrMinRNRTimer
	AttrSendPSN
	AttrResponderDepth
	AttrMigrationState
	AttrCaps
	AttrDestQP
)

// String returns the names that libibverbs gives the attributes.
func (m Mask) String() string {
	return flagNames(uint32(m), "IBV_QP_", "STATE", "CUR_STATE", "EN_SQD_ASYNC_NOTIFY", "ACCESS_FLAGS", "PKEY_INDEX",
		"PORT", "QKEY", "AV", "PATH_MTU", "TIMEOUT", "RETRY_CNT", "RNR_RETRY", "RQ_PSN", "MAX_QP_RD_ATOMIC", "ALT_PATH",
		"MIN_RNR_TIMER", "SQ_PSN", "MAX_DEST_RD_ATOMIC", "PATH_MIG_STATE", "CAP", "DEST_QPN")
}

func flagNames(set uint32, prefix string, names ...string) string {
	var words []string
	for bit, name := range names {
		if set&(1<<bit) != 0 {
			words = append(words, prefix+name)
		}
	}
	if rest := set >> len(names) << len(names); rest != 0 || set == 0 {
		words = append(words, fmt.Sprintf("%#x", rest))
	}
	return strings.Join(words, "|")
}

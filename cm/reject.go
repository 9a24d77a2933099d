package cm

import "fmt"

// RejectReason says why a connection was refused. librdmacm reports it as the
// status of RDMA_CM_EVENT_REJECTED.
type RejectReason uint16

// The reasons that rxed and Linux give. String knows the others too.
const (
	RejectNoResources      RejectReason = 3
	RejectTimeout          RejectReason = 4 // the sender gave up waiting
	RejectUnsupported      RejectReason = 5
	RejectInvalidCommID    RejectReason = 6
	RejectInvalidServiceID RejectReason = 8 // nobody listens
	RejectInvalidTransport RejectReason = 9
	RejectStale            RejectReason = 10 // the QP already has a connection
	RejectInvalidGID       RejectReason = 12
	RejectInvalidMTU       RejectReason = 26
	RejectConsumer         RejectReason = 28 // the application refused
	RejectVendorOption     RejectReason = 35 // the application refused the ECE options
)

var rejectNames = [...]string{
	1: "no QP available", 2: "no EE context available", 3: "no resources", 4: "timeout",
	5: "unsupported request", 6: "invalid communication ID", 7: "invalid communication instance",
	8: "invalid service ID", 9: "invalid transport type", 10: "stale connection", 11: "RDC does not exist",
	12: "invalid GID", 13: "invalid LID", 14: "invalid SL", 15: "invalid traffic class",
	16: "invalid hop limit", 17: "invalid packet rate", 18: "invalid alternate GID",
	19: "invalid alternate LID", 20: "invalid alternate SL", 21: "invalid alternate traffic class",
	22: "invalid alternate hop limit", 23: "invalid alternate packet rate", 24: "port and CM redirection",
	25: "port redirection", 26: "invalid path MTU", 27: "insufficient responder resources",
	28: "consumer reject", 29: "invalid RNR retry count", 30: "duplicate local communication ID",
	31: "unsupported class version", 32: "invalid flow label", 33: "invalid alternate flow label",
	35: "vendor option not supported",
}

// String returns the name and the number, as in "invalid service ID (8)".
func (r RejectReason) String() string { return numbered(rejectNames[:], int(r)) }

// SIDRStatus is the outcome of a SIDRReq. librdmacm reports a failure as the
// status of RDMA_CM_EVENT_UNREACHABLE.
type SIDRStatus uint8

// The statuses that rxed and Linux give.
const (
	SIDROK          SIDRStatus = 0
	SIDRUnsupported SIDRStatus = 1 // nobody listens
	SIDRRejected    SIDRStatus = 2 // the application refused
)

var sidrNames = [...]string{
	"success", "service not supported", "rejected", "no QP available", "redirection", "unsupported version",
}

// String returns the name and the number, as in "rejected (2)".
func (s SIDRStatus) String() string { return numbered(sidrNames[:], int(s)) }

func numbered(names []string, n int) string {
	name := "unknown"
	if n < len(names) && names[n] != "" {
		name = names[n]
	}
	return fmt.Sprintf("%s (%d)", name, n)
}

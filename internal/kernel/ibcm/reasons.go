package ibcm

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
)

// Why a datagram is dropped or a request rejected before any listener sees it.
var (
	ErrMalformed   = &diag.Reason{Name: "cm_malformed"}
	ErrUnsupported = &diag.Reason{Name: "cm_unsupported_mad", Routine: true}
	ErrLate        = &diag.Reason{Name: "cm_late_message", Routine: true}
	ErrHalfOpen    = &diag.Reason{Name: "cm_too_many_requests", Fix: "Accept or reject each request that arrives."}
	ErrBadPath     = &diag.Reason{Name: "cm_bad_path"}
	ErrTransport   = &diag.Reason{Name: "cm_bad_transport"}
	ErrStale       = &diag.Reason{
		Name: "cm_stale_connection",
		Fix:  "Disconnect a QP before connecting it again, and give each connection its own qp_num.",
	}
)

// Why a call is refused.
var (
	ErrState       = &diag.Reason{Name: "cm_wrong_state", Errno: syscall.EINVAL}
	ErrPrivateData = &diag.Reason{Name: "cm_private_data_too_long", Errno: syscall.EINVAL}
	// ErrPeerGone is for an answer that lost a race with the peer's giving up.
	ErrPeerGone = &diag.Reason{Name: "cm_peer_gave_up", Errno: syscall.EINVAL}
	// A rejection that loses that race has what it wanted all the same.
	errNothingToReject = &diag.Reason{Name: ErrPeerGone.Name, Errno: syscall.EINVAL, Routine: true}
)

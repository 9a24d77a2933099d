package cma

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
)

// Why a call is refused.
var (
	errBadID       = &diag.Reason{Name: "cm_bad_port_space", Errno: syscall.EINVAL}
	errTooManyIDs  = &diag.Reason{Name: "cm_too_many_ids", Errno: syscall.ENOMEM}
	errOrder       = &diag.Reason{Name: "cm_call_out_of_order", Errno: syscall.EINVAL}
	errBadArgument = &diag.Reason{Name: "cm_bad_argument", Errno: syscall.EINVAL}
	errPortTaken   = &diag.Reason{Name: "cm_address_in_use", Errno: syscall.EADDRINUSE}
	errNoPorts     = &diag.Reason{Name: "cm_out_of_ports", Errno: syscall.EADDRNOTAVAIL}
	errNotOurs     = &diag.Reason{Name: "cm_address_not_local", Errno: syscall.EADDRNOTAVAIL}
	errAddressGone = &diag.Reason{Name: "cm_address_removed", Errno: syscall.ENODEV}
	errRemoved     = &diag.Reason{Name: "cm_device_removed", Errno: syscall.ENXIO, Routine: true}

	// Linux gives this errno where either address is a wildcard or a loopback one.
	errWildcardTaken  = &diag.Reason{Name: errPortTaken.Name, Errno: syscall.EADDRNOTAVAIL}
	errPrivilegedPort = &diag.Reason{
		Name: "cm_privileged_port", Errno: syscall.EACCES, Fix: "choose a port from 1024 up",
	}
	errLoopback = &diag.Reason{
		Name: "cm_loopback_address", Errno: syscall.ENODEV,
		Fix: "use the device's own address, also to reach the same host",
	}

	// Libraries find RDMA interfaces by binding to port 0 of every address.
	errProbed = &diag.Reason{Name: "cm_address_probed", Errno: syscall.EADDRNOTAVAIL, Routine: true}
	// Clean-up code disconnects whatever it has.
	errNotConnected = &diag.Reason{Name: "cm_not_connected", Errno: syscall.EINVAL, Routine: true}
	errConnected    = &diag.Reason{Name: "cm_already_established", Errno: syscall.EISCONN, Routine: true}
)

// Why an address does not resolve.
var (
	errNoLink = &diag.Reason{
		Name: "cm_no_link", Errno: syscall.ENETUNREACH,
		Fix: "check the address; to reach another rxed or host, give both sides --udp or --tap",
	}
	errNoSource   = &diag.Reason{Name: "cm_no_source_address", Errno: syscall.ENETUNREACH}
	errUnresolved = &diag.Reason{Name: "cm_address_unresolved", Errno: syscall.ETIMEDOUT}
)

// Why a connection fails.
var (
	errNoListener = &diag.Reason{
		Name: "cm_no_listener", Errno: syscall.ECONNREFUSED,
		Fix: "start the server first, in the same `rxed run` or attached to the same daemon",
	}
	errNoRemoteListener = &diag.Reason{
		Name: errNoListener.Name, Errno: syscall.ECONNREFUSED, Fix: "check the port, and start the server first",
	}
	errWrongType  = &diag.Reason{Name: "cm_wrong_qp_type", Errno: syscall.ECONNREFUSED}
	errBadRequest = &diag.Reason{Name: "cm_bad_request", Errno: syscall.ECONNREFUSED}
	errMTU        = &diag.Reason{
		Name: "cm_mtu_mismatch", Errno: syscall.ECONNREFUSED, Fix: "give both sides the same --mtu",
	}
	errUnanswered = &diag.Reason{Name: "cm_request_abandoned", Errno: syscall.ECONNREFUSED}
	errRejected   = &diag.Reason{Name: "cm_rejected", Errno: syscall.ECONNREFUSED}
	errCrossed    = &diag.Reason{Name: "cm_requests_crossed", Errno: syscall.ECONNREFUSED, Routine: true}
	errWithdrawn  = &diag.Reason{Name: "cm_request_withdrawn", Errno: syscall.ECONNREFUSED, Routine: true}
	errTimeout    = &diag.Reason{Name: "cm_timeout", Errno: syscall.ETIMEDOUT}
	errNoDREP     = &diag.Reason{
		Name: "cm_disconnect_unanswered", Errno: syscall.ETIMEDOUT,
		Fix: "the peer answers only when it calls rdma_disconnect or rdma_destroy_id",
	}
	errBacklog = &diag.Reason{Name: "cm_backlog_full", Routine: true}
)

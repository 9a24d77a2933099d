package diag

import "path"

// A Counter is one of a port's statistics.
type Counter uint8

// The counters that rxed keeps. Linux documents each under its name below.
const (
	XmitBytes Counter = iota
	RcvBytes
	XmitPackets
	RcvPackets
	UnicastXmitPackets
	UnicastRcvPackets
	MulticastXmitPackets
	MulticastRcvPackets
	RcvErrors
	RcvConstraintErrors
	XmitDiscards
	LinkDowned

	RxWriteRequests
	RxReadRequests
	RxAtomicRequests
	OutOfBuffer
	OutOfSequence
	DuplicateRequest
	RNRNaks
	PacketSeqErr
	ImpliedNakSeqErr
	LocalAckTimeoutErr
	AdaptiveRetransmits
	RespLocalLengthError
	RespCQEError
	RespCQEFlushError
	RespRemoteAccessErrors
	ReqCQEError
	ReqCQEFlushError
	ReqRemoteInvalidRequest
	ReqRemoteAccessErrors
	ReqRetriesExceeded
	ReqRNRRetriesExceeded
	ICRCErrors
	RxDCTConnect
	ECNMarked
	CNPsSent
	CNPsHandled
	CNPsIgnored

	// NumCounters is how many there are.
	NumCounters
)

var counterNames = [NumCounters]string{
	XmitBytes: "port_xmit_data", RcvBytes: "port_rcv_data",
	XmitPackets: "port_xmit_packets", RcvPackets: "port_rcv_packets",
	UnicastXmitPackets: "unicast_xmit_packets", UnicastRcvPackets: "unicast_rcv_packets",
	MulticastXmitPackets: "multicast_xmit_packets", MulticastRcvPackets: "multicast_rcv_packets",
	RcvErrors: "port_rcv_errors", RcvConstraintErrors: "port_rcv_constraint_errors",
	XmitDiscards: "port_xmit_discards", LinkDowned: "link_downed",

	RxWriteRequests: "rx_write_requests", RxReadRequests: "rx_read_requests", RxAtomicRequests: "rx_atomic_requests",
	OutOfBuffer: "out_of_buffer", OutOfSequence: "out_of_sequence", DuplicateRequest: "duplicate_request",
	RNRNaks: "rnr_nak_retry_err", PacketSeqErr: "packet_seq_err", ImpliedNakSeqErr: "implied_nak_seq_err",
	LocalAckTimeoutErr: "local_ack_timeout_err", AdaptiveRetransmits: "roce_adp_retrans",
	RespLocalLengthError: "resp_local_length_error", RespCQEError: "resp_cqe_error",
	RespCQEFlushError: "resp_cqe_flush_error", RespRemoteAccessErrors: "resp_remote_access_errors",
	ReqCQEError: "req_cqe_error", ReqCQEFlushError: "req_cqe_flush_error",
	ReqRemoteInvalidRequest: "req_remote_invalid_request", ReqRemoteAccessErrors: "req_remote_access_errors",
	ReqRetriesExceeded: "req_transport_retries_exceeded", ReqRNRRetriesExceeded: "req_rnr_retries_exceeded",
	ICRCErrors: "rx_icrc_encapsulated", RxDCTConnect: "rx_dct_connect",
	ECNMarked: "np_ecn_marked_roce_packets", CNPsSent: "np_cnp_sent",
	CNPsHandled: "rp_cnp_handled", CNPsIgnored: "rp_cnp_ignored",
}

// Name returns the name that a ConnectX gives the counter.
func (c Counter) Name() string { return counterNames[c] }

// Path returns the counter's file below a port's directory in sysfs.
func (c Counter) Path() string {
	if c < RxWriteRequests {
		return path.Join("counters", c.Name())
	}
	return path.Join("hw_counters", c.Name())
}

// Counters is the statistics of one port.
type Counters [NumCounters]uint64

// Value returns a counter as Linux shows it: data in units of four bytes.
func (cs *Counters) Value(c Counter) uint64 {
	if c == XmitBytes || c == RcvBytes {
		return cs[c] / 4
	}
	return cs[c]
}

// ByName returns every Value under its Name.
func (cs *Counters) ByName() map[string]uint64 {
	values := make(map[string]uint64, NumCounters)
	for c := range NumCounters {
		values[c.Name()] = cs.Value(c)
	}
	return values
}

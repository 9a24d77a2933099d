package cma

import (
	"fmt"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// A program that uses rdma_cm never sets its QP's attributes. They follow from the struct
// rdma_conn_param of rdma_connect and rdma_accept, and often from that of the other end:
//
//	attribute                  of the active QP            of the passive QP
//	retry_cnt                  connect's retry_count       connect's retry_count
//	rnr_retry                  accept's rnr_retry_count    connect's rnr_retry_count
//	max_dest_rd_atomic         accept's initiator_depth    accept's responder_resources
//	READ and atomic access     accept's initiator_depth    connect's initiator_depth

// qpKey names a QP of the fabric.
type qpKey struct {
	device string
	number roce.QPN
}

func (id *ID) qpKey() qpKey { return qpKey{id.port.Name, id.qpn} }

func (id *ID) noteQP() {
	if id.qpType.Reliable() {
		id.manager.byQP[id.qpKey()] = id
	}
}

func (id *ID) forgetQP() {
	if id.manager.byQP[id.qpKey()] == id {
		delete(id.manager.byQP, id.qpKey())
	}
}

// termsDiagnoser makes a Diagnoser's explanations name the field that the program did set.
type termsDiagnoser struct {
	transport.Diagnoser
	manager *Manager
}

func (d termsDiagnoser) Explain(own transport.Snapshot, plain *diag.Failure) *diag.Failure {
	why := d.Diagnoser.Explain(own, plain)
	id := d.manager.byQP[qpKey{own.Device, own.Number}]
	if id == nil || plain.Reason == transport.ErrNak { // that is explained at the responder
		return why
	}
	// A program that moves its QP by itself may have chosen other values.
	if terms, _ := id.conn.Terms(); terms.PeerQPN == own.Attr.DestQP {
		switch name := why.Reason.Name; {
		case name == transport.ErrNotReady.Name && terms.RNRRetryCount == own.Attr.RNRRetry:
			return id.blameRNRRetry(why)
		case name == "packets_lost" && terms.RetryCount == own.Attr.RetryCount:
			return id.blameRetryCount(why, terms.RetryCount)
		case name == "qp_lacks_access" && own.Attr.Access == qp.RemoteWrite:
			return id.blameAccess(why)
		case name == transport.ErrDepth.Name:
			return id.blameDepth(why)
		}
	}
	return why
}

// withFix returns a failure of the same name and errno as why, and with more to say.
func withFix(why *diag.Failure, more, fix string) *diag.Failure {
	reason := *why.Reason
	reason.Fix = fix
	return reason.Because("%v; %s", why, more)
}

// callOf names the call of the passive end, or else the active one, and who made it.
func (id *ID) callOf(passive bool) string {
	call := "rdma_connect"
	if passive {
		call = "rdma_accept"
	}
	if passive == id.passive {
		return fmt.Sprintf("the %s of %s", call, diag.Whose(id.PID))
	}
	if peer := id.peerID(); peer != nil {
		return fmt.Sprintf("the %s of %s", call, diag.Whose(peer.PID))
	}
	return fmt.Sprintf("the %s at %v", call, id.peer)
}

// peerID returns the other end, if that is on this fabric.
func (id *ID) peerID() *ID {
	d := id.manager.core.DeviceAt(id.path.Dst)
	if d == nil {
		return nil
	}
	terms, _ := id.conn.Terms()
	return id.manager.byQP[qpKey{d.Name, terms.PeerQPN}]
}

func (id *ID) blameRNRRetry(why *diag.Failure) *diag.Failure {
	theirs := "rdma_accept"
	if id.passive {
		theirs = "rdma_connect"
	}
	return withFix(why, "that is the rnr_retry_count in "+id.callOf(!id.passive),
		"post receives before the peer sends, or have the receiving end set rnr_retry_count to 7 in its "+theirs)
}

func (id *ID) blameRetryCount(why *diag.Failure, count uint8) *diag.Failure {
	const most = 7
	if count == most {
		return why
	}
	return withFix(why, fmt.Sprintf("retry_count was %d in %s", count, id.callOf(false)),
		"set retry_count to 7 in rdma_connect, which chooses it for both ends")
}

// blameAccess is for a responder that may be written to, but not read.
func (id *ID) blameAccess(why *diag.Failure) *diag.Failure {
	fix := "set initiator_depth in rdma_accept, and responder_resources in rdma_connect, to 1 or more"
	if id.passive {
		fix = "set initiator_depth in rdma_connect, and responder_resources in rdma_accept, to 1 or more"
	}
	return withFix(why, "rdma_cm gave it no more because initiator_depth was 0 in "+id.callOf(!id.passive), fix)
}

func (id *ID) blameDepth(why *diag.Failure) *diag.Failure {
	field := "initiator_depth"
	if id.passive {
		field = "responder_resources"
	}
	return withFix(why, fmt.Sprintf("the responder's depth is the %s in %s", field, id.callOf(true)),
		"raise "+field+" in rdma_accept to the number of READs and atomics that the requester has in flight")
}

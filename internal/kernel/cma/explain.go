package cma

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
)

const unreachable = "RDMA_CM_EVENT_UNREACHABLE"

// handshake names the call whose outcome the ID is waiting for.
func (id *ID) handshake() string {
	if id.passive {
		return "rdma_accept"
	}
	return "rdma_connect"
}

// tellRequester leaves the reason for a refusal with the other end, if that is
// on this fabric and waits for an answer.
func (id *ID) tellRequester(why *diag.Failure) {
	if requester := id.manager.dialing[id.conn.Request().TID]; requester != nil {
		requester.refusal, requester.refusedBy = why, id.PID
	}
}

func (id *ID) noteAbandoned() {
	if id.listener != nil {
		id.tellRequester(errUnanswered.Because(
			"%s closed its listener on %v, or exited, before it had read the request", diag.Whose(id.PID), id.local))
	} else {
		id.tellRequester(errUnanswered.Because(
			"%s read the request at %v, but destroyed its ID or exited without answering",
			diag.Whose(id.PID), id.local))
	}
}

// explainRejection reports a REJ, or a SIDR_REP that says no.
func (id *ID) explainRejection(event string, status fmt.Stringer, m *cm.Message) *diag.Failure {
	why := id.refusal
	switch {
	case id.passive && (m.Reason == cm.RejectTimeout || m.Reason == cm.RejectConsumer):
		why = errWithdrawn.Because("%v withdrew its request to %v: %v", id.peer, id.local, status)
	case why != nil:
	case !id.passive && m.Kind == cm.REJ && m.Answers != cm.REQ && m.Reason == cm.RejectConsumer:
		why = errRejected.Because("%v accepted, but then destroyed its ID or exited before the RTU reached it", id.peer)
	case m.Reason == cm.RejectInvalidServiceID || m.Status == cm.SIDRUnsupported:
		why = errNoRemoteListener.Because("the peer says that nobody listens on %s", endpoint(id.space, id.peer))
	case m.Reason == cm.RejectInvalidMTU:
		why = errMTU.Because(
			"%v cannot take the path MTU of %v, which is the active_mtu of %s", id.peer, id.path.MTU, id.port.Name)
	default:
		why = errRejected.Because(
			"%v rejected the connection with %v: %v%s", id.peer, id.local, status, quote(m.PrivateData))
	}
	outcome := event + ": " + status.String()
	if !id.passive && m.Reason == cm.RejectConsumer {
		id.reportUnlessCrossed(outcome, why)
	} else {
		id.manager.report(id.call(id.handshake()), outcome, why)
	}
	return why
}

// explainSilence reports a request or a reply that was never answered.
func (id *ID) explainSilence() *diag.Failure {
	why := errTimeout.Because("%v did not answer in %v: %s", id.peer, id.waited(), id.whySilent())
	id.manager.report(id.call(id.handshake()), unreachable, why)
	return why
}

func (id *ID) explainNoDREP() *diag.Failure {
	why := errNoDREP.Because("%v did not answer the DREQ in %v", id.peer, id.waited())
	id.manager.report(id.call("rdma_disconnect"), "RDMA_CM_EVENT_DISCONNECTED with ETIMEDOUT", why)
	return why
}

func (id *ID) waited() time.Duration { return id.conn.GiveUpAfter().Round(time.Millisecond) }

func (id *ID) whySilent() string {
	switch peer := id.manager.core.DeviceAt(id.path.Dst); {
	case id.port.Down:
		return fmt.Sprintf("the port of %s is down", id.port.Name)
	case peer == nil && id.manager.core.Isolated():
		return fmt.Sprintf("no device has the address %v any more", id.path.Dst)
	case peer == nil:
		return "no RoCEv2 device is at that address, or packets to UDP port 4791 do not get there and back"
	case peer.Failure() != nil:
		return peer.Failure().Error()
	case peer.Down:
		return fmt.Sprintf("the port of %s is down", peer.Name)
	case !peer.HasPartition(id.path.PKey):
		return fmt.Sprintf("P_Key %v matches none of those of %s, %v", id.path.PKey, peer.Name, peer.PKeys)
	case id.refusal != nil:
		return id.refusal.Error()
	case id.Datagram():
		return "the listener neither accepted nor rejected, or the messages were lost"
	}
	return "the messages were lost on the link"
}

// describeListeners says who listens, starting with those that have the port.
func (m *Manager) describeListeners(number uint16) string {
	const most = 6
	var near, far []string
	for _, id := range m.listening {
		list := &far
		if id.local.Port() == number {
			list = &near
		}
		if len(*list) < most {
			*list = append(*list, fmt.Sprintf("%s (%s)", endpoint(id.space, id.local), diag.Whose(id.PID)))
		}
	}
	named := slices.Concat(near, far)
	named = named[:min(len(named), most)]
	switch rest := len(m.listening) - len(named); {
	case len(named) == 0:
		return "there are no listeners at all"
	case rest > 0:
		named = append(named, fmt.Sprintf("and %d more", rest))
	}
	return "the listeners are " + strings.Join(named, ", ")
}

func (m *Manager) describeAddresses() string {
	var devices []string
	for _, p := range m.ports {
		var addresses []string
		for _, a := range p.Addresses() {
			addresses = append(addresses, a.GID.String())
		}
		devices = append(devices, p.Name+" has "+strings.Join(addresses, ", "))
	}
	return strings.Join(devices, "; ")
}

func endpoint(space cm.PortSpace, addr netip.AddrPort) string {
	return fmt.Sprintf("%v in RDMA_PS_%s", addr, strings.ToUpper(space.String()))
}

// quote shows private data without its padding.
func quote(privateData []byte) string {
	privateData = bytes.TrimRight(privateData, "\x00")
	if len(privateData) == 0 {
		return ""
	}
	return fmt.Sprintf(", with the private data %+q", privateData)
}

package cm

import (
	"bytes"
	"fmt"
	"strings"
)

// String returns the kind and the fields that matter most, on one line.
// Private data is quoted, without its padding.
func (m Message) String() string {
	var b strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&b, " "+format, args...) }
	private := m.PrivateData

	b.WriteString(m.Kind.String())
	switch m.Kind {
	case REQ, SIDRReq:
		add("id=%#x service=%v", m.LocalID, m.Service)
		if _, _, ok := m.Service.Port(); ok {
			var ip IPHeader
			if rest, err := ip.Decode(private); err == nil {
				add("from=%v", ip.Src)
				private = rest
			}
		}
	case SIDRRep:
		add("peer_id=%#x service=%v", m.RemoteID, m.Service)
	default:
		add("id=%#x peer_id=%#x", m.LocalID, m.RemoteID)
	}

	switch m.Kind {
	case REQ:
		add("%v %s retry=%d mtu=%v", m.Transport, m.endpoint(), m.RetryCount, m.Path.MTU)
	case REP:
		add("%s", m.endpoint())
	case MRA:
		add("wait=%v", m.ResponseTimeout.Duration())
	case REJ:
		add("reason=%q", m.Reason)
	case DREQ:
		add("peer_qpn=%v", m.QPN)
	case SIDRRep:
		add("status=%q qpn=%v qkey=%#x", m.Status, m.QPN, m.QKey)
	}
	private = bytes.TrimRight(private, "\x00")
	if len(private) > 0 {
		add("private=%+q", private)
	}
	return b.String()
}

func (m *Message) endpoint() string {
	return fmt.Sprintf("qpn=%v psn=%d responder_resources=%d initiator_depth=%d rnr_retry=%d",
		m.QPN, m.PSN, m.ResponderResources, m.InitiatorDepth, m.RNRRetryCount)
}

package roce

// ECN is the two bits of explicit congestion notification in an IP header. A
// congested switch marks a packet, and its receiver asks the sender to slow down
// with a congestion notification packet (CNP). The ICRC does not cover them.
type ECN uint8

// The code points of RFC 3168.
const (
	NotECT ECN = iota // the sender does not understand marks
	ECT1
	ECT0 // it does; RoCEv2 senders use this one
	CongestionExperienced
)

const ecnMask = 3

// ECN returns the low bits of the traffic class.
func (r *Route) ECN() ECN { return ECN(r.TrafficClass & ecnMask) }

// SetECN sets what ECN returns.
func (r *Route) SetECN(e ECN) { r.TrafficClass = r.TrafficClass&^ecnMask | uint8(e)&ecnMask }

// cnpReserved is all that follows the BTH of a CNP. It decodes as a Payload.
var cnpReserved [16]byte

// NewCNP returns the CNP that tells the QP sender that its packets met congestion.
// Its Payload must not be written to.
func NewCNP(sender QPN, pkey PKey) Transport {
	return Transport{BTH: BTH{Opcode: CNP, PKey: pkey, BECN: true, DestQP: sender}, Payload: cnpReserved[:]}
}

package cm

import (
	"fmt"

	"github.com/rxed/rxed/roce"
)

// Kind is the type of a message: the attribute ID of its datagram.
type Kind uint16

// The kinds of message, under their names in the InfiniBand specification.
const (
	REQ     Kind = 0x10 // asks for a connection
	MRA     Kind = 0x11 // asks for more time to answer a REQ or a REP
	REJ     Kind = 0x12 // refuses a connection
	REP     Kind = 0x13 // accepts a connection
	RTU     Kind = 0x14 // confirms a REP: the connection is ready to use
	DREQ    Kind = 0x15 // asks to disconnect
	DREP    Kind = 0x16 // confirms a DREQ
	SIDRReq Kind = 0x17 // asks which datagram QP serves a service
	SIDRRep Kind = 0x18 // answers a SIDRReq
)

var kinds = map[Kind]struct {
	name        string
	privateData int
}{
	REQ: {"REQ", 92}, MRA: {"MRA", 222}, REJ: {"REJ", 148}, REP: {"REP", 196}, RTU: {"RTU", 224},
	DREQ: {"DREQ", 220}, DREP: {"DREP", 224}, SIDRReq: {"SIDR_REQ", 216}, SIDRRep: {"SIDR_REP", 136},
}

// String returns the name that the specification uses, such as "SIDR_REQ".
func (k Kind) String() string {
	if facts, ok := kinds[k]; ok {
		return facts.name
	}
	return fmt.Sprintf("Kind(%#x)", uint16(k))
}

// PrivateDataLen returns the size of the private data field. In a request for
// an IP service, an IPHeader takes the first IPHeaderLen bytes of it.
func (k Kind) PrivateDataLen() int { return kinds[k].privateData }

// Message is any CM message. Beside each field are the kinds that carry it.
type Message struct {
	Kind Kind
	TID  uint64 // the transaction ID, which an answer echoes

	// LocalID and RemoteID are the sender's and the receiver's names for the
	// connection. A request has only the first, and a SIDRRep only the second.
	LocalID, RemoteID uint32

	Params

	Service   ServiceID    // REQ, SIDRReq, SIDRRep
	GUID      uint64       // REQ, REP: the sender's node
	PSN       roce.PSN     // REQ, REP: the first that the sender expects to receive
	Transport roce.Service // REQ
	Path      Path         // REQ; of a SIDRReq, the P_Key

	ResponseTimeout roce.Timeout // REQ: how long its sender waits; MRA: how much longer to wait
	ConfirmTimeout  roce.Timeout // REQ: how long the sender of the REP is to wait
	MaxRetries      uint8        // REQ: how often either side may repeat a message

	AckDelay roce.Timeout // REP: how long the sender's card may take to acknowledge
	XRCQPN   roce.QPN     // REP: stands in for QPN on an XRC connection

	Answers Kind         // MRA, REJ: REQ, REP, or 0 for anything else
	Reason  RejectReason // REJ
	Status  SIDRStatus   // SIDRRep
	Info    []byte       // REJ, SIDRRep: up to 72 bytes that depend on the reason
}

// Params is what one end of a connection tells the other about itself.
type Params struct {
	QPN  roce.QPN // REQ, REP, SIDRRep; in a DREQ, the receiver's
	QKey uint32   // SIDRRep

	// ResponderResources is how many READs and atomics the sender serves at
	// once, and InitiatorDepth how many it issues.
	ResponderResources, InitiatorDepth uint8 // REQ, REP

	RetryCount    uint8 // REQ: of transport timeouts, for both ends
	RNRRetryCount uint8 // REQ, REP: for the receiver's sends; 7 is without end
	FlowControl   bool  // REQ, REP
	SRQ           bool  // REQ, REP: the QP takes its receives from a shared queue
	ECE           ECE   // REQ, REP, SIDRRep

	// PrivateData is in every kind. The wire has no length for it: it is
	// padded with zeros, and arrives at Kind.PrivateDataLen bytes.
	PrivateData []byte
}

// ECE is enhanced connection establishment: options that two cards of one
// vendor agree on.
type ECE struct {
	VendorID uint32 // 24 bits
	Options  uint32
}

// Path is how the packets of a connection travel from Src to Dst.
type Path struct {
	Src, Dst     roce.GID
	PKey         roce.PKey
	MTU          roce.MTU
	Rate         uint8 // an enum ibv_rate
	SL           uint8
	TrafficClass uint8
	HopLimit     uint8
	FlowLabel    uint32
	AckTimeout   roce.Timeout // for the QP at Dst
}

// Reverse returns the path as Dst sees it.
func (p Path) Reverse() Path {
	p.Src, p.Dst = p.Dst, p.Src
	return p
}

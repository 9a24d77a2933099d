package cm

import (
	"errors"

	"github.com/rxed/rxed/roce"
)

// The ways in which decoding fails.
var (
	ErrNotCM     = errors.New("cm: not a datagram of the communication manager")
	ErrMalformed = errors.New("cm: wrong length, version or method")
	ErrKind      = errors.New("cm: unknown kind of message")
)

const (
	madLen   = 256
	madClass = 1 // the offset of the management class
	infoLen  = 72

	permissiveLID = 0xffff // RoCE has none of InfiniBand's local identifiers
)

// madHeader is what tells a CM message from other management datagrams.
type madHeader struct{ baseVersion, class, classVersion, method uint8 }

var cmSend = madHeader{baseVersion: 1, class: 0x07, classVersion: 2, method: 0x03}

// Decode reads the payload of a datagram for QP1, which PrivateData and Info
// then point into. After ErrKind, Kind and TID are valid.
func (m *Message) Decode(mad []byte) error {
	if len(mad) <= madClass || mad[madClass] != cmSend.class {
		return ErrNotCM
	}
	if len(mad) != madLen {
		return ErrMalformed
	}
	*m = Message{}
	var header madHeader
	m.layout(&cursor{mad: mad}, &header)
	switch {
	case header != cmSend:
		return ErrMalformed
	case m.Kind.PrivateDataLen() == 0:
		return ErrKind
	}
	return nil
}

// Append appends m as a management datagram of 256 bytes. A value that is too
// large for its field is cut.
func (m *Message) Append(b []byte) []byte {
	b = append(b, make([]byte, madLen)...)
	header := cmSend
	m.layout(&cursor{mad: b[len(b)-madLen:], writing: true}, &header)
	return b
}

// The layouts follow the tables of the InfiniBand specification, volume 1,
// chapter 12. Each serves both directions.
func (m *Message) layout(c *cursor, h *madHeader) {
	field(c, 8, &h.baseVersion)
	field(c, 8, &h.class)
	field(c, 8, &h.classVersion)
	field(c, 8, &h.method)
	c.skip(32) // status
	field(c, 64, &m.TID)
	field(c, 16, &m.Kind)
	c.skip(16)
	field(c, 32, &m.ECE.Options) // the attribute modifier

	switch m.Kind {
	case REQ:
		m.layoutREQ(c)
	case MRA:
		m.layoutMRA(c)
	case REJ:
		m.layoutREJ(c)
	case REP:
		m.layoutREP(c)
	case RTU, DREP:
		m.layoutIDs(c)
	case DREQ:
		m.layoutIDs(c)
		field(c, 24, &m.QPN)
		c.skip(8)
	case SIDRReq:
		field(c, 32, &m.LocalID)
		field(c, 16, &m.Path.PKey)
		c.skip(16)
		field(c, 64, &m.Service)
	case SIDRRep:
		m.layoutSIDRRep(c)
	default:
		return
	}
	c.bytes(m.Kind.PrivateDataLen(), &m.PrivateData)
}

func (m *Message) layoutIDs(c *cursor) {
	field(c, 32, &m.LocalID)
	field(c, 32, &m.RemoteID)
}

func (m *Message) layoutREQ(c *cursor) {
	// The two bits of the service type are those of an opcode. XRC came later,
	// as an extension of RC.
	const serviceShift, extensionXRC = 5, 1
	service, extension := m.Transport>>serviceShift, uint8(0)
	if m.Transport == roce.XRC {
		service, extension = 0, extensionXRC
	}

	field(c, 32, &m.LocalID)
	c.skip(8)
	field(c, 24, &m.ECE.VendorID)
	field(c, 64, &m.Service)
	field(c, 64, &m.GUID)
	c.skip(32 + 32) // the Q_Key, like the EECNs below, is for reliable datagrams
	field(c, 24, &m.QPN)
	field(c, 8, &m.ResponderResources)
	c.skip(24)
	field(c, 8, &m.InitiatorDepth)
	c.skip(24)
	field(c, 5, &m.ResponseTimeout)
	field(c, 2, &service)
	c.flag(&m.FlowControl)
	field(c, 24, &m.PSN)
	field(c, 5, &m.ConfirmTimeout)
	field(c, 3, &m.RetryCount)
	field(c, 16, &m.Path.PKey)
	field(c, 4, &m.Path.MTU)
	c.skip(1)
	field(c, 3, &m.RNRRetryCount)
	field(c, 4, &m.MaxRetries)
	c.flag(&m.SRQ)
	field(c, 3, &extension)
	m.Path.layout(c)
	c.skip(44 * 8) // the alternate path

	switch {
	case c.writing: // m is not to change
	case service == 0 && extension == extensionXRC:
		m.Transport = roce.XRC
	default:
		m.Transport = service << serviceShift
	}
}

func (p *Path) layout(c *cursor) {
	field(c, 16, new(uint16(permissiveLID)))
	field(c, 16, new(uint16(permissiveLID)))
	c.gid(&p.Src)
	c.gid(&p.Dst)
	field(c, 20, &p.FlowLabel)
	c.skip(6)
	field(c, 6, &p.Rate)
	field(c, 8, &p.TrafficClass)
	field(c, 8, &p.HopLimit)
	field(c, 4, &p.SL)
	c.skip(4) // "subnet local" is false: every packet has an IP header
	field(c, 5, &p.AckTimeout)
	c.skip(3)
}

func (m *Message) layoutREP(c *cursor) {
	m.layoutIDs(c)
	c.skip(32)
	field(c, 24, &m.QPN)
	c.part(8, &m.ECE.VendorID, 16)
	field(c, 24, &m.XRCQPN)
	c.part(8, &m.ECE.VendorID, 8)
	field(c, 24, &m.PSN)
	c.part(8, &m.ECE.VendorID, 0)
	field(c, 8, &m.ResponderResources)
	field(c, 8, &m.InitiatorDepth)
	field(c, 5, &m.AckDelay)
	c.skip(2) // failover
	c.flag(&m.FlowControl)
	field(c, 3, &m.RNRRetryCount)
	c.flag(&m.SRQ)
	c.skip(4)
	field(c, 64, &m.GUID)
}

func (m *Message) layoutMRA(c *cursor) {
	m.layoutIDs(c)
	m.layoutAnswers(c)
	field(c, 5, &m.ResponseTimeout)
	c.skip(3)
}

func (m *Message) layoutREJ(c *cursor) {
	used := uint8(min(len(m.Info), infoLen))
	m.layoutIDs(c)
	m.layoutAnswers(c)
	field(c, 7, &used)
	c.skip(1)
	field(c, 16, &m.Reason)
	m.layoutInfo(c, used)
}

func (m *Message) layoutSIDRRep(c *cursor) {
	used := uint8(min(len(m.Info), infoLen))
	field(c, 32, &m.RemoteID)
	field(c, 8, &m.Status)
	field(c, 8, &used)
	c.part(16, &m.ECE.VendorID, 8)
	field(c, 24, &m.QPN)
	c.part(8, &m.ECE.VendorID, 0)
	field(c, 64, &m.Service)
	field(c, 32, &m.QKey)
	m.layoutInfo(c, used)
}

func (m *Message) layoutAnswers(c *cursor) {
	byCode := [4]Kind{REQ, REP}
	code := uint8(0)
	for code < 2 && byCode[code] != m.Answers {
		code++
	}
	field(c, 2, &code)
	c.skip(6)
	if !c.writing {
		m.Answers = byCode[code]
	}
}

func (m *Message) layoutInfo(c *cursor, used uint8) {
	c.bytes(infoLen, &m.Info)
	if !c.writing {
		m.Info = m.Info[:min(used, infoLen)]
	}
}

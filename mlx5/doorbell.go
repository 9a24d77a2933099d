package mlx5

// DoorbellRecord is the eight bytes of host memory in which a driver tells the
// card how far it has come in a QP, an SRQ or a CQ.
type DoorbellRecord [8]byte

// Recvs returns the count of receive WQEs posted to a QP or an SRQ.
func (d *DoorbellRecord) Recvs() uint16 { return uint16(be.Uint32(d[:])) }

// SetRecvs sets what Recvs returns.
func (d *DoorbellRecord) SetRecvs(n uint16) { be.PutUint32(d[:], uint32(n)) }

// SendBlocks returns the count of blocks posted to a QP's send queue.
func (d *DoorbellRecord) SendBlocks() uint16 { return uint16(be.Uint32(d[ArmOffset:])) }

// SetSendBlocks sets what SendBlocks returns.
func (d *DoorbellRecord) SetSendBlocks(n uint16) { be.PutUint32(d[ArmOffset:], uint32(n)) }

// Consumed returns the count of CQEs polled from a CQ, modulo 2^24.
func (d *DoorbellRecord) Consumed() uint32 { return be.Uint32(d[:]) & mask24 }

// SetConsumed sets what Consumed returns.
func (d *DoorbellRecord) SetConsumed(n uint32) { be.PutUint32(d[:], n&mask24) }

// ArmOffset is where a CQ's record keeps its Arm.
const ArmOffset = 4

// Arm is a request for a CQ's next event.
type Arm struct {
	Sequence      uint8 // events that the program has read, modulo 4
	SolicitedOnly bool
	Consumed      uint32 // CQEs before this one do not count
}

const (
	armSequenceShift = 28
	armSolicited     = 1 << 24
	armReserved      = 0xce << 24
)

// Arm returns a CQ's latest request. It is not ok if reserved bits are set.
func (d *DoorbellRecord) Arm() (a Arm, ok bool) {
	w := be.Uint32(d[ArmOffset:])
	return Arm{uint8(w >> armSequenceShift & 3), w&armSolicited != 0, w & mask24}, w&armReserved == 0
}

// SetArm sets what Arm returns.
func (d *DoorbellRecord) SetArm(a Arm) {
	w := uint32(a.Sequence&3)<<armSequenceShift | a.Consumed&mask24
	if a.SolicitedOnly {
		w |= armSolicited
	}
	be.PutUint32(d[ArmOffset:], w)
}

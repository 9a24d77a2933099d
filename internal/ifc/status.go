package ifc

// Status is firmware's verdict on a command. Drivers turn it into an errno.
type Status uint8

// The statuses.
const (
	StatusOK               Status = 0x00
	StatusInternal         Status = 0x01
	StatusBadOpcode        Status = 0x02
	StatusBadParam         Status = 0x03
	StatusBadSystemState   Status = 0x04
	StatusBadResource      Status = 0x05
	StatusBusy             Status = 0x06
	StatusLimit            Status = 0x08
	StatusBadResourceState Status = 0x09
	StatusBadIndex         Status = 0x0a
	StatusNoResources      Status = 0x0f
	StatusBadQPState       Status = 0x10
	StatusBadPacket        Status = 0x30
	StatusTooManyCQEs      Status = 0x40
	StatusBadInputLen      Status = 0x50
	StatusBadOutputLen     Status = 0x51
)

var statusNames = map[Status]string{
	StatusOK:               "OK",
	StatusInternal:         "INT_ERR",
	StatusBadOpcode:        "BAD_OP_ERR",
	StatusBadParam:         "BAD_PARAM_ERR",
	StatusBadSystemState:   "BAD_SYS_STATE_ERR",
	StatusBadResource:      "BAD_RES_ERR",
	StatusBusy:             "RES_BUSY",
	StatusLimit:            "LIM_ERR",
	StatusBadResourceState: "BAD_RES_STATE_ERR",
	StatusBadIndex:         "IX_ERR",
	StatusNoResources:      "NO_RES_ERR",
	StatusBadQPState:       "BAD_QP_STATE_ERR",
	StatusBadPacket:        "BAD_PKT_ERR",
	StatusTooManyCQEs:      "BAD_SIZE_OUTS_CQES_ERR",
	StatusBadInputLen:      "BAD_INP_LEN_ERR",
	StatusBadOutputLen:     "BAD_OUTP_LEN_ERR",
}

// String returns the name that device.h gives s, without its prefix.
func (s Status) String() string { return nameOf(statusNames, s, "status") }

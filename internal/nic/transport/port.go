package transport

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/roce"
)

// Port is what the QPs of one device share.
type Port struct {
	Directory
	Name     string
	MTU      roce.MTU
	Down     bool
	PKeys    []roce.PKey
	Keys     *mkey.Table
	Counters diag.Counters

	PKeyViolations, QKeyViolations uint32
}

// A Directory looks up what lies beyond a QP.
type Directory interface {
	// Source returns the GID at an index of the port's table, for sending to dst.
	Source(index uint8, dst roce.GID) (roce.GID, *diag.Failure)

	// Has reports whether the port has a GID.
	Has(gid roce.GID) bool

	// Peer returns QP n at gid, or why there is none. Both are nil if gid is
	// outside the fabric.
	Peer(gid roce.GID, n roce.QPN) (*QP, *diag.Failure)
}

// Receiver is where the messages for a QP land: its own receive queue or an SRQ.
type Receiver struct {
	Queue     *ring.RecvQueue
	Shared    bool
	Number    uint32  // of an SRQ
	PD        mkey.PD // of the buffers
	CQ        *ring.CQ
	UserIndex uint32
}

// PKey returns the partition key at an index. An empty entry is 0, which matches nothing.
func (p *Port) PKey(index uint16) roce.PKey {
	if int(index) >= len(p.PKeys) {
		return 0
	}
	return p.PKeys[index]
}

package transport

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/roce"
)

// Port is what the QPs of one card share.
type Port struct {
	GIDs     GIDTable
	Name     string
	MTU      roce.MTU
	Down     bool
	PKeys    []roce.PKey
	Keys     *mkey.Table
	Counters diag.Counters
	// GSI, if set, is the UD QP that peers know as QP1.
	GSI *QP

	PKeyViolations, QKeyViolations uint32
}

// A GIDTable holds a port's addresses, which InfiniBand calls global identifiers.
type GIDTable interface {
	// Source returns the GID at an index, for sending to dst.
	Source(index uint8, dst roce.GID) (roce.GID, *diag.Failure)

	// Has reports whether the table holds a GID.
	Has(gid roce.GID) bool
}

// PKey returns the partition key at an index. An empty entry is 0, which matches nothing.
func (p *Port) PKey(index uint16) roce.PKey {
	if int(index) >= len(p.PKeys) {
		return 0
	}
	return p.PKeys[index]
}

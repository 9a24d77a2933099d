package explain

import (
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

// A try is what all the transmissions of one packet have in common.
type try struct {
	kind     diag.TraceKind
	atPeer   bool
	opcode   roce.Opcode
	psn      roce.PSN
	syndrome roce.Syndrome
}

// foldRetries keeps the first and the last transmission of each packet, and has the last
// count them all. Retries would otherwise push the request itself off the ladder.
func foldRetries(drafts []draft) []draft {
	latest := map[try]int{}
	for i := range drafts {
		d := &drafts[i]
		if !isPacket(&d.Trace) || isMAD(&d.Trace) {
			continue
		}
		key := try{d.Kind, d.atPeer, d.packet.Opcode, d.packet.PSN, d.packet.AETH.Syndrome}
		d.tries = 1
		if before, ok := latest[key]; ok {
			d.tries += drafts[before].tries
			drafts[before].folded = drafts[before].tries > 1
		}
		latest[key] = i
	}
	return slices.DeleteFunc(drafts, func(d draft) bool { return d.folded })
}

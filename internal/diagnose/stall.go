package diagnose

import (
	"fmt"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
)

// WaitsFor says what a QP's send queue needs in order to go on, or returns "" if it has no work.
func (d *Diagnoser) WaitsFor(q *nic.QP) string {
	if q.SendQueue == nil || q.Attr.State != qp.RTS && q.Attr.State != qp.SQD {
		return ""
	}
	own := q.Snapshot()
	record, readable := q.SendQueue.PeekRecord()
	fetched, known := q.SendQueue.Counters()
	switch {
	case own.RNRNaks > 0:
		return "a receive: " + d.Explain(own, own.EmptyQueue("the peer's receive queue")).Error()
	case own.UnackedPSN != own.HighestPSN:
		return d.waitsForAnswer(&own)
	case q.Attr.State == qp.SQD && (q.Progress().Sends > 0 || record.SendBlocks() != fetched):
		return "ibv_modify_qp to move it from SQD back to RTS"
	case readable && record.SendBlocks() != known:
		return fmt.Sprintf("a doorbell: the doorbell record says %d, and the card has been told of %d",
			record.SendBlocks(), known)
	}
	return ""
}

func (d *Diagnoser) waitsForAnswer(own *snapshot) string {
	text := fmt.Sprintf("an answer to PSN %d from QP %v at %v", own.UnackedPSN, own.Path.DestQP, own.Path.Route.Dst)
	if own.Attr.Timeout == 0 {
		text += ", for ever since timeout is 0"
	}
	if why := d.whyNoAnswer(own); why != nil {
		text += ": " + why.Error()
	}
	return text
}

// whyNoAnswer returns nil if nothing is known to be wrong.
func (d *Diagnoser) whyNoAnswer(own *snapshot) *diag.Failure {
	peer, absent := d.peer(own)
	if peer == nil {
		return absent
	}
	if why := d.whyNotReceiving(peer); why != nil || own.Type.IsDC() {
		return why
	}
	return whyNotPaired(own, peer)
}

package transport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// A block with a wrong signature fails no request. The card tells the driver in a CQE of
// its own, and the program asks its driver once the transfer is over.
//
// A storage target would rather not wait to ask. So with signature pipelining it posts
// the transfer and, behind a fence, the response that says "good". After a mismatch the
// QP stops in SQD before that response, and the program can cancel it.

var errSignature = &diag.Reason{
	Name: "signature_mismatch",
	Fix:  "mlx5dv_mkey_check reports it; if the data is good, compare the seeds, tags and block sizes of both ends",
}

// pipelining is what a Requester keeps for signature pipelining.
type pipelining struct {
	drainsOnBadSignature bool
	sawBadSignature      bool // and has yet to stop for it
}

// SetSignaturePipelining says whether a bad signature stops the send queue. A reset turns that off.
func (q *QP) SetSignaturePipelining(on bool) { q.requester.drainsOnBadSignature = on }

// SignaturePipelining returns what SetSignaturePipelining has set.
func (q *QP) SignaturePipelining() bool { return q.requester.drainsOnBadSignature }

// reportSignature puts a mismatch in the CQ of the half that met it, ahead of the
// completion after which the program will ask.
func (q *QP) reportSignature(a dma.Access, mismatch mlx5.SignatureError) {
	r, to := &q.requester, q.SendCQ
	switch {
	case r.isBehind(&a):
		r.sawBadSignature = r.drainsOnBadSignature
	case q.Receiver != nil:
		to = q.Receiver.CQ
	}
	if to != nil {
		q.complete(to, &mlx5.CQE{Opcode: mlx5.CQESignatureError, UserIndex: q.UserIndex, Signature: mismatch}, nil)
	}
	q.publish(diag.Event{Kind: diag.Warning, What: "a block has a bad signature", Failure: describeMismatch(&mismatch)})
}

// isBehind reports whether an access is for one of r's WQEs, and not for the responder.
func (r *Requester) isBehind(a *dma.Access) bool {
	if a.Role != dma.Scatter {
		return a.Role == dma.Gather
	}
	hasKey := func(d mlx5.Data) bool { return d.LKey == a.Key }
	if w := r.head; w != nil && w.Index == a.WQE && w.Opcode.Fetches() && slices.ContainsFunc(w.Data, hasKey) {
		return true
	}
	w := r.cursor
	return w != nil && w.Index == a.WQE && w.Opcode == mlx5.OpMMO && w.Memcpy.DstKey == a.Key
}

func describeMismatch(e *mlx5.SignatureError) *diag.Failure {
	var wrong []string
	for _, part := range [...]struct {
		bit  mlx5.SignatureSyndrome
		name string
	}{{mlx5.BadGuard, "guard"}, {mlx5.BadAppTag, "application tag"}, {mlx5.BadRefTag, "reference tag"}} {
		if e.Syndrome&part.bit != 0 {
			wrong = append(wrong, part.name)
		}
	}
	where := "on the wire"
	if e.InMemory {
		where = "in memory"
	}
	spell := func(signature uint64) string { return fmt.Sprintf("%08x %08x", signature>>32, uint32(signature)) }
	return errSignature.Because("under key %#x, the signature that ends at byte %d %s has a wrong %s: it is %s, not %s",
		e.Key, e.Offset, where, strings.Join(wrong, " and "), spell(e.Actual), spell(e.Expected))
}

// stopsBefore moves the QP to SQD if w is the first fenced WQE since a bad signature.
// The driver may then rewrite w and those after it, so the card forgets its copies.
func (r *Requester) stopsBefore(w *sendWQE) bool {
	if !r.sawBadSignature || !w.Flags.Fenced() {
		return false
	}
	q := r.qp
	q.Attr.State, q.Attr.NotifyDrained = qp.SQD, true
	r.sawBadSignature, r.draining, r.unsignalled = false, true, 0
	q.SendQueue.Rewind(w.Index)

	link := &r.head
	r.tail, r.cursor, r.queued = nil, nil, 0
	for *link != w {
		r.tail, link = *link, &(*link).next
		r.queued++
	}
	*link = nil
	return true
}

// mayFetch reports whether there are WQEs to copy that the driver can no longer change.
func (r *Requester) mayFetch() bool {
	return r.qp.SendQueue.Waiting() > 0 && (!r.drainsOnBadSignature || r.qp.Attr.State != qp.SQD)
}

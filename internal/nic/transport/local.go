package transport

import (
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
)

// A local WQE sends no packet. It goes through the send queue so that it takes effect
// in order with those that do.

func (w *sendWQE) isLocal() bool { return w.Opcode == mlx5.OpNop || w.Opcode == mlx5.OpUMR }

// executeLocal reports whether w is done. If it is not, it has failed, or must wait.
func (r *Requester) executeLocal(w *sendWQE) bool {
	q := r.qp
	if w.Opcode == mlx5.OpUMR {
		if failure := q.port.Keys.Change(w.Imm, &w.UMR, mkey.User{PD: q.PD, QPN: q.Number}); failure != nil {
			w.err = newError(cq.WindowBindError, failure)
		}
	}
	return w.err == nil
}

package ethernet

import (
	"fmt"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

var errBadWQE = &diag.Reason{Name: "bad_ethernet_wqe"}

// QueueContext describes an SQ or an RQ.
type QueueContext struct {
	ring.Memory
	Number    uint32
	PD        *nic.PD
	CQ        *nic.CQ
	UserIndex uint32
}

// queue is what an SQ and an RQ have in common. Each is made in the reset state,
// works while it is ready, and after an error waits to be reset.
type queue struct {
	QueueContext
	State ifc.QueueState

	port   *Port
	origin dma.Origin
}

func (p *Port) newQueue(context QueueContext) queue {
	origin := dma.Origin{
		Device: p.Card.Name, Keys: p.Card.Keys, PID: context.PD.Owner().PID, QPN: roce.QPN(context.Number),
	}
	return queue{QueueContext: context, port: p, origin: origin}
}

func (q *queue) access(role dma.Role, wqe uint16, piece *mlx5.Data) *dma.Access {
	return &dma.Access{By: &q.origin, Role: role, WQE: wqe, PD: q.PD.Number, Key: piece.LKey, Addr: piece.Addr}
}

func (q *queue) complete(e *mlx5.CQE) {
	e.UserIndex, e.Timestamp = q.UserIndex, uint64(q.port.engine.Timers.Now())
	q.CQ.Push(e, nil)
}

// fail stops the queue. what names the work that was wrong.
func (q *queue) fail(what string, status cq.Status, why *diag.Failure) {
	q.State = ifc.QueueError
	q.port.engine.Publish(diag.Event{
		Kind: diag.WorkFailed, Device: q.origin.Device, PID: q.origin.PID, QPN: q.origin.QPN,
		What: what, Outcome: fmt.Sprintf("%v (%d)", status, status), Status: uint8(status), Failure: why,
	})
}

package sim

import (
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

// targets is a node's two DCTs, which all DCIs share.
type targets struct {
	dcts   []qp.Destination // but for the address, which depends on the sender
	byDCIs map[roce.QPN]*reliable
}

func (n *node) newTargets() *targets {
	t := &targets{byDCIs: map[roce.QPN]*reliable{}}
	srq := n.createSRQ(rxe.SRQConfig{}).queue.(*rxe.SRQ)
	for range 2 {
		key := n.Uint64()
		dct := must(n.pd.CreateQP(rxe.QPConfig{Type: qp.DCT, SendCQ: n.cq, SRQ: srq, DCKey: key}))
		attr := n.device.DefaultAttr(n.device.GID(), 0)
		attr.MinRNRTimer = roce.RNRTimer(8 + n.IntN(8))
		n.check(dct.BringUp(attr))
		n.receivers[dct.Number()] = func(c *cq.Completion, b *buffer) { t.byDCIs[c.SrcQP].received(c, b) }
		t.dcts = append(t.dcts, qp.Destination{QPN: dct.Number(), DCKey: key})
	}
	return t
}

// connectDynamically adds a DCI whose requests go to either of b's DCTs. It keeps
// their order across both, so its model is that of RC.
func (w *world) connectDynamically(a, b *node) {
	if b.targets == nil {
		b.targets = b.newTargets()
	}
	r := w.newReliable(qp.DCI, a, b)
	for _, to := range b.targets.dcts {
		to.Address = a.device.AddressTo(b.device.GID())
		r.dcts = append(r.dcts, to)
	}
	b.targets.byDCIs[r.qp.Number()] = r
	attr := a.device.DefaultAttr(b.device.GID(), 0)
	attr.Timeout, attr.SendPSN, attr.InitiatorDepth = 17, roce.PSN(0).Add(-w.IntN(100)), uint8(1<<w.IntN(5))
	w.check(r.qp.BringUp(attr))
}

package nic

import "github.com/rxed/rxed/roce"

// observeDoorbell tells the engine's observer which WQE a doorbell announced. A driver
// rings with the first eight bytes of its last WQE, which name the QP and the index.
func (c *Card) observeDoorbell(d *Doorbell) {
	ctrl := ctrlOf(d.latest)
	if q := c.QP(roce.QPN(ctrl.QPN)); q != nil && q.doorbell == d && ctrl.Size != 0 && ctrl.Opcode.Valid() {
		c.engine.QPObserver.Rung(q.QP, ctrl)
	}
}

package rxetest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/rxe/rxetest"
)

func TestFindingsFailTheTest(t *testing.T) {
	keptFiles(t)
	r := try(func(tb rxetest.TB) {
		pair := rxetest.NewPair(tb, rxe.Config{Check: true})
		sges := []qp.SGE{pair.A.MR.SGE(0, 64)}
		assert.NoError(t, pair.A.PostSend(
			qp.SendWR{Opcode: qp.Read, SGEs: sges, Remote: pair.B.MR.Remote(0)},
			qp.SendWR{Opcode: qp.Write, SGEs: sges, Remote: pair.B.MR.Remote(64), Signaled: true}))
		_, err := pair.A.CQ.Wait(bounded(t))
		assert.NoError(t, err)
	})
	assert.True(t, r.failed)
	assert.Contains(t, r.log.String(), "rxetest: found missing_fence: the RDMA_WRITE of WQE 1")
}

package qp_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/qp"
)

// The masks are those of ibv_modify_qp(3), as numbers from verbs.h.
func TestRequiredAttributes(t *testing.T) {
	for kind, want := range map[qp.Type][3]qp.Mask{
		qp.RC:      {0x39, 0x129181, 0x12e01},
		qp.UC:      {0x39, 0x101181, 0x10001},
		qp.UD:      {0x71, 0x1, 0x10001},
		qp.XRCSend: {0x39, 0x101181, 0x12e01},
		qp.XRCRecv: {0x39, 0x129181, 0x10201},
	} {
		for from := range qp.RTS {
			required, _, ok := kind.Transition(from, from+1)
			assert.True(t, ok)
			assert.Equal(t, want[from], required|qp.AttrState, "%v from %v", kind, from)
		}
	}
}

func TestLegalMoves(t *testing.T) {
	for from, want := range map[qp.State][]qp.State{
		qp.Reset: {qp.Reset, qp.Init},
		qp.Init:  {qp.Reset, qp.Init, qp.RTR, qp.Error},
		qp.RTR:   {qp.Reset, qp.RTS, qp.Error},
		qp.RTS:   {qp.Reset, qp.RTS, qp.SQD, qp.Error},
		qp.SQD:   {qp.Reset, qp.RTS, qp.SQD, qp.Error},
		qp.SQE:   {qp.Reset, qp.RTS, qp.Error},
		qp.Error: {qp.Reset, qp.Error},
	} {
		var got []qp.State
		for to := range qp.Error + 2 {
			if _, _, ok := qp.UC.Transition(from, to); ok {
				got = append(got, to)
			}
		}
		assert.Equal(t, want, got, "from %v", from)
	}
}

func TestDynamicTransitions(t *testing.T) {
	required, optional, ok := qp.DCI.Transition(qp.Init, qp.RTR)
	assert.True(t, ok)
	assert.Equal(t, qp.AttrPathMTU, required, "a DCI has no peer")
	assert.Equal(t, qp.AttrState|qp.AttrPKeyIndex|qp.AttrAddress, optional)
	for _, to := range []qp.State{qp.Reset, qp.RTS, qp.Error} {
		_, _, ok = qp.DCT.Transition(qp.RTR, to)
		assert.False(t, ok, "a DCT stays in RTR")
		_, _, ok = qp.DCI.Transition(qp.RTR, to)
		assert.True(t, ok)
	}
}

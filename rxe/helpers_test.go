package rxe_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

const everyRight = qp.LocalWrite | qp.RemoteAccess | qp.WindowBind

var roomy = qp.Caps{SendWRs: 32, RecvWRs: 32, SendSGEs: 2, RecvSGEs: 2, Inline: 44}

// end is a QP and all that it needs.
type end struct {
	*rxe.QP
	t  *testing.T
	pd *rxe.PD
	cq *rxe.CQ
	mr *rxe.MR
}

func open(t *testing.T, config rxe.Config) *rxe.Fabric {
	t.Helper()
	f := must(rxe.Open(config))
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	return f
}

func virtual(t *testing.T, devices int) *rxe.Fabric {
	t.Helper()
	return open(t, rxe.Config{Devices: devices, VirtualClock: true})
}

func newEnd(t *testing.T, d *rxe.Device, config rxe.QPConfig) *end {
	t.Helper()
	e := &end{t: t, pd: must(d.AllocPD()), cq: must(d.CreateCQ(255))}
	config.SendCQ = e.cq
	if config.Caps == (qp.Caps{}) {
		config.Caps = roomy
	}
	e.QP, e.mr = must(e.pd.CreateQP(config)), must(e.pd.Register(make([]byte, 64<<10), everyRight))
	return e
}

// pair connects an RC QP on each of two devices. tune, if not nil, changes what
// the two are brought up with.
func pair(t *testing.T, f *rxe.Fabric, tune func(a, b *qp.Attr)) (a, b *end) {
	t.Helper()
	a, b = newEnd(t, f.Device(0), rxe.QPConfig{}), newEnd(t, f.Device(1), rxe.QPConfig{})
	ofA, ofB := a.attrTo(b), b.attrTo(a)
	if tune != nil {
		tune(&ofA, &ofB)
	}
	require.NoError(t, a.BringUp(ofA))
	require.NoError(t, b.BringUp(ofB))
	return a, b
}

func datagramEnd(t *testing.T, d *rxe.Device, pkeyIndex uint16) *end {
	t.Helper()
	e := newEnd(t, d, rxe.QPConfig{Type: qp.UD})
	attr := e.attrTo(e)
	attr.PKeyIndex = pkeyIndex
	require.NoError(t, e.BringUp(attr))
	return e
}

func (e *end) attrTo(peer *end) qp.Attr {
	return e.Device().DefaultAttr(peer.Device().GID(), peer.Number())
}

func (e *end) destination(peer *end) qp.Destination {
	return qp.Destination{Address: e.Device().AddressTo(peer.Device().GID()), QPN: peer.Number(), QKey: rxe.DefaultQKey}
}

func (e *end) sges(offset, n int) []qp.SGE { return []qp.SGE{e.mr.SGE(offset, n)} }

func (e *end) send(wr qp.SendWR) {
	e.t.Helper()
	wr.Signaled = true
	require.NoError(e.t, e.PostSend(wr))
}

func (e *end) recv(n int) {
	e.t.Helper()
	require.NoError(e.t, e.PostRecv(qp.RecvWR{SGEs: e.sges(0, n)}))
}

func (e *end) moveTo(state qp.State) {
	e.t.Helper()
	require.NoError(e.t, e.Modify(qp.Attr{State: state}, qp.AttrState))
}

// expect waits for a completion with a status.
func (e *end) expect(status cq.Status) cq.Completion {
	e.t.Helper()
	c, err := e.cq.Wait(bounded(e.t))
	require.Equal(e.t, c.Err, err)
	require.Equal(e.t, status, c.Status, "%v", err)
	return c
}

func (e *end) expectNothing() {
	e.t.Helper()
	require.Zero(e.t, must(e.cq.Poll(make([]cq.Completion, 1))))
}

func (e *end) expectEvent(kind rxe.EventType) rxe.Event {
	e.t.Helper()
	event := must(e.Device().NextEvent(bounded(e.t)))
	require.Equal(e.t, kind, event.Type)
	return event
}

// bounded ends a wait that a fault would make endless.
func bounded(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

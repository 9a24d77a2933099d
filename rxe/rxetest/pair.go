package rxetest

import (
	"cmp"
	"io"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

const (
	queueDepth = 256
	bufferSize = 1 << 20
)

// End is a QP and all that it needs. Its fabric closes them.
type End struct {
	// QP takes 256 sends and 256 receives, of 4 SGEs or 64 inline bytes each.
	*rxe.QP
	PD *rxe.PD
	// CQ serves both queues, and holds all that they can.
	CQ *rxe.CQ
	// MR is 1 MiB, with every right.
	MR *rxe.MR
}

// Pair is two RC QPs, connected and ready to send, and their fabric.
type Pair struct {
	*Fabric
	A, B *End
}

// NewPair returns a pair on a new fabric, which has two devices unless config
// says otherwise. A is on the first and B on the last. The faults of config start,
// and start to count, once they are connected.
func NewPair(t TB, config rxe.Config) *Pair {
	t.Helper()
	faults := config.Faults
	config.Devices, config.Faults = cmp.Or(config.Devices, 2), nil
	p := &Pair{Fabric: New(t, config)}
	p.A, p.B = p.Connect(0, config.Devices-1)
	p.addFaults(faults)
	return p
}

// Connect returns two RC QPs that rxe.Connect has joined, on the devices of those indices.
func (f *Fabric) Connect(deviceA, deviceB int) (a, b *End) {
	f.t.Helper()
	a, b = f.NewEnd(deviceA, qp.RC), f.NewEnd(deviceB, qp.RC)
	f.check(rxe.Connect(a.QP, b.QP))
	return a, b
}

// NewEnd returns a QP in the RESET state, on the device of that index.
func (f *Fabric) NewEnd(device int, t qp.Type) *End {
	f.t.Helper()
	var (
		e   End
		err error
	)
	e.PD, err = f.Device(device).AllocPD()
	f.own(e.PD, err)
	e.CQ, err = f.Device(device).CreateCQ(4 * queueDepth) // queues are granted more than they ask for
	f.own(e.CQ, err)
	e.MR, err = e.PD.Register(make([]byte, bufferSize), qp.LocalWrite|qp.RemoteAccess|qp.WindowBind)
	f.own(e.MR, err)
	caps := qp.Caps{SendWRs: queueDepth, RecvWRs: queueDepth, SendSGEs: 4, RecvSGEs: 4, Inline: 64}
	e.QP, err = e.PD.CreateQP(rxe.QPConfig{Type: t, SendCQ: e.CQ, Caps: caps})
	f.own(e.QP, err)
	return &e
}

func (f *Fabric) own(object io.Closer, err error) {
	f.t.Helper()
	f.check(err)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.owned = append(f.owned, object)
}

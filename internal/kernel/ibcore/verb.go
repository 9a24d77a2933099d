package ibcore

import (
	"errors"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

var errClosed = &diag.Reason{Name: "context_closed", Errno: syscall.EIO, Routine: true}

// Call is one use of a verb, or of rdma_cm.
type Call struct {
	Verb   string // as the program calls it: "ibv_reg_mr", "rdma_connect"
	Device string
	PID    int
	QPN    roce.QPN // 0 where no QP is concerned
}

// Execute runs a verb where traces and fault rules see it, and reports its
// refusal if that is a *diag.Failure.
func (k *Core) Execute(call Call, run func() error) (err error) {
	k.NoteActivity()
	if k.Traces.Active() {
		k.Traces.Publish(diag.Trace{
			Time: k.Timers.Now(), Kind: diag.TraceVerb,
			Device: call.Device, PID: call.PID, QPN: call.QPN, Verb: call.Verb,
		})
	}
	if k.InjectErrno != nil {
		err = k.InjectErrno(call)
	}
	if err == nil {
		err = run()
	}
	k.ReportRefusal(call, err)
	return err
}

// ReportRefusal publishes the failure of a call, if err is a *diag.Failure.
func (k *Core) ReportRefusal(call Call, err error) {
	if failure, ok := errors.AsType[*diag.Failure](err); ok {
		k.Publish(diag.Event{
			Kind: diag.VerbRefused, Device: call.Device, PID: call.PID, QPN: call.QPN,
			What: call.Verb, Outcome: diag.ErrnoName(diag.Errno(err)), Failure: failure,
		})
	}
}

// Do takes the lock and executes a verb of c's.
func (c *Context) Do(verb string, qpn roce.QPN, run func() error) error {
	k := c.Device.core
	k.Lock()
	defer k.Unlock()
	if c.owner.Closing {
		return errClosed.Because("the context on %s has been closed", c.Device.Name)
	}
	return k.Execute(Call{verb, c.Device.Name, c.PID, qpn}, run)
}

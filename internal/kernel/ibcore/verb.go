package ibcore

import (
	"errors"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

var (
	errClosed       = &diag.Reason{Name: "context_closed", Errno: syscall.EIO, Routine: true}
	errCallerGone   = &diag.Reason{Name: "caller_gone", Errno: syscall.ESRCH, Routine: true}
	errCMCallerGone = &diag.Reason{Name: "cm_caller_gone", Errno: syscall.ESRCH, Routine: true}
)

// Call is one use of a verb, or of rdma_cm.
type Call struct {
	Verb   string // as the program calls it: "ibv_reg_mr", "rdma_connect"
	Device string
	PID    int
	QPN    roce.QPN // 0 where no QP is concerned
	CM     bool     // it is a call of rdma_cm
	Caller Caller
}

// Execute runs a verb where traces and fault rules see it, and reports its
// refusal if that is a *diag.Failure.
func (k *Core) Execute(call Call, run func() error) (err error) {
	k.NoteActivity()
	if k.Traces.Active() {
		k.traceCall(call, diag.TraceVerb, call.args())
	}
	if k.VerbObserver != nil {
		k.VerbObserver.Calling(call)
	}
	if k.InjectErrno != nil {
		err = k.InjectErrno(call)
	}
	if err == nil {
		outer := k.current
		k.current = call
		err = run()
		k.current = outer
	}
	if k.Traces.Active() {
		k.traceCall(call, diag.TraceResult, k.resultOf(err))
	}
	k.created = nil
	k.ReportRefusal(call, err)
	return err
}

// Current returns the call that Execute is running.
func (k *Core) Current() Call { return k.current }

// ReportRefusal publishes the failure of a call, if err is a *diag.Failure.
func (k *Core) ReportRefusal(call Call, err error) {
	if failure, ok := errors.AsType[*diag.Failure](err); ok {
		k.Report(call, diag.VerbRefused, diag.ErrnoName(diag.Errno(err)), failure)
	}
}

// Report publishes what went wrong with a call. A process that is ending loses its memory
// and its files one by one, and what that does to its last calls is no fault of its own.
func (k *Core) Report(call Call, kind diag.Kind, outcome string, why *diag.Failure) {
	if !why.Reason.Routine && call.Caller.Dying != nil && call.Caller.Dying() {
		reason := errCallerGone
		if call.CM {
			reason = errCMCallerGone
		}
		why = reason.Because("the process ended during the call")
	}
	k.Publish(diag.Event{
		Kind: kind, Device: call.Device, PID: call.PID, QPN: call.QPN, What: call.Verb, Outcome: outcome, Failure: why,
	})
}

// Call describes a verb of c's.
func (c *Context) Call(verb string, qpn roce.QPN) Call {
	return Call{Verb: verb, Device: c.Device.Name, PID: c.PID, QPN: qpn}
}

// Do takes the lock and executes a verb of c's.
func (c *Context) Do(call Call, run func() error) error {
	k := c.Device.core
	k.Lock()
	defer k.Unlock()
	if c.owner.Closing {
		return errClosed.Because("the context on %s has been closed", c.Device.Name)
	}
	return k.Execute(call, run)
}

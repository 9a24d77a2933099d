package ucma

import (
	"strings"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/task"
)

var errStranger = &diag.Reason{
	Name: "cm_credentials_changed", Errno: syscall.EACCES,
	Fix: "create the event channel after the fork or the change of user, in the process that uses it",
}

// An opener is who opened a channel. Linux takes commands only under the very same
// credentials, lest a privileged program be tricked into writing one. A child has its own.
type opener struct {
	proc        *task.Process
	credentials string
}

func openerOf(p *task.Process) opener {
	status, _ := p.Mem.ReadProcFile("status") // a process that has gone has none
	var credentials strings.Builder
	for line := range strings.Lines(string(status)) {
		switch label, _, _ := strings.Cut(line, ":"); label {
		case "Uid", "Gid", "Groups", "CapPrm", "CapEff":
			credentials.WriteString(line)
		}
	}
	return opener{p, credentials.String()}
}

// compare returns why Linux would refuse p's commands, or nil.
func (o opener) compare(p *task.Process) *diag.Failure {
	switch {
	case p.PID != o.proc.PID:
		return errStranger.Because("the event channel was created by another process, pid %d", o.proc.PID)
	case p != o.proc:
		return errStranger.Because("the event channel was created before the process called exec")
	}
	if now := openerOf(p); now != o && now.credentials != "" {
		return errStranger.Because("the process has changed its user, groups or capabilities " +
			"since it created the event channel")
	}
	return nil
}

// tolerateStranger refuses each command that compare has, or warns of the channel's first.
func (r *request) tolerateStranger(why *diag.Failure) error {
	if why == nil || r.warnedOfStranger {
		return nil
	}
	err := r.tolerate(why)
	r.warnedOfStranger = err == nil
	return err
}

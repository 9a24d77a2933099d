package harness

import (
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/spawn"
)

// Result is a program's Stdout, Stderr and exit Code.
type Result = spawn.State

// A Process is a program that a Shell has started.
type Process struct {
	PID int

	shell   *Shell
	command string
}

// Wait waits for the program to end.
func (p *Process) Wait() Result {
	p.shell.t.Helper()
	return p.ask("Wait")
}

// Succeed waits for the program to exit with status 0, and returns its standard output.
func (p *Process) Succeed() string {
	p.shell.t.Helper()
	result := p.Wait()
	if result.Code != 0 {
		p.shell.t.Fatalf("%s: %s exited with status %d", p.shell.name, p.command, result.Code)
	}
	return result.Stdout
}

// State returns what the program has written so far.
func (p *Process) State() Result {
	p.shell.t.Helper()
	return p.ask("State")
}

// Signal sends the program a signal.
func (p *Process) Signal(signal syscall.Signal) {
	p.shell.t.Helper()
	require.NoError(p.shell.t, p.shell.call("Signal", spawn.SignalArgs{PID: p.PID, Signal: signal}, new(bool)))
}

// Until waits for a condition that the program brings about, and so gives up if it ends.
func (p *Process) Until(what string, holds func() bool) {
	p.shell.t.Helper()
	p.shell.Until(what, func() bool {
		p.shell.t.Helper()
		exited := p.State().Exited
		if holds() {
			return true
		}
		if exited {
			p.shell.t.Fatalf("%s: %s ended while the test waited for %s", p.shell.name, p.command, what)
		}
		return false
	})
}

// UntilOutput waits for text on the program's standard output or error. Most C
// programs hold back their output unless started under `stdbuf -oL`.
func (p *Process) UntilOutput(text string) {
	p.shell.t.Helper()
	p.Until("the output "+text, func() bool {
		state := p.State()
		return strings.Contains(state.Stdout, text) || strings.Contains(state.Stderr, text)
	})
}

func (p *Process) ask(method string) Result {
	p.shell.t.Helper()
	var state Result
	if err := p.shell.call(method, p.PID, &state); err != nil {
		p.shell.t.Fatalf("%s: %s: %v", p.shell.name, p.command, err)
	}
	return state
}

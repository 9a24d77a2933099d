package main

import (
	"context"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/verdict"
)

// verdictFlags say what fails a run whose command has succeeded.
type verdictFlags struct {
	check bool
	verdict.Verdict
}

func (v *verdictFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&v.check, "check", false,
		"find the bugs that pass by luck and the causes of hangs, and exit 66 if there is one")
	flags.Func("fail-on", "exit 66 for the reasons in `LIST` too, which may include failures, unfired and leaks",
		v.FailOn.Set)
	flags.Func("allow", "neither explain nor fail on the reasons in `LIST`", v.Allow.Set)
}

// countUnfired holds against the run each rule at socket that has not fired. It returns their texts.
func (v *verdictFlags) countUnfired(socket string) (specs []string, err error) {
	if !v.CountsUnfired() {
		return nil, nil
	}
	list, err := daemon.Ask[faultList](context.Background(), socket, opFaultList, nil)
	for _, rule := range list.Rules {
		if rule.Fired == 0 {
			v.AddUnfired()
			specs = append(specs, rule.Spec)
		}
	}
	return specs, err
}

// apply returns how the run ends, given how its command did.
func (v *verdictFlags) apply(status syscall.WaitStatus) syscall.WaitStatus {
	const exitShift = 8 // in a wait status
	if status != 0 || v.Grounds() == "" {
		return status
	}
	warn("the command succeeded, but rxed exits %d for: %s", verdict.ExitStatus, v.Grounds())
	return verdict.ExitStatus << exitShift
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/prometheus/procfs"
	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/explain"
	"github.com/rxed/rxed/internal/kernel/sysfs"
)

// A socketFlag is the --socket flag of a command that serves a control socket or talks to one.
type socketFlag struct{ given string }

func (s *socketFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.given, "socket", "",
		"the control socket's `PATH` (default $"+daemon.SocketEnv+", or one private to the user)")
}

// addWithPID is for the commands that inspect or disturb devices, which may be those
// of a plain run in another terminal. It comes after cmd.RunE has been set.
func (s *socketFlag) addWithPID(cmd *cobra.Command) {
	s.addTo(cmd)
	pid := cmd.Flags().Int("pid", 0,
		`use the devices of the plain "rxed run" that is, or that started, process `+"`PID`")
	cmd.MarkFlagsMutuallyExclusive("socket", "pid")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if cmd.Flags().Changed("pid") {
			if s.given, err = socketOfProcess(*pid); err != nil {
				return err
			}
		}
		err = run(cmd, args)
		if errors.Is(err, daemon.ErrNoDaemon) {
			return withRuns(err)
		}
		return err
	}
}

func (s *socketFlag) path() string {
	enclosing, _ := os.ReadFile(sysfs.SocketFile) // it exists only inside a run
	return cmp.Or(s.given, os.Getenv(daemon.SocketEnv), string(enclosing), daemon.DefaultSocket())
}

// socketOfProcess returns that of the nearest plain run among a process and its
// ancestors. A run adopts its orphans, so no process of its leaves that chain.
func socketOfProcess(pid int) (string, error) {
	runs, err := daemon.Runs()
	if err != nil {
		return "", err
	}
	if _, err := parentOf(pid); err != nil {
		return "", withRuns(fmt.Errorf("there is no process %d", pid))
	}
	for p := pid; p > 0; p, _ = parentOf(p) {
		for _, run := range runs {
			if run.PID == p {
				return run.Socket, nil
			}
		}
	}
	return "", withRuns(fmt.Errorf("process %d is in no plain run of this user and network namespace; "+
		"for an attached one, leave out --pid", pid))
}

func parentOf(pid int) (int, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return stat.PPID, err
}

// withRuns adds the plain runs to an error. None is ever chosen unasked: a script that
// waits for its daemon must not take another job's devices for it.
func withRuns(err error) error {
	runs, _ := daemon.Runs() // they are only a hint
	if len(runs) == 0 {
		return err
	}
	return fmt.Errorf("%w\nThese runs have devices of their own; choose one with --pid:\n%s", err, runTable(runs))
}

func runTable(runs []daemon.Run) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PID\tCOMMAND")
	for _, run := range runs {
		fmt.Fprintf(table, "%d\t%s\n", run.PID, explain.Printable(commandLine(run.Command)))
	}
	_ = table.Flush() // a strings.Builder takes all
	return text.String()
}

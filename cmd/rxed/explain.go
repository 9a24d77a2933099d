package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/explain"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/report"
)

// explainFlags say how a run reports its failures.
type explainFlags struct {
	quiet   bool
	report  string
	verdict verdictFlags
}

func (e *explainFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&e.quiet, "quiet", false, "do not explain failures on stderr")
	cmd.Flags().StringVar(&e.report, "report", "", "write the failures, with ladder diagrams, to the HTML page `FILE`")
	e.verdict.addTo(cmd)
}

// A launchFunc runs a command on a kernel.
type launchFunc func(task.Kernel) (syscall.WaitStatus, error)

// An observedRun runs a command, and meanwhile hands its records to emit.
type observedRun func(options explain.Options, emit func(*explain.Record)) (syscall.WaitStatus, error)

// private runs a command on devices of its own, and explains their failures.
func (e *explainFlags) private(s *server, args []string, launch launchFunc) (syscall.WaitStatus, error) {
	return e.observe(args, func(options explain.Options, emit func(*explain.Record)) (syscall.WaitStatus, error) {
		defer follow(s.host.Fabric, options, emit)()
		return launch(s)
	})
}

// attached runs a command on a daemon's devices, and explains the failures of its
// own processes.
func (e *explainFlags) attached(
	share *explain.Share, socket string, args []string, launch launchFunc,
) (syscall.WaitStatus, error) {
	return e.observe(args, func(options explain.Options, emit func(*explain.Record)) (syscall.WaitStatus, error) {
		options.Echoes = true
		stream, err := explain.Follow(socket, options)
		if err != nil {
			return 0, err
		}
		var following sync.WaitGroup
		following.Go(func() {
			_ = stream.Each(func(r explain.Record) error { // the attachment reports a daemon that has gone
				if share.Concerns(&r) {
					emit(&r)
				}
				return nil
			})
		})
		defer following.Wait()
		defer stream.Finish()
		return launch(share)
	})
}

// observe prints the records of run, and writes its report.
func (e *explainFlags) observe(args []string, run observedRun) (syscall.WaitStatus, error) {
	var page *os.File
	if e.report != "" {
		var err error
		if page, err = os.Create(e.report); err != nil {
			return 0, fmt.Errorf("--report: %w", err)
		}
	}
	var collected report.Report
	say := func(text fmt.Stringer) { fmt.Fprintf(os.Stderr, "rxed: %v\n", text) }
	printer := explain.NewPrinter(func(r *explain.Record) { say(r) }, func(s *explain.Summary) { say(s) })
	start := time.Now()
	status, err := run(explain.Options{History: page != nil, Reasons: e.verdict.FailOn}, func(r *explain.Record) {
		if !e.verdict.Add(r) {
			return
		}
		if !e.quiet {
			printer.Add(r)
		}
		if page != nil {
			collected.Add(r)
		}
	})
	printer.Close()
	if page != nil {
		about := report.Run{
			Command: commandLine(args), Ending: ending(status, err), Version: version(), Start: start, End: time.Now(),
		}
		if failed := errors.Join(collected.Write(page, about), page.Close()); failed != nil {
			err = errors.Join(err, fmt.Errorf("--report: %w", failed))
		}
	}
	return status, err
}

func commandLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if arg == "" || strings.ContainsAny(arg, " \t\n\"'\\") {
			words[i] = strconv.Quote(arg)
		}
	}
	return strings.Join(words, " ")
}

func ending(status syscall.WaitStatus, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case status.Signaled():
		return "killed by " + unix.SignalName(status.Signal())
	}
	return "exit status " + strconv.Itoa(status.ExitStatus())
}

// follow hands f's records to emit. stop returns once it has had the last.
func follow(f *fabric.Fabric, options explain.Options, emit func(*explain.Record)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	records := explain.Subscribe(f, options).Records(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		for r := range records {
			emit(r)
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}

// logFailures explains f's failures in the daemon's log, until stop is called.
func logFailures(f *fabric.Fabric, log *slog.Logger) (stop func()) {
	printer := explain.NewPrinter(
		func(r *explain.Record) { log.Warn(r.Headline(), r.Attrs()...) },
		func(s *explain.Summary) { log.Warn(s.Last.Headline(), append(s.Last.Attrs(), "repeats", s.Count)...) })
	stopFollowing := follow(f, explain.Options{}, printer.Add)
	return func() {
		stopFollowing()
		printer.Close()
	}
}

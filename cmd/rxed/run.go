package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/explain"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/launch"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/service"
)

const maxNice = 19

type runFlags struct {
	devices deviceFlags
	socket  socketFlag
	explain explainFlags
	attach  bool
	files   string
	nice    int

	anyDescriptor bool
	onUnmap       func(mem.Unmap) // set under --check
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command that sees the devices",
		Long: `Run a command whose processes all see mlx5_0: a private one, or with --attach
the daemon's. Stdio, the terminal, signals and the exit status pass through.
rxed exits 125 if it fails itself, 126 if the command cannot be run, and 127
if it is not found. It exits 66 if the command succeeds, but --check or
--fail-on has found something.`,
		Example: "  rxed run -- ibv_devinfo\n  rxed run --pcap out.pcap -- ./my-test",
		RunE: func(_ *cobra.Command, args []string) error {
			if err := f.check(args); err != nil {
				return err
			}
			run := f.runPrivate
			if f.attach {
				run = f.runAttached
			}
			status, err := run(args)
			if err == nil {
				launch.Exit(f.explain.verdict.apply(status))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command's name is the command's
	flags.BoolVar(&f.attach, "attach", false, `use the devices of "rxed serve"`)
	flags.StringVar(&f.files, "files", string(launch.Auto),
		"the `WAY` in which the device's files appear: auto, namespace or trap")
	flags.IntVar(&f.nice, "nice", launch.DefaultNice,
		"lower the priority of processes that open a device by `N`, so that the card outranks them; 0 leaves it")
	flags.BoolVar(&f.anyDescriptor, "any-descriptor", false,
		"serve device descriptors that come from dup2 or over a socket, which slows every fstat and short write")
	f.socket.addTo(cmd)
	f.explain.addTo(cmd)
	f.devices.addTo(cmd)
	return cmd
}

func (f *runFlags) check(args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("no command to run; try `rxed run -- ibv_devinfo`")
	case !slices.Contains([]launch.Files{launch.Auto, launch.Namespace, launch.Trap}, launch.Files(f.files)):
		return fmt.Errorf("--files must be auto, namespace or trap, not %q", f.files)
	case f.nice < 0 || f.nice > maxNice:
		return fmt.Errorf("--nice must be from 0 to %d, not %d", maxNice, f.nice)
	case f.attach && f.devices.given() != "":
		return fmt.Errorf("with --attach the devices are the daemon's; give %s to `rxed serve`", f.devices.given())
	}
	return nil
}

func (f *runFlags) runPrivate(args []string) (syscall.WaitStatus, error) {
	// RXED_SOCKET is left alone: it may well name a daemon. The private socket is how
	// other terminals find the run, so it is there with --socket too.
	sockets := []string{daemon.PrivateSocket()}
	if f.socket.given != "" {
		sockets = slices.Insert(sockets, 0, f.socket.given)
	}
	s, err := startServer(&f.devices, slog.New(slog.DiscardHandler), sockets...)
	if err != nil {
		return 0, err
	}
	if f.explain.verdict.check {
		s.host.Lock()
		s.host.Checker.WatchAll()
		s.host.Unlock()
		f.onUnmap = s.Unmapping
	}
	status, err := f.explain.private(s, args, f.launcher(sockets[0], args))
	_, unknown := f.explain.verdict.countUnfired(sockets[0]) // stop names them
	return status, errors.Join(err, unknown, s.stop())
}

func (f *runFlags) runAttached(args []string) (syscall.WaitStatus, error) {
	socket := f.socket.path()
	remote, err := daemon.Attach(socket, func(err error) { warn("%v", err) })
	if err != nil {
		return 0, err
	}
	defer remote.Close()
	if remote.InOtherNetwork() && !f.explain.quiet {
		warn("warning: the daemon at %q is in another network namespace, whose addresses its devices have\n"+
			"fix: to make each namespace a host, give it a daemon and an %s of its own", socket, daemon.SocketEnv)
	}
	share := &explain.Share{Kernel: remote}
	if f.explain.verdict.check {
		check, err := service.StartCheck(socket)
		if err != nil {
			return 0, fmt.Errorf("--check: %w", err)
		}
		defer check.Close()
		share.OnProcess, f.onUnmap = check.Watch, check.Unmapping
	}
	status, err := f.explain.attached(share, socket, args, func(k task.Kernel) (syscall.WaitStatus, error) {
		defer remote.Close() // what the programs have left is freed, and counts, before the verdict
		return f.launch(k, socket, args)
	})
	unfired, unknown := f.explain.verdict.countUnfired(socket)
	for _, spec := range unfired {
		warn("the daemon's fault rule %s has never fired", spec)
	}
	return status, errors.Join(err, unknown)
}

func (f *runFlags) launcher(socket string, args []string) launchFunc {
	return func(k task.Kernel) (syscall.WaitStatus, error) { return f.launch(k, socket, args) }
}

func (f *runFlags) launch(k task.Kernel, socket string, args []string) (syscall.WaitStatus, error) {
	var err error
	if !strings.HasPrefix(socket, "@") {
		socket, err = filepath.Abs(socket) // the command may change its directory
	}
	if err = errors.Join(err, os.Setenv(daemon.SocketEnv, socket)); err != nil {
		return 0, err
	}
	return launch.Run(k, launch.Command{
		Args: args, Env: os.Environ(), Files: launch.Files(f.files), Socket: socket, Nice: f.nice, Warn: warn,
		AnyDescriptor: f.anyDescriptor, OnUnmap: f.onUnmap,
	})
}

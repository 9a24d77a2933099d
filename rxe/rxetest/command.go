package rxetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/explain"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/launch"
	"github.com/rxed/rxed/internal/service"
)

// Command is exec.Command for a program that uses libibverbs or librdmacm: it and
// its descendants see the fabric's devices, as under "rxed run --attach". The rxed
// command need not be installed. What still runs when the test ends is killed.
//
// A program lives in real time, so a virtual clock ends the test.
func (f *Fabric) Command(name string, args ...string) *exec.Cmd {
	f.t.Helper()
	socket, err := f.serve()
	f.check(err)
	cmd := exec.Command(name) // for its Err, if there is no such program
	cmd.Path = "/proc/self/exe"
	cmd.Args = slices.Concat([]string{launcherName, socket, strconv.FormatBool(f.checked), name}, args)
	return cmd
}

// AwaitListener waits until something listens at an rdma_cm port, so that a
// client may follow a server that Command has started.
func (f *Fabric) AwaitListener(ctx context.Context, port uint16) error {
	for !f.listensAt(port) {
		if err := f.Sleep(ctx, time.Millisecond); err != nil {
			return fmt.Errorf("rxetest: waiting for a listener at port %d: %w", port, err)
		}
	}
	return nil
}

func (f *Fabric) listensAt(port uint16) bool {
	f.host.Lock()
	defer f.host.Unlock()
	for _, d := range f.host.Devices() {
		if slices.ContainsFunc(f.host.CM.Listeners(d), func(l cma.ListenerStatus) bool { return l.Port == port }) {
			return true
		}
	}
	return false
}

// programs is the control socket to which the launchers of a fabric attach.
type programs struct {
	socket  string
	cancel  context.CancelFunc
	serving sync.WaitGroup
}

func (f *Fabric) serve() (socket string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.programs != nil {
		return f.programs.socket, nil
	}
	if f.host.Virtual() {
		return "", errors.New("a program cannot run on a virtual clock; TimeScale shortens timeouts too")
	}
	p := &programs{socket: daemon.PrivateSocket()}
	listener, err := daemon.Listen(p.socket)
	if err != nil {
		return "", err
	}
	server := service.New(f.host, slog.New(slog.DiscardHandler)).Server
	explain.Serve(server, f.host.Fabric)
	ctx, cancel := context.WithCancel(context.Background())
	p.serving.Go(func() { server.Serve(ctx, listener) })
	p.cancel, f.programs = cancel, p
	return p.socket, nil
}

// stop returns when all that the programs held is free.
func (p *programs) stop() {
	if p != nil {
		p.cancel()
		p.serving.Wait()
	}
}

// launcherName is the argv[0] under which the test binary runs again, as the
// launcher of one program: that takes over a process's children and signals.
const launcherName = "rxetest-launcher"

func init() {
	if len(os.Args) > 3 && os.Args[0] == launcherName {
		complain("%v", runLauncher(os.Args[1], os.Args[2] == strconv.FormatBool(true), os.Args[3:]))
		os.Exit(launch.ExitFailed)
	}
}

// runLauncher returns only if it fails.
func runLauncher(socket string, checked bool, args []string) error {
	// With a group of its own, all that it starts can end with the fabric.
	if unix.Getpgrp() != os.Getpid() {
		if err := unix.Setpgid(0, 0); err != nil {
			return os.NewSyscallError("setpgid", err)
		}
	}
	remote, err := daemon.Attach(socket, func(error) { _ = unix.Kill(-os.Getpid(), unix.SIGKILL) }) // it includes us
	if err != nil {
		return err
	}
	if err := os.Setenv(daemon.SocketEnv, socket); err != nil {
		return err
	}
	command := launch.Command{
		Args: args, Env: os.Environ(), Files: launch.Auto, Socket: socket, Nice: launch.DefaultNice, Warn: complain,
	}
	if checked {
		check, err := service.StartCheck(socket) // it ends with this process
		if err != nil {
			return err
		}
		command.OnUnmap = check.Unmapping
	}
	status, err := launch.Run(remote, command)
	remote.Close()
	if err == nil {
		launch.Exit(status)
	}
	return err
}

func complain(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "rxetest: %s\n", fmt.Sprintf(format, args...))
}

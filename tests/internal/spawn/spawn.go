// Package spawn starts programs on request. It is a net/rpc service, so that a
// test can start them in places where it cannot go itself: inside an
// `rxed run`, or in a virtual machine.
package spawn

import (
	"bytes"
	"errors"
	"io"
	"net/rpc"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// State is what a program has written so far, and how it ended if it has.
type State struct {
	Stdout, Stderr string
	Exited         bool
	// Code is the exit status as a shell gives it: 128+N after signal N.
	Code int
}

// SignalArgs names a signal and the process that gets it.
type SignalArgs struct {
	PID    int
	Signal syscall.Signal
}

// Service holds the programs that one connection has started.
type Service struct {
	launch func(argv []string, stdout, stderr io.Writer) (*exec.Cmd, error)

	mu       sync.Mutex
	children map[int]*child
}

type child struct {
	cmd            *exec.Cmd
	stdout, stderr Buffer
	done           chan struct{}
}

// Serve answers requests on conn until it closes. It calls start in place of
// exec.Cmd.Start, with a command made by command.
func Serve(conn io.ReadWriteCloser, command func(argv ...string) *exec.Cmd, start func(*exec.Cmd) error) error {
	s := &Service{children: map[int]*child{}}
	s.launch = func(argv []string, stdout, stderr io.Writer) (*exec.Cmd, error) {
		cmd := command(argv...)
		cmd.Stdout, cmd.Stderr = stdout, stderr
		cmd.SysProcAttr.Setpgid = true
		cmd.WaitDelay = 5 * time.Second // for orphans that keep the output open
		return cmd, start(cmd)
	}
	server := rpc.NewServer()
	if err := server.Register(s); err != nil {
		return err
	}
	server.ServeConn(conn)
	return nil
}

// Start starts a program in a process group of its own.
func (s *Service) Start(argv []string, pid *int) (err error) {
	c := &child{done: make(chan struct{})}
	if c.cmd, err = s.launch(argv, &c.stdout, &c.stderr); err != nil {
		return err
	}
	*pid = c.cmd.Process.Pid
	s.mu.Lock()
	defer s.mu.Unlock()
	s.children[*pid] = c
	go func() {
		_ = c.cmd.Wait() // State reads the outcome from ProcessState
		close(c.done)
	}()
	return nil
}

// State reports on a program without waiting for it.
func (s *Service) State(pid int, state *State) error {
	c, err := s.child(pid)
	if err != nil {
		return err
	}
	if state.Exited = c.exited(); state.Exited {
		status := c.cmd.ProcessState.Sys().(syscall.WaitStatus)
		state.Code = status.ExitStatus()
		if status.Signaled() {
			state.Code = 128 + int(status.Signal())
		}
	}
	state.Stdout, state.Stderr = c.stdout.String(), c.stderr.String()
	return nil
}

// Wait reports on a program once it has ended.
func (s *Service) Wait(pid int, state *State) error {
	c, err := s.child(pid)
	if err != nil {
		return err
	}
	<-c.done
	return s.State(pid, state)
}

// Signal sends a signal to one process.
func (s *Service) Signal(args SignalArgs, _ *bool) error {
	c, err := s.child(args.PID)
	if err != nil {
		return err
	}
	return c.cmd.Process.Signal(args.Signal)
}

// Stop kills the process group of a program that still runs, and reports on it.
func (s *Service) Stop(pid int, state *State) error {
	c, err := s.child(pid)
	if err != nil {
		return err
	}
	if !c.exited() {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // it may have ended since
	}
	return s.Wait(pid, state)
}

func (s *Service) child(pid int) (*child, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.children[pid]; c != nil {
		return c, nil
	}
	return nil, errors.New("no such child")
}

func (c *child) exited() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Buffer collects a program's output, and can be read while the program writes.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

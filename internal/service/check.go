package service

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/nic/mem"
)

// A daemon checks only the runs that ask for it, so that the others lose no speed.
const (
	opCheck       = "check"        // lasts for as long as the run does
	opCheckUpdate = "check_update" // tells of one of its processes
)

type checkArgs struct {
	Run   uint64     `json:"run"`
	Watch int        `json:"watch,omitempty"` // a process that is about to open a device
	Unmap *mem.Unmap `json:"unmap,omitempty"`
}

// Unmapping tells the checker of a call that is about to take pages from a process.
func (s *Service) Unmapping(u mem.Unmap) {
	s.host.Lock()
	defer s.host.Unlock()
	s.host.Checker.Unmapping(u)
}

func (s *Service) serveChecks() {
	runs := map[uint64]map[int]bool{} // the processes of each, under the fabric's lock
	s.Server.Handle(opCheck, func(ctx context.Context, r *daemon.Request) error {
		var args checkArgs
		if err := r.Args(&args); err != nil {
			return err
		}
		s.host.Lock()
		pids := map[int]bool{}
		runs[args.Run] = pids
		s.host.Unlock()
		err := r.Send(nil)
		if err == nil {
			<-ctx.Done()
		}
		s.host.Lock()
		defer s.host.Unlock()
		for pid := range pids {
			s.host.Checker.Unwatch(pid)
		}
		delete(runs, args.Run)
		return err
	})
	s.Server.Handle(opCheckUpdate, func(_ context.Context, r *daemon.Request) error {
		var args checkArgs
		if err := r.Args(&args); err != nil {
			return err
		}
		s.host.Lock()
		pids := runs[args.Run]
		switch {
		case pids == nil:
		case args.Unmap != nil:
			s.host.Checker.Unmapping(*args.Unmap)
		default:
			pids[args.Watch] = true
			s.host.Checker.Watch(args.Watch)
		}
		s.host.Unlock()
		if pids == nil {
			return errors.New("that run is not being checked")
		}
		return r.Send(true)
	})
}

// A RemoteCheck has a daemon check the processes of one attached run.
type RemoteCheck struct {
	socket string
	run    uint64
	stream *daemon.Stream[bool]
}

// StartCheck asks the daemon at socket to check a run, until Close.
func StartCheck(socket string) (*RemoteCheck, error) {
	c := &RemoteCheck{socket: socket, run: rand.Uint64()}
	var err error
	c.stream, err = daemon.OpenStream[bool](socket, opCheck, checkArgs{Run: c.run})
	return c, err
}

// Watch adds a process that is about to open a device.
func (c *RemoteCheck) Watch(pid int) error { return c.update(checkArgs{Watch: pid}) }

// Unmapping is Service.Unmapping in the daemon.
func (c *RemoteCheck) Unmapping(u mem.Unmap) {
	_ = c.update(checkArgs{Unmap: &u}) // the attachment reports a daemon that has gone
}

func (c *RemoteCheck) update(args checkArgs) error {
	args.Run = c.run
	_, err := daemon.Ask[bool](context.Background(), c.socket, opCheckUpdate, args)
	return err
}

// Close ends the checks.
func (c *RemoteCheck) Close() {
	c.stream.Finish()
	_ = c.stream.Each(func(bool) error { return nil }) // as in Unmapping
}

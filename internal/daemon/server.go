package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

const (
	// timeout bounds the wait for a request, for its first response and for the
	// peer to finish after a hang-up.
	timeout = 10 * time.Second
	// acceptPause is the rest after a failed accept, which lets descriptors free up.
	acceptPause = 100 * time.Millisecond
)

// The requests that every server answers.
const (
	opAttach  = "attach"
	opDevices = "devices"
)

// A Handler serves one request. Its context ends when the client hangs up or
// the server shuts down, and its error is shown to the client's user.
type Handler func(ctx context.Context, r *Request) error

// A Request is what a client asked.
type Request struct {
	args json.RawMessage
	conn *conn
}

// Args decodes the request's arguments into v.
func (r *Request) Args(v any) error {
	if len(r.args) == 0 {
		return nil
	}
	if err := json.Unmarshal(r.args, v); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}

// Send sends a result, of which a stream has many. It blocks while the client
// does not read, so it must not be called under the fabric's lock.
func (r *Request) Send(result any) error { return r.conn.send(response[any]{Result: &result}) }

// A Server serves a kernel's devices to the user that it runs as.
type Server struct {
	kernel   task.Kernel
	log      *slog.Logger
	publish  func(diag.Event)
	handlers map[string]Handler

	clients clients
	refused atomic.Uint64
}

// NewServer returns a server to which launchers can attach. It calls publish for
// each system call that it refuses before a driver has seen it.
func NewServer(k task.Kernel, log *slog.Logger, publish func(diag.Event)) *Server {
	s := &Server{kernel: k, log: log, publish: publish, handlers: map[string]Handler{}}
	s.clients.byPID = map[int32]*client{}
	s.Handle(opDevices, s.followDevices)
	s.Handle(opNetlink, s.serveNetlink)
	return s
}

// Handle adds a kind of request. It must precede Serve.
func (s *Server) Handle(op string, h Handler) { s.handlers[op] = h }

// Refused counts the connections that ended in a malformed or forbidden message.
func (s *Server) Refused() uint64 { return s.refused.Load() }

// Serve serves l until ctx ends. It then closes l, fails the devices of attached
// programs, and returns when all that they held is free.
func (s *Server) Serve(ctx context.Context, l *net.UnixListener) {
	var serving sync.WaitGroup
	defer serving.Wait()
	defer l.Close()
	defer context.AfterFunc(ctx, func() { _ = l.SetDeadline(time.Now()) })() // fails only once closed
	for c := s.accept(ctx, l); c != nil; c = s.accept(ctx, l) {
		// A refused connection is closed before the next is accepted, so that a burst
		// of them cannot use up the descriptors either.
		owner, err := s.clients.add(c)
		if err != nil {
			s.finish(c, refusal{err})
			continue
		}
		serving.Go(func() {
			defer s.clients.remove(c, owner)
			s.serveConn(ctx, c, owner)
		})
	}
}

// accept returns the next connection, or nil once the server is to stop. While there
// is no descriptor for it, a client waits in the socket's backlog.
func (s *Server) accept(ctx context.Context, l *net.UnixListener) *conn {
	for tries := 0; ; tries++ {
		var c *conn
		socket, err := l.AcceptUnix()
		if err == nil {
			c, err = newConn(socket, maxRequest)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
			return c
		}
		if tries == 0 {
			s.log.Error("cannot accept a client", "error", err)
		}
		time.Sleep(acceptPause)
	}
}

// A refusal is an error that is the client's fault.
type refusal struct{ error }

func (s *Server) serveConn(ctx context.Context, c *conn, owner *client) {
	_ = c.socket.SetReadDeadline(time.Now().Add(timeout)) // these fail only once it is closed
	defer context.AfterFunc(ctx, func() {
		// Reading ends at once, but a client that reads may still get the last response.
		_ = errors.Join(c.socket.CloseRead(), c.socket.SetWriteDeadline(time.Now().Add(time.Second)))
	})()
	s.finish(c, s.dispatch(ctx, c, owner))
}

// finish sends the response that ends a request, and closes the connection.
func (s *Server) finish(c *conn, err error) {
	defer c.close()
	if _, refused := errors.AsType[refusal](err); refused || errors.Is(err, errMalformed) {
		s.refused.Add(1)
		s.log.Warn("refused a client", "error", err)
	}
	last := response[any]{Done: true}
	if err != nil {
		last = response[any]{Error: err.Error()}
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(time.Second))
	_ = c.send(last) // the client may be gone
}

func (s *Server) dispatch(ctx context.Context, c *conn, owner *client) error {
	var r request
	if err := c.receive(&r); err != nil {
		return err
	}
	if err := c.socket.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	handle, known := s.handlers[r.Op]
	switch {
	case r.Version != Version:
		return refusal{fmt.Errorf("the daemon speaks version %d of the control protocol, not %d; "+
			"use one rxed for both ends", Version, r.Version)}
	case r.Op == opAttach:
		return s.attach(c, &owner.descriptors)
	case !known:
		return refusal{fmt.Errorf("the daemon knows no request %.64q", r.Op)}
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, c.socket) // until either end closes
		cancel()
	}()
	return handle(ctx, &Request{args: r.Args, conn: c})
}

func (s *Server) followDevices(ctx context.Context, r *Request) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.kernel.Watch(ctx, func(devices []sysfs.Device) {
		if r.Send(devices) != nil {
			cancel()
		}
	})
	return nil
}

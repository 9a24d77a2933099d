package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

const (
	maxConnections = 1024
	// timeout bounds the wait for a request, for its first response and for a
	// peer's last words.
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
	handlers map[string]Handler

	connections atomic.Int32
	refused     atomic.Uint64
}

// NewServer returns a server to which launchers can attach.
func NewServer(k task.Kernel, log *slog.Logger) *Server {
	s := &Server{kernel: k, log: log, handlers: map[string]Handler{}}
	s.Handle(opDevices, s.followDevices)
	return s
}

// Handle adds a kind of request. It must precede Serve.
func (s *Server) Handle(op string, h Handler) { s.handlers[op] = h }

// Refused counts the connections that ended in a malformed or forbidden message.
func (s *Server) Refused() uint64 { return s.refused.Load() }

// Serve serves l until ctx ends. It then closes l, fails the devices of attached
// programs, and returns when all that they held is free.
func (s *Server) Serve(ctx context.Context, l *net.UnixListener) {
	var clients sync.WaitGroup
	defer clients.Wait()
	defer l.Close()
	defer context.AfterFunc(ctx, func() { _ = l.SetDeadline(time.Now()) })() // fails only once closed
	for {
		socket, err := l.AcceptUnix()
		switch {
		case err == nil:
			clients.Go(func() { s.serveConn(ctx, socket) })
		case ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		default:
			s.log.Error("cannot accept a client", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// A refusal is an error that is the client's fault.
type refusal struct{ error }

func (s *Server) serveConn(ctx context.Context, socket *net.UnixConn) {
	c := newConn(socket, maxRequest)
	defer c.close()
	s.connections.Add(1)
	defer s.connections.Add(-1)

	_ = socket.SetReadDeadline(time.Now().Add(timeout)) // these fail only once it is closed
	defer context.AfterFunc(ctx, func() {
		// Reading ends at once, but a client that reads may hear the last word.
		_ = errors.Join(socket.CloseRead(), socket.SetWriteDeadline(time.Now().Add(time.Second)))
	})()

	err := s.dispatch(ctx, c)
	if _, refused := errors.AsType[refusal](err); refused || errors.Is(err, errMalformed) {
		s.refused.Add(1)
		s.log.Warn("refused a client", "error", err)
	}
	last := response[any]{Done: true}
	if err != nil {
		last = response[any]{Error: err.Error()}
	}
	_ = socket.SetWriteDeadline(time.Now().Add(time.Second))
	_ = c.send(last) // the client may be gone
}

func (s *Server) dispatch(ctx context.Context, c *conn) error {
	peer, err := c.peer()
	switch {
	case err != nil:
		return err
	case int(peer.Uid) != os.Geteuid():
		return refusal{fmt.Errorf("this socket serves uid %d alone, not uid %d", os.Geteuid(), peer.Uid)}
	case s.connections.Load() > maxConnections:
		return refusal{fmt.Errorf("the daemon has reached its limit of %d connections", maxConnections)}
	}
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
		return refusal{fmt.Errorf("the daemon speaks version %d of the control protocol, not %d; use one rxed for both ends", Version, r.Version)}
	case r.Op == opAttach:
		return s.attach(c, s.log.With("launcher", peer.Pid))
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

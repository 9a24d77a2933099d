package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Ask makes a request that has one result.
func Ask[T any](ctx context.Context, socket, op string, args any) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errSilent)
	defer cancel()
	var result T
	err := Follow(ctx, socket, op, args, func(v T) error {
		result = v
		return nil
	})
	return result, err
}

// Follow makes a request and hands each result to receive, until the server
// ends the request, receive fails or ctx ends.
func Follow[T any](ctx context.Context, socket, op string, args any, receive func(T) error) error {
	c, err := dial(socket, op, args)
	if err != nil {
		return err
	}
	defer c.close()
	defer context.AfterFunc(ctx, func() { c.socket.Close() })()
	for {
		result, err := nextResult[T](c)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case result == nil:
			return err
		}
		if err := receive(*result); err != nil {
			return err
		}
	}
}

var (
	// ErrNoDaemon means that nobody listens on the socket.
	ErrNoDaemon = errors.New("no daemon is serving")

	errSilent = fmt.Errorf("the daemon did not answer within %v; is it stopped?", timeout)
	errGone   = errors.New("the daemon has gone")
)

// nextResult returns nil at the end of the request.
func nextResult[T any](c *conn) (*T, error) {
	r, err := nextResponse[T](c)
	switch {
	case err != nil:
		return nil, err
	case r.Result == nil && !r.Done:
		return new(T), nil // it was null
	}
	return r.Result, nil
}

func nextResponse[T any](c *conn) (r response[T], err error) {
	err = c.receive(&r)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET):
		err = errGone
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errSilent
	case err == nil && r.Error != "":
		err = errors.New(r.Error)
	}
	return r, err
}

// dial connects to a server and sends a request.
func dial(path, op string, args any) (c *conn, err error) {
	r := request{Version: Version, Op: op}
	if args != nil {
		if r.Args, err = json.Marshal(args); err != nil {
			return nil, err
		}
	}
	if c, err = connect(path); err != nil {
		return nil, err
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(timeout)) // fails only once it is closed
	// A server that refuses may have hung up already, and its response says why.
	_ = c.send(r)
	return c, nil
}

// connect refuses a server of another user, since a launcher hands it the memory of
// its programs.
func connect(path string) (*conn, error) {
	addr, err := address(path)
	if err != nil {
		return nil, err
	}
	socket, err := net.DialUnix("unix", nil, addr)
	switch {
	case errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED):
		return nil, fmt.Errorf("%w %q; start one with `rxed serve`, or name its socket with --socket",
			ErrNoDaemon, path)
	case errors.Is(err, unix.EACCES):
		return nil, fmt.Errorf("%q belongs to another user; a daemon serves only its own", path)
	case err != nil:
		return nil, err
	}
	c, err := newConn(socket, maxResponse)
	if err != nil {
		return nil, err
	}
	if int(c.peer.Uid) != os.Geteuid() {
		c.close()
		return nil, fmt.Errorf("%q belongs to uid %d; a daemon serves only its own user", path, c.peer.Uid)
	}
	return c, nil
}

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
	errSilent = fmt.Errorf("the daemon did not answer within %v; is it stopped?", timeout)
	errGone   = errors.New("the daemon has gone")
)

// nextResult returns nil at the end of the request.
func nextResult[T any](c *conn) (*T, error) {
	var r response[T]
	switch err := c.receive(&r); {
	case errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET):
		return nil, errGone
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errSilent
	case err != nil:
		return nil, err
	case r.Error != "":
		return nil, errors.New(r.Error)
	case r.Result == nil && !r.Done:
		return new(T), nil // it was null
	}
	return r.Result, nil
}

func dial(path, op string, args any) (*conn, error) {
	r := request{Version: Version, Op: op}
	addr, err := address(path)
	if err == nil && args != nil {
		r.Args, err = json.Marshal(args)
	}
	if err != nil {
		return nil, err
	}
	socket, err := net.DialUnix("unix", nil, addr)
	switch {
	case errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED):
		return nil, fmt.Errorf("no daemon is serving %q; start one with `rxed serve`, or name its socket with --socket", path)
	case errors.Is(err, unix.EACCES):
		return nil, fmt.Errorf("%q belongs to another user; a daemon serves only its own", path)
	case err != nil:
		return nil, err
	}
	c := newConn(socket, maxResponse)
	// We are about to offer it our programs' memory.
	peer, err := c.peer()
	if err == nil && int(peer.Uid) != os.Geteuid() {
		err = fmt.Errorf("%q belongs to uid %d; a daemon serves only its own user", path, peer.Uid)
	}
	if err == nil {
		err = socket.SetWriteDeadline(time.Now().Add(timeout))
	}
	if err != nil {
		c.close()
		return nil, err
	}
	_ = c.send(r) // a server that refuses may have hung up, and its response says why
	return c, nil
}

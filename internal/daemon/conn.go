// Package daemon is the control socket: the server in `rxed serve` and in every
// plain `rxed run`, and its clients.
//
// A connection carries one request and then its responses, each a line of JSON.
// After an attach request, it carries a launcher's trapped calls both ways.
package daemon

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Version is that of the protocol. Both ends must have the same.
const Version = 1

const (
	maxRequest  = 64 << 10
	maxResponse = 1 << 30 // a status can list millions of objects
	// maxFiles bounds the descriptors that have arrived ahead of their messages.
	maxFiles = 64
)

var errMalformed = errors.New("malformed message")

type request struct {
	Version int             `json:"version"`
	Op      string          `json:"op"`
	Args    json.RawMessage `json:"args,omitempty"`
}

// A response has a result, or ends the request with an error or with success.
type response[T any] struct {
	Result *T     `json:"result,omitempty"`
	Error  string `json:"error,omitempty"`
	Done   bool   `json:"done,omitempty"`
}

// A conn carries messages, and the descriptors that go with them. Any goroutine
// may send; one receives.
type conn struct {
	socket  *net.UnixConn
	lines   *bufio.Scanner
	control []byte
	files   []*os.File
	sending sync.Mutex
}

func newConn(socket *net.UnixConn, maxLine int) *conn {
	c := &conn{socket: socket, control: make([]byte, unix.CmsgSpace(4*maxFiles))}
	c.lines = bufio.NewScanner(c)
	c.lines.Buffer(nil, maxLine)
	return c
}

// close is for the goroutine that receives. Others close the socket.
func (c *conn) close() {
	c.socket.Close()
	closeAll(c.files)
	c.files = nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// peer returns who is at the other end.
func (c *conn) peer() (cred *unix.Ucred, err error) {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return cred, errors.Join(controlErr, err)
}

// send sends v, with copies of files.
func (c *conn) send(v any, files ...*os.File) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	rights, err := rightsOf(files)
	if err != nil {
		return err
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	n, _, err := c.socket.WriteMsgUnix(line, rights, nil)
	if err == nil && n < len(line) {
		_, err = c.socket.Write(line[n:])
	}
	return err
}

func rightsOf(files []*os.File) ([]byte, error) {
	if len(files) == 0 {
		return nil, nil
	}
	var fds []int
	for _, f := range files {
		// Not f.Fd, which would change the blocking mode.
		raw, err := f.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) })
		}
		if err != nil {
			return nil, err
		}
	}
	return unix.UnixRights(fds...), nil
}

// receive decodes the next message into v.
func (c *conn) receive(v any) error {
	if !c.lines.Scan() {
		switch err := c.lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			return fmt.Errorf("%w: too long", errMalformed)
		case err != nil:
			return err
		}
		return io.EOF
	}
	if err := json.Unmarshal(c.lines.Bytes(), v); err != nil {
		if c.lines.Err() != nil {
			return c.lines.Err() // the line was cut short
		}
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}

// take returns the n descriptors that came with the last message.
func (c *conn) take(n int) ([]*os.File, error) {
	if n > len(c.files) {
		return nil, fmt.Errorf("%w: %d descriptors are missing, perhaps for the limit on open files", errMalformed, n-len(c.files))
	}
	files := c.files[:n:n]
	c.files = c.files[n:]
	return files, nil
}

// Read feeds the scanner, and sets descriptors aside.
func (c *conn) Read(b []byte) (int, error) {
	n, controlLen, _, _, err := c.socket.ReadMsgUnix(b, c.control)
	if errors.Is(err, io.EOF) {
		return 0, io.EOF
	} else if err != nil {
		return 0, err
	}
	messages, _ := unix.ParseSocketControlMessage(c.control[:controlLen])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			c.files = append(c.files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	if len(c.files) > maxFiles {
		return 0, fmt.Errorf("%w: more than %d descriptors", errMalformed, maxFiles)
	}
	return n, nil
}

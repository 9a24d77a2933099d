package daemon

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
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

var (
	errMalformed = errors.New("malformed message")
	// errFilesDropped means that Linux delivered a message without its descriptors.
	errFilesDropped = errors.New("the limit on open files has been reached")
)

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
	// NetNS names the daemon's network namespace, in the response to an attach request.
	NetNS string `json:"netns,omitempty"`
}

// A conn carries messages, and the descriptors that go with them. Any goroutine
// may send; one receives.
type conn struct {
	socket  *net.UnixConn
	peer    *unix.Ucred // who is at the other end
	lines   *bufio.Scanner
	control []byte
	// files have arrived and wait for take. A nil stands for all those of one
	// message, which Linux has dropped.
	files   []*os.File
	sending sync.Mutex
}

// newConn takes over socket.
func newConn(socket *net.UnixConn, maxLine int) (*conn, error) {
	peer, err := peerOf(socket)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	c := &conn{socket: socket, peer: peer, control: make([]byte, unix.CmsgSpace(4*maxFiles))}
	c.lines = bufio.NewScanner(c)
	c.lines.Buffer(nil, maxLine)
	return c, nil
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

func peerOf(socket *net.UnixConn) (cred *unix.Ucred, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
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
	if n > 0 && len(c.files) > 0 && c.files[0] == nil {
		c.files = c.files[1:]
		return nil, errFilesDropped
	}
	if n > len(c.files) || slices.Contains(c.files[:n], nil) {
		return nil, fmt.Errorf("%w: its descriptors are missing", errMalformed)
	}
	files := c.files[:n:n]
	c.files = c.files[n:]
	return files, nil
}

// Read feeds the scanner, and sets descriptors aside. Linux ends a read after a
// message that has some, so those of one read all belong to one message.
func (c *conn) Read(b []byte) (int, error) {
	n, controlLen, flags, _, err := c.socket.ReadMsgUnix(b, c.control)
	if errors.Is(err, io.EOF) {
		return 0, io.EOF
	}
	if err != nil {
		return 0, err
	}
	files := filesIn(c.control[:controlLen])
	if flags&unix.MSG_CTRUNC != 0 {
		closeAll(files)
		files = []*os.File{nil}
	}
	c.files = append(c.files, files...)
	if len(c.files) > maxFiles {
		return 0, fmt.Errorf("%w: more than %d descriptors", errMalformed, maxFiles)
	}
	return n, nil
}

func filesIn(control []byte) (files []*os.File) {
	messages, _ := unix.ParseSocketControlMessage(control) // Linux wrote them
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	return files
}

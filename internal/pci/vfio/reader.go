package vfio

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"golang.org/x/sys/unix"
)

// What one message may hold.
const (
	maxFDs     = 16
	maxData    = 4096
	maxMessage = 2 * maxData
)

// A message lasts until the next is read.
type message struct {
	Header
	body []byte
	fds  []int
}

// A reader takes in as many messages at once as have arrived, since doorbells come in bursts.
type reader struct {
	conn    *net.UnixConn
	buf     [4 * maxMessage]byte
	control []byte
	unread  []byte // of buf
	// Linux ends a read with the bytes that carry descriptors. So fds belong to the
	// message in which fdsWithin bytes of unread end.
	fds       []int
	fdsWithin int
}

// next returns a message, whose descriptors the caller closes.
func (r *reader) next() (m message, err error) {
	if err = r.fill(HeaderSize); err != nil {
		return m, err
	}
	if _, err = binary.Decode(r.unread, binary.NativeEndian, &m.Header); err != nil {
		return m, err
	}
	if m.Size < HeaderSize || m.Size > maxMessage || m.Flags&typeMask != 0 {
		return m, fmt.Errorf("it does not speak vfio-user: its message %d has %d bytes and flags %#x",
			m.Command, m.Size, m.Flags)
	}
	size := int(m.Size)
	if err = r.fill(size); err != nil {
		return m, err
	}
	m.body, r.unread = r.unread[HeaderSize:size:size], r.unread[size:]
	r.fdsWithin -= size
	if r.fdsWithin <= 0 {
		m.fds, r.fds = r.fds, nil
	}
	return m, nil
}

// fill waits until n bytes are unread.
func (r *reader) fill(n int) error {
	for len(r.unread) < n {
		kept, room := copy(r.buf[:], r.unread), len(r.buf)
		if r.fds != nil {
			room = n // or the next message's descriptors could join these
		}
		got, controlLen, _, _, err := r.conn.ReadMsgUnix(r.buf[kept:room], r.control)
		if err != nil {
			return err
		}
		r.unread = r.buf[:kept+got]
		if controlLen > 0 {
			r.takeRights(r.control[:controlLen])
		}
		switch {
		case got == 0:
			return io.EOF
		case len(r.fds) > maxFDs:
			return fmt.Errorf("it sent more than %d descriptors with one message", maxFDs)
		}
	}
	return nil
}

func (r *reader) takeRights(control []byte) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote them
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		r.fds, r.fdsWithin = append(r.fds, fds...), len(r.unread)
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd) // nothing was written that could be lost
		}
	}
}

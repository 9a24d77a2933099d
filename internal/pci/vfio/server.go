package vfio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
)

// A Device is a PCI function. One goroutine calls its methods, with arguments that are
// within its regions and its vectors.
type Device interface {
	// Size returns that of a region, or 0 if the function lacks it.
	Size(Region) uint64
	Read(r Region, offset uint64, into []byte)
	Write(r Region, offset uint64, data []byte)

	// Map adds to the guest's memory. The FD is -1 if the monitor does not share it.
	Map(mem.GuestFile) error
	Unmap(addr, size uint64)

	// Vectors returns how many MSI-X vectors there are.
	Vectors() int
	// SetVector gives away the eventfd that raises a vector, or -1 for none.
	SetVector(vector, eventFD int)

	Reset()
}

// Serve answers a monitor until it leaves. A request that is wrong gets an errno, and
// only one that hides where the next begins ends the connection with an error.
func Serve(conn *net.UnixConn, d Device) error {
	r := &reader{conn: conn, control: make([]byte, unix.CmsgSpace(4*maxFDs))}
	defer func() { closeAll(r.fds) }()
	s := server{Device: d}
	for {
		m, err := r.next()
		if err == nil {
			err = s.answer(conn, &m)
		}
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EPIPE):
			return nil
		case err != nil:
			return err
		}
	}
}

type server struct {
	Device
	reply []byte
}

func (s *server) answer(conn *net.UnixConn, m *message) error {
	s.reply = append(s.reply[:0], make([]byte, HeaderSize)...)
	refusal := s.handle(m)
	closeAll(m.fds)
	if m.Flags&FlagNoReply != 0 {
		return nil
	}
	header := Header{ID: m.ID, Command: m.Command, Flags: FlagReply}
	if refusal != nil {
		header.Flags, header.Errno, s.reply = FlagReply|FlagError, uint32(diag.Errno(refusal)), s.reply[:HeaderSize]
	}
	header.Size = uint32(len(s.reply))
	_, _ = binary.Encode(s.reply, binary.NativeEndian, header) // there is room for it
	_, err := conn.Write(s.reply)
	return err
}

func (s *server) handle(m *message) error {
	switch m.Command {
	case RegionRead, RegionWrite:
		return with(m, s.access)
	case Version:
		return with(m, s.version)
	case DMAMap:
		return with(m, s.mapMemory)
	case DMAUnmap:
		return with(m, s.unmapMemory)
	case GetInfo:
		return s.put(infoBody{uint32(binary.Size(infoBody{})), infoResettable | infoPCI, regions, irqKinds})
	case GetRegionInfo:
		return with(m, s.regionInfo)
	case GetIRQInfo:
		return with(m, s.irqInfo)
	case SetIRQs:
		return with(m, s.setIRQs)
	case Reset:
		s.Reset()
		return nil
	}
	return unix.ENOTSUP
}

// with decodes the start of m's body for handle, and leaves the rest in m.
func with[Body any](m *message, handle func(*message, Body) error) error {
	var body Body
	n, err := binary.Decode(m.body, binary.NativeEndian, &body)
	if err != nil {
		return unix.EINVAL
	}
	m.body = m.body[n:]
	return handle(m, body)
}

// put adds to the reply.
func (s *server) put(body any) (err error) {
	s.reply, err = binary.Append(s.reply, binary.NativeEndian, body)
	return err
}

func (s *server) version(_ *message, theirs versionBody) error {
	if theirs.Major != 0 {
		return unix.ENOTSUP
	}
	const capabilities = `{"capabilities":{"max_msg_fds":%d,"max_data_xfer_size":%d,"max_dma_maps":%d}}` + "\x00"
	err := s.put(versionBody{})
	s.reply = fmt.Appendf(s.reply, capabilities, maxFDs, maxData, mem.MaxGuestAreas)
	return err
}

func (s *server) mapMemory(m *message, b MapBody) error {
	file := mem.GuestFile{FD: -1, Offset: b.Offset, Addr: b.Addr, Size: b.Size, Writable: b.Flags&MapWritable != 0}
	if len(m.fds) > 0 {
		file.FD = m.fds[0]
	}
	return s.Map(file)
}

func (s *server) unmapMemory(_ *message, b unmapBody) error {
	switch b.Flags {
	case 0:
		s.Unmap(b.Addr, b.Size)
	case unmapAll:
		s.Unmap(0, math.MaxUint64)
	default:
		return unix.ENOTSUP // it asks for the dirty pages, to migrate the guest
	}
	return s.put(b)
}

// regionInfo offers no region for mapping, so that every access comes as a message.
func (s *server) regionInfo(_ *message, b regionInfoBody) error {
	if b.Region >= regions {
		return unix.EINVAL
	}
	info := regionInfoBody{Args: uint32(binary.Size(b)), Region: b.Region, Size: s.Size(b.Region)}
	if info.Size > 0 {
		info.Flags = regionReadable | regionWritable
	}
	return s.put(info)
}

func (s *server) vectorsOf(kind uint32) uint32 {
	if kind != MSIX {
		return 0
	}
	return uint32(s.Vectors())
}

func (s *server) irqInfo(_ *message, b irqInfoBody) error {
	if b.Kind >= irqKinds {
		return unix.EINVAL
	}
	return s.put(irqInfoBody{uint32(binary.Size(b)), irqEventFD, b.Kind, s.vectorsOf(b.Kind)})
}

func (s *server) setIRQs(m *message, b IRQsBody) error {
	vectors := s.vectorsOf(b.Kind)
	switch {
	case b.Count == 0: // all are turned off
		b.Start, b.Count = 0, vectors
	case b.Start > vectors || b.Count > vectors-b.Start:
		return unix.EINVAL
	case b.Flags != IRQsEventFD|IRQsTrigger:
		return unix.ENOTSUP // the monitor masks vectors itself
	}
	for i := range int(b.Count) {
		fd := -1
		// An interrupt must never wait, whatever kind of file this is.
		if i < len(m.fds) && unix.SetNonblock(m.fds[i], true) == nil {
			fd, m.fds[i] = m.fds[i], -1
		}
		s.SetVector(int(b.Start)+i, fd)
	}
	return nil
}

func (s *server) access(m *message, b AccessBody) error {
	size, n := s.Size(b.Region), int(b.Count)
	if b.Count > maxData || b.Offset > size || uint64(n) > size-b.Offset ||
		m.Command == RegionWrite && len(m.body) != n {
		return unix.EINVAL
	}
	err := s.put(b)
	if m.Command == RegionWrite {
		s.Write(b.Region, b.Offset, m.body)
	} else {
		s.reply = append(s.reply, make([]byte, n)...)
		s.Read(b.Region, b.Offset, s.reply[len(s.reply)-n:])
	}
	return err
}

package decode

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// These readers stand in for gopacket's pcapgo, which cuts link types to eight
// bits (so it cannot name "tcpdump -i any"), allocates whatever size a damaged
// file asks for, and takes a pcapng file that is cut off for a whole one.

// maxRecord bounds a record of a capture file, and so the memory for reading it.
const maxRecord = 16 << 20

var be, le = binary.BigEndian, binary.LittleEndian

// ErrNotCapture means that the input is neither pcap nor pcapng.
var ErrNotCapture = errors.New("not a pcap or pcapng file")

// A frame lasts until the next is read.
type frame struct {
	time time.Time // zero if the file has none
	link linkType
	data []byte
}

// A frameReader gives io.EOF only between records, and else io.ErrUnexpectedEOF.
type frameReader interface {
	next() (frame, error)
}

func openCapture(r io.Reader) (frameReader, error) {
	const gzipMagic = "\x1f\x8b"
	in := bufio.NewReaderSize(r, 64<<10)
	if magic, _ := in.Peek(2); string(magic) == gzipMagic {
		plain, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReaderSize(plain, 64<<10)
	}
	magic, err := in.Peek(4)
	switch {
	case errors.Is(err, io.EOF) && len(magic) == 0:
		return nil, errors.New("the input is empty")
	case errors.Is(err, io.EOF):
		return nil, ErrNotCapture
	case err != nil:
		return nil, err
	case be.Uint32(magic) == blockSection:
		return &pcapngReader{records: records{in: in}}, nil
	}
	for _, order := range []binary.ByteOrder{le, be} {
		if unit, ok := pcapUnits[order.Uint32(magic)]; ok {
			return openPcap(&pcapReader{records: records{in: in, order: order}, unit: unit})
		}
	}
	return nil, ErrNotCapture
}

type records struct {
	in    *bufio.Reader
	order binary.ByteOrder
	buf   []byte
}

// header returns the next n bytes without consuming them.
func (r *records) header(n int) ([]byte, error) {
	b, err := r.in.Peek(n)
	if len(b) > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return b, err
}

// take consumes a record whose header is there.
func (r *records) take(n uint64) ([]byte, error) {
	if n > maxRecord {
		return nil, fmt.Errorf("a record claims %d bytes, past the limit of %d", n, maxRecord)
	}
	if uint64(cap(r.buf)) < n {
		r.buf = make([]byte, n)
	}
	_, err := io.ReadFull(r.in, r.buf[:n])
	return r.buf[:n], err
}

// pcapUnits maps a magic number to the unit of a timestamp's fraction.
var pcapUnits = map[uint32]time.Duration{0xa1b2c3d4: time.Microsecond, 0xa1b23c4d: time.Nanosecond}

type pcapReader struct {
	records
	unit time.Duration
	link linkType
}

func openPcap(r *pcapReader) (frameReader, error) {
	var header struct {
		Magic         uint32
		Major, Minor  uint16
		_             [2]uint32
		SnapLen, Link uint32
	}
	if err := binary.Read(r.in, r.order, &header); err != nil {
		return nil, err
	}
	r.link = linkType(header.Link) // the upper half describes the frame check sequence
	return r, nil
}

func (r *pcapReader) next() (frame, error) {
	const headerLen = 16
	h, err := r.header(headerLen)
	if err != nil {
		return frame{}, err
	}
	seconds, fraction, captured := r.order.Uint32(h), r.order.Uint32(h[4:]), r.order.Uint32(h[8:])
	b, err := r.take(headerLen + uint64(captured))
	if err != nil {
		return frame{}, err
	}
	return frame{time.Unix(int64(seconds), int64(fraction)*int64(r.unit)), r.link, b[headerLen:]}, nil
}

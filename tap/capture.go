package tap

import (
	"fmt"
	"io"
	"math"
	"sync"
	"time"
)

// The file is written here, because gopacket's pcapgo would add 7 ms of
// initialization to the start of every program that imports this package.
const (
	pcapMagicNanos = 0xa1b23c4d
	pcapVersion    = 4<<16 | 2 // 2.4, as two little-endian halves
	pcapSnapLen    = ipv6Len + math.MaxUint16
	pcapLinkRaw    = 101
)

// A Capture records packets as a pcap stream of raw IP with nanosecond times.
// To see each packet of a Switch once, wrap it in Out and its outside in In.
//
// Each batch is one Write and nothing is held back, so a file is whole even if
// the program never calls Close.
type Capture struct {
	now func() time.Time

	mu    sync.Mutex
	w     io.Writer // nil after Close or an error
	err   error
	batch []byte
}

// NewCapture starts a capture on w, stamping packets with the time from now.
func NewCapture(w io.Writer, now func() time.Time) *Capture {
	c := &Capture{w: w, now: now}
	c.appendWords(pcapMagicNanos, pcapVersion, 0, 0, pcapSnapLen, pcapLinkRaw)
	c.flush()
	return c
}

// Out returns l, recording each packet that its Send takes.
func (c *Capture) Out(l Link) Link { return captureOut{l, c} }

// In returns l, recording each packet that its Recv gives.
func (c *Capture) In(l Link) Link { return captureIn{l, c} }

// Close ends the recording and returns the write error, if any, that ended it
// sooner. It closes neither the writer nor the links.
func (c *Capture) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.w = nil
	return c.err
}

func (c *Capture) record(pkts [][]byte) {
	if len(pkts) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.w == nil {
		return
	}
	now := c.now()
	for _, p := range pkts {
		c.appendWords(uint32(now.Unix()), uint32(now.Nanosecond()), uint32(len(p)), uint32(len(p)))
		c.batch = append(c.batch, p...)
	}
	c.flush()
}

func (c *Capture) appendWords(words ...uint32) {
	for _, w := range words {
		c.batch = le.AppendUint32(c.batch, w)
	}
}

func (c *Capture) flush() {
	if _, err := c.w.Write(c.batch); err != nil {
		c.w, c.err = nil, fmt.Errorf("capture is incomplete: %w", err)
	}
	c.batch = c.batch[:0]
}

type captureOut struct {
	Link
	capture *Capture
}

func (l captureOut) Send(pkts [][]byte) int {
	n := l.Link.Send(pkts)
	l.capture.record(pkts[:n])
	return n
}

type captureIn struct {
	Link
	capture *Capture
}

func (l captureIn) Recv(pkts [][]byte) [][]byte {
	start := len(pkts)
	pkts = l.Link.Recv(pkts)
	l.capture.record(pkts[start:])
	return pkts
}

package tap

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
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
	batch bytes.Buffer
	pcap  *pcapgo.Writer // writes to batch
}

// NewCapture starts a capture on w, stamping packets with the time from now.
func NewCapture(w io.Writer, now func() time.Time) *Capture {
	c := &Capture{w: w, now: now}
	c.pcap = pcapgo.NewWriterNanos(&c.batch)
	c.flush(c.pcap.WriteFileHeader(ipv6Len+math.MaxUint16, layers.LinkTypeRaw))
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
	var err error
	now := c.now()
	for i := 0; i < len(pkts) && err == nil; i++ {
		n := len(pkts[i])
		err = c.pcap.WritePacket(gopacket.CaptureInfo{Timestamp: now, CaptureLength: n, Length: n}, pkts[i])
	}
	c.flush(err)
}

// flush writes the batch, unless building it gave an error.
func (c *Capture) flush(err error) {
	if err == nil {
		_, err = c.batch.WriteTo(c.w)
	}
	if err != nil {
		c.w, c.err = nil, fmt.Errorf("capture is incomplete: %w", err)
	}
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

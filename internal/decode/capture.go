// Package decode turns packets, work queue entries (WQEs) and completion queue
// entries (CQEs) into text: one at a time for traces and reports, and from capture
// files and pasted logs for rxed decode. The layouts are in packages roce and mlx5.
//
// For captures, start with capture.go and packet.go. For logs, start with paste.go:
// a log is cut into lines (lines.go), each line's digits are a row (row.go), rows
// make dumps (dump.go), and a dump is explained by cqe.go or wqe.go. Errors that are
// logged in words are found by logged.go.
package decode

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// Format is how results are printed.
type Format int

// The formats.
const (
	Text Format = iota
	JSON        // one object a line
)

type skipReason int

const (
	notSkipped skipReason = iota
	skipOther
	skipRoCEv1
	skipLink
	skipCut
	skipMalformed
)

var skipReasons = [...]string{
	skipOther:     "not RoCEv2",
	skipRoCEv1:    "RoCE v1",
	skipLink:      "not on an Ethernet, raw IP or Linux cooked link",
	skipCut:       "captured without a whole BTH",
	skipMalformed: "on port 4791 with a bad length",
}

func (r skipReason) String() string { return skipReasons[r] }

// Skipped counts, by reason, the frames of a capture that were not printed.
type Skipped [len(skipReasons)]int

// String returns a sentence, which is empty if nothing was skipped.
func (s Skipped) String() string {
	var parts []string
	total := 0
	for reason, n := range s {
		total += n
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %v", n, skipReason(reason)))
		}
	}
	if total == 0 {
		return ""
	}
	return fmt.Sprintf("skipped %s: %s", count(total, "frame"), strings.Join(parts, ", "))
}

// Capture prints a line for each RoCEv2 packet of a pcap or pcapng stream,
// gzipped or not. If the stream is cut off or damaged, it prints all that comes
// before and then returns an error.
func Capture(w io.Writer, r io.Reader, format Format) (Skipped, error) {
	c := capturePrinter{out: bufio.NewWriterSize(w, 64<<10), format: format}
	err := c.printAll(flushFirst{r, c.out})
	if flushErr := c.out.Flush(); flushErr != nil {
		return c.skipped, flushErr
	}
	switch {
	case errors.Is(err, io.EOF):
		err = nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("the capture is cut off after %s", count(c.frames, "whole frame"))
	case c.opened:
		err = fmt.Errorf("cannot read past %s: %w", count(c.frames, "frame"), err)
	}
	return c.skipped, err
}

// flushFirst empties the output before each read, so that lines do not lag
// behind a live capture.
type flushFirst struct {
	in  io.Reader
	out *bufio.Writer
}

func (f flushFirst) Read(b []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.in.Read(b)
}

type capturePrinter struct {
	out    *bufio.Writer // keeps the first write error for the next Flush
	format Format

	opened  bool
	frames  int
	start   time.Time
	skipped Skipped
	history history
}

func (c *capturePrinter) printAll(r io.Reader) error {
	frames, err := openCapture(r)
	if err != nil {
		return err
	}
	c.opened = true
	var p packet
	for {
		f, err := frames.next()
		if err != nil {
			return err
		}
		c.frames++
		if c.start.IsZero() {
			c.start = f.time
		}
		ip, reason := f.ip()
		if reason == notSkipped {
			reason = p.read(ip)
		}
		if reason != notSkipped {
			c.skipped[reason]++
			continue
		}
		p.retransmission = c.history.repeats(&p)
		c.print(&p, f.time)
	}
}

func (c *capturePrinter) print(p *packet, when time.Time) {
	var stamp any
	var elapsed time.Duration
	if !when.IsZero() {
		stamp, elapsed = when.UTC().Format(time.RFC3339Nano), when.Sub(c.start)
	}
	if c.format == JSON {
		object := append(fields{{Name: "frame", Value: c.frames}, {Name: "time", Value: stamp}}, p.object()...)
		_, _ = c.out.Write(append(object.appendJSON(c.out.AvailableBuffer()), '\n'))
		return
	}
	_, _ = fmt.Fprintf(c.out, "%5d %10.6f %v\n", c.frames, elapsed.Seconds(), p)
}

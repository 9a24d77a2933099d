package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/tap"
)

// A pipe's reader sets the pace of the card once maxBacklog bytes wait for it. One that
// takes nothing is reported after stallTime. After giveUpTime the traffic goes on
// without it, and packets that find the backlog full are counted as lost.
const (
	maxBacklog = 16 << 20
	stallTime  = time.Second
	giveUpTime = 5 * time.Second

	// A verb that modifies a QP first finishes its posted work, even while the card waits.
	maxBacklogFromVerbs = 16 * maxBacklog
)

var (
	errCaptureFailed = &diag.Reason{Name: "capture_failed", Fix: "make room for the file, and start rxed again"}
	errCaptureStall  = &diag.Reason{Name: "capture_stalled", Fix: "keep the reader running, or capture to a file"}
	errCaptureLoss   = &diag.Reason{Name: "capture_lost_packets", Fix: errCaptureStall.Fix}
)

// CaptureStatus is part of "rxed status --json": fields may be added, but never changed.
type CaptureStatus struct {
	Path  string       `json:"path"`
	State CaptureState `json:"state"`
	// Error is why it has failed.
	Error string `json:"error,omitempty"`
	// WaitingBytes have yet to go into a pipe.
	WaitingBytes int `json:"waiting_bytes"`
	// LostPackets crossed the link and are not in the capture.
	LostPackets uint64 `json:"lost_packets"`
}

// CaptureState says whether a capture is being written.
type CaptureState string

// The states of a capture.
const (
	CaptureRecording CaptureState = "recording"
	CaptureStalled   CaptureState = "stalled" // the reader of its pipe takes nothing
	CaptureFailed    CaptureState = "failed"  // a write failed, and nothing more is recorded
)

// A capture records a host's packets, and tells when it cannot. The fabric's lock
// guards it.
type capture struct {
	host     *Host
	recorder *tap.Capture
	out      io.Writer
	file     *os.File // nil if out is the Go API's writer
	spool    *spool   // nil unless file is a pipe or a device
	watch    *timer.Timer

	err  error
	lost uint64
	told map[*diag.Reason]bool // the troubles that have been reported, and still last
}

// openCapture returns nil if config asks for none.
func (h *Host) openCapture(config *Config) (*capture, error) {
	c := &capture{host: h, out: config.Capture, told: map[*diag.Reason]bool{}}
	if config.CaptureFile != "" {
		if err := c.create(config.CaptureFile); err != nil {
			return nil, fmt.Errorf("--pcap: %w", err)
		}
	}
	if c.out == nil {
		return nil, nil
	}
	c.watch = h.Timers.New(c.check)
	c.recorder = tap.NewCapture(c, h.wallClock)
	return c, nil
}

// create writes a regular file directly, so that it is whole even if rxed is killed.
func (c *capture) create(path string) (err error) {
	if c.file, err = os.Create(path); err != nil {
		return err
	}
	c.out = c.file
	if info, err := c.file.Stat(); err == nil && !info.Mode().IsRegular() {
		c.spool = newSpool(c.file)
		c.out = c.spool
		c.host.Paused = c.mustWait
	}
	return nil
}

// Write passes on what the recorder writes, and remembers a failure.
func (c *capture) Write(b []byte) (n int, err error) {
	n, c.err = c.out.Write(b)
	return n, c.err
}

// backlog returns how many bytes wait for a pipe's reader, and for how long it has
// taken none.
func (c *capture) backlog() (bytes int, stalled time.Duration) {
	if c.spool != nil && c.err == nil {
		bytes, stalled, c.err = c.spool.state()
	}
	return bytes, stalled
}

// mustWait reports whether the card is to stand still, timers and all, until the reader
// has caught up. Verbs and the control socket go on meanwhile.
func (c *capture) mustWait() bool {
	backlog, stalled := c.backlog()
	if backlog < maxBacklog || stalled >= giveUpTime {
		return false
	}
	c.check() // its timer stands still too
	return true
}

// hasRoom reports whether to record the next batch of packets.
func (c *capture) hasRoom() bool {
	backlog, stalled := c.backlog()
	if stalled < giveUpTime {
		return c.err == nil && backlog < maxBacklogFromVerbs
	}
	return backlog < maxBacklog
}

// recorded follows each batch of n packets that has gone to the recorder.
func (c *capture) recorded(n int) {
	if c.err != nil {
		c.skipped(n)
	} else if n > 0 {
		c.check()
	}
}

func (c *capture) skipped(n int) {
	if n == 0 {
		return
	}
	c.lost += uint64(n)
	if c.err == nil {
		c.warn(errCaptureLoss, "the capture is losing packets",
			"the reader of %q is too far behind, and traffic goes on unrecorded until it catches up", c.file.Name())
	}
	c.check()
}

// check reports new trouble, and keeps looking for as long as there is a backlog.
func (c *capture) check() {
	backlog, stalled := c.backlog()
	switch {
	case c.err != nil:
		c.warn(errCaptureFailed, "the capture has stopped", "%v", c.err)
	case stalled >= stallTime:
		c.warn(errCaptureStall, "the capture has stalled",
			"the reader of %q has taken nothing for %v, and %d bytes wait for it", c.file.Name(), stallTime, backlog)
	case backlog < pipeChunk:
		clear(c.told)
	}
	if backlog > 0 && !c.watch.Running() {
		c.watch.Reset(stallTime / 4)
	}
}

func (c *capture) warn(reason *diag.Reason, what, format string, args ...any) {
	if !c.told[reason] {
		c.told[reason] = true
		c.host.Publish(diag.Event{Kind: diag.Warning, What: what, Failure: reason.Because(format, args...)})
	}
}

// CaptureStatus returns nil unless the host has a CaptureFile. The caller holds the lock.
func (h *Host) CaptureStatus() *CaptureStatus {
	c := h.capture
	if c == nil || c.file == nil {
		return nil
	}
	backlog, stalled := c.backlog()
	status := &CaptureStatus{Path: c.file.Name(), State: CaptureRecording, WaitingBytes: backlog, LostPackets: c.lost}
	switch {
	case c.err != nil:
		status.State, status.Error = CaptureFailed, c.err.Error()
	case stalled >= stallTime:
		status.State = CaptureStalled
	}
	return status
}

// close comes after the card has stopped, and reports whether the capture is whole.
func (c *capture) close() error {
	if c == nil {
		return nil
	}
	_ = c.recorder.Close() // c.err has the same error
	err := c.err
	if c.spool != nil && err == nil {
		var left int
		left, err = c.spool.drain(giveUpTime)
		if left > 0 || c.lost > 0 {
			err = errors.Join(err, fmt.Errorf("the reader of %q stalled, and missed %d packets and the last %d bytes",
				c.file.Name(), c.lost, left))
		}
	}
	if c.file != nil {
		err = errors.Join(err, c.file.Close())
	}
	if err != nil {
		return fmt.Errorf("capture is incomplete: %w", err)
	}
	return nil
}

// A capturedOut records what the card sends.
type capturedOut struct {
	tap.Link
	recorded tap.Link
	capture  *capture
}

func (c *capture) wrapOut(l tap.Link) tap.Link {
	if c == nil {
		return l
	}
	return capturedOut{l, c.recorder.Out(l), c}
}

func (l capturedOut) Send(pkts [][]byte) (n int) {
	if l.capture.hasRoom() {
		n = l.recorded.Send(pkts)
		l.capture.recorded(n)
	} else {
		n = l.Link.Send(pkts)
		l.capture.skipped(n)
	}
	return n
}

// A capturedIn records what arrives from other hosts.
type capturedIn struct {
	tap.Link
	recorded tap.Link
	capture  *capture
}

func (c *capture) wrapIn(l tap.Link) tap.Link {
	if c == nil {
		return l
	}
	return capturedIn{l, c.recorder.In(l), c}
}

func (l capturedIn) Recv(pkts [][]byte) [][]byte {
	before := len(pkts)
	if l.capture.hasRoom() {
		pkts = l.recorded.Recv(pkts)
		l.capture.recorded(len(pkts) - before)
	} else {
		pkts = l.Link.Recv(pkts)
		l.capture.skipped(len(pkts) - before)
	}
	return pkts
}

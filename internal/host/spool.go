package host

import (
	"bytes"
	"io"
	"sync"
	"time"
)

// pipeChunk is how much of a pipe Linux frees at a time. Writing no more at once
// shows each step of a slow reader.
const pipeChunk = 4096

// A spool is a buffer between the card, which must never block, and a pipe or
// terminal, whose reader may stop for any length of time.
type spool struct {
	out  io.Writer
	done chan struct{} // closed when the goroutine that writes has ended

	mu       sync.Mutex
	changed  sync.Cond
	queue    bytes.Buffer
	backlog  int       // the bytes in the queue, and those being written
	movedAt  time.Time // when the reader last took some, or last had none to take
	err      error
	finished bool
}

func newSpool(out io.Writer) *spool {
	s := &spool{out: out, done: make(chan struct{})}
	s.changed.L = &s.mu
	go s.copyOut()
	return s
}

// Write queues all of b. It is for the caller to bound the backlog.
func (s *spool) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	if s.backlog == 0 {
		s.movedAt = time.Now()
	}
	s.backlog += len(b)
	s.changed.Signal()
	return s.queue.Write(b)
}

// state returns how many bytes wait for the reader, and for how long it has taken none.
func (s *spool) state() (backlog int, stalled time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog == 0 {
		return 0, 0, s.err
	}
	return s.backlog, time.Since(s.movedAt), nil
}

func (s *spool) copyOut() {
	defer close(s.done)
	chunk := make([]byte, pipeChunk)
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.backlog > 0 || !s.finished {
		n, _ := s.queue.Read(chunk)
		if n == 0 {
			s.changed.Wait()
			continue
		}
		s.mu.Unlock()
		_, err := s.out.Write(chunk[:n])
		s.mu.Lock()
		if err != nil {
			s.err, s.backlog, s.queue = err, 0, bytes.Buffer{}
			return
		}
		s.backlog -= n
		s.movedAt = time.Now()
	}
}

// drain waits for the reader until it has had everything, or has taken nothing for
// the given time. It returns how many bytes are left.
func (s *spool) drain(patience time.Duration) (left int, err error) {
	s.mu.Lock()
	s.finished = true
	s.changed.Signal()
	s.mu.Unlock()
	for {
		backlog, stalled, err := s.state()
		if backlog == 0 || stalled >= patience {
			return backlog, err
		}
		select {
		case <-s.done:
		case <-time.After(patience - stalled):
		}
	}
}

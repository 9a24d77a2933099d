package daemon

import (
	"sync/atomic"
	"time"
)

// A Stream is a request with many results, whose client can ask for the last of them.
type Stream[T any] struct {
	conn     *conn
	finished atomic.Bool
}

// OpenStream makes a request, and returns once its first result has shown that
// the server is at work on it. That result is dropped.
func OpenStream[T any](socket, op string, args any) (*Stream[T], error) {
	c, err := dial(socket, op, args)
	if err != nil {
		return nil, err
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(timeout)) // these fail only once it is closed
	if _, err := nextResult[T](c); err != nil {
		c.close()
		return nil, err
	}
	_ = c.socket.SetDeadline(time.Time{})
	return &Stream[T]{conn: c}, nil
}

// Each hands each result to receive until the request ends, and closes the stream.
func (s *Stream[T]) Each(receive func(T) error) error {
	defer s.conn.close()
	for {
		result, err := nextResult[T](s.conn)
		if result == nil {
			return err
		}
		if err := receive(*result); err != nil {
			return err
		}
		s.limitWait() // a slow receiver is not the server's silence
	}
}

// Finish ends the handler's context. What it still sends reaches Each.
func (s *Stream[T]) Finish() {
	s.finished.Store(true)
	_ = s.conn.socket.CloseWrite() // it may have ended
	s.limitWait()
}

func (s *Stream[T]) limitWait() {
	if s.finished.Load() {
		_ = s.conn.socket.SetReadDeadline(time.Now().Add(timeout)) // fails only once it is closed
	}
}

package uverbs

import (
	"encoding/binary"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
)

var errNotAChannel = &diag.Reason{Name: "not_an_event_channel", Errno: syscall.EBADF}

const (
	asyncEventSize = 16
	compEventSize  = 8
)

// A source is one object's events on one channel. Each event starts with the
// object's user handle. The zero source drops its events.
type source struct {
	channel    *channel
	userHandle uint64
	posted     uint32
}

func (s *source) post(event []byte) {
	if s.channel != nil && s.channel.post(event) {
		s.posted++
	}
}

// completion posts an abi.CompEvent.
func (s *source) completion() {
	var event [compEventSize]byte
	binary.NativeEndian.PutUint64(event[:], s.userHandle)
	s.post(event[:])
}

func (s *source) async(eventType uint32) {
	s.post(encode(abi.AsyncEvent{Element: s.userHandle, EventType: eventType}))
}

// retire takes back the events that the program has not read, and returns how
// many it has. The library waits for that many acknowledgements before it frees
// the object, so to count an unread one would hang it for ever.
func (s *source) retire() (read uint32) {
	if s.posted == 0 {
		return 0
	}
	return s.posted - s.channel.retract(func(event []byte) bool {
		return binary.NativeEndian.Uint64(event) == s.userHandle
	})
}

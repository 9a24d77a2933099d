package uverbs

import (
	"encoding/binary"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/nic"
)

var (
	errNotAChannel     = &diag.Reason{Name: "not_an_event_channel", Errno: syscall.EBADF}
	errTooManyChannels = &diag.Reason{Name: "too_many_channels", Errno: syscall.EMFILE}
)

const (
	asyncEventSize = 16
	compEventSize  = 8

	maxChannels = 1 << 14 // of one context
)

// A source is one object's events on one channel. Each event starts with the
// object's user handle. The zero source drops its events.
type source struct {
	channel    *channel
	userHandle uint64
	posted     uint32
	share      *share // nil until it posts
}

func (s *source) post(event []byte) {
	if s.channel == nil {
		return
	}
	if s.share == nil {
		s.share = new(share)
	}
	if s.channel.postFor(s.share, event) {
		s.posted++
	}
}

// completion posts an abi.CompEvent.
func (s *source) completion() {
	var event [compEventSize]byte
	binary.NativeEndian.PutUint64(event[:], s.userHandle)
	s.post(event[:])
}

func (s *source) async(event diag.Async) { s.post(asyncEvent(s.userHandle, event)) }

func asyncEvent(element uint64, event diag.Async) []byte {
	return codec.Encode(abi.AsyncEvent{Element: element, EventType: uint32(event)})
}

// retire takes back the events that the program has not read, and returns how
// many it has. The library waits for that many acknowledgements before it frees
// the object, so to count an unread one would hang it for ever.
func (s *source) retire() (read uint32) {
	if s.posted > 0 {
		read = s.posted - s.channel.retract(s.share, s.posted, func(event []byte) bool {
			return binary.NativeEndian.Uint64(event) == s.userHandle
		})
	}
	*s = source{}
	return read
}

// portEvent tells every asynchronous channel of the port or the device.
func (f *file) portEvent(event diag.Async) {
	if f.toldOfFailure {
		return
	}
	if f.devx != nil {
		f.devx.portEvent(event)
	}
	var port uint64 = nic.PortNumber
	if event == diag.DeviceFatal {
		port, f.toldOfFailure = 0, true
	}
	for _, c := range f.asyncChannels {
		c.post(asyncEvent(port, event))
	}
}

// firstAsyncChannel takes the events of objects whose commands name no channel.
func (f *file) firstAsyncChannel() *channel {
	if len(f.asyncChannels) == 0 {
		return nil
	}
	return f.asyncChannels[0]
}

// asyncSource returns the source of a new object's asynchronous events.
func (r *request) asyncSource(id abi.AttrID, userHandle uint64) source {
	if !r.has(id) {
		return source{channel: r.firstAsyncChannel(), userHandle: userHandle}
	}
	return source{channel: r.channel("async_fd", id, asyncEventSize), userHandle: userHandle}
}

// channel returns the channel whose descriptor is in an attribute.
func (r *request) channel(field string, id abi.AttrID, eventSize int) *channel {
	fd := int(int32(r.word(id)))
	pipe, _ := r.proc.FileID(fd) // no channel has the zero ID
	c := r.channels[pipe]
	if c == nil || c.eventSize != eventSize {
		r.fail(errNotAChannel.Because("%s has descriptor %d, which is not such a channel of this context", field, fd))
	}
	return c
}

// openChannel gives the program a new channel, whose descriptor goes in the size
// bytes at addr.
func (r *request) openChannel(eventSize int, addr uint64, size int, lastWords []byte) (*channel, error) {
	if len(r.channels) == maxChannels {
		return nil, errTooManyChannels.Because("the context has %d event channels, the limit", maxChannels)
	}
	f, descriptors := r.file, r.proc.Descriptors
	if err := descriptors.Take(1); err != nil {
		return nil, err
	}
	c, theirs, err := newChannel(eventSize, func(c *channel) {
		f.dropChannel(c)
		descriptors.Return(1)
	})
	if err != nil {
		descriptors.Return(1)
		return nil, errNoResources.Because("rxed cannot %v", err)
	}
	r.channels[c.id] = c
	r.installs = append(r.installs, task.Install{File: theirs, Addr: addr, Size: size, LastWords: lastWords})
	return c, nil
}

func (f *file) dropChannel(c *channel) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.channels, c.id)
	if c.eventSize != compEventSize { // the card knows those only through their CQs
		core := f.owner.Device.Core()
		core.Lock()
		f.asyncChannels = slices.DeleteFunc(f.asyncChannels, func(other *channel) bool { return other == c })
		if c.eventSize == anySize {
			f.devx.dropChannel(c)
		}
		core.Unlock()
	}
	c.close()
}

func createAsyncChannel(r *request) error {
	_, addr := r.attr(abi.AsyncEventFD)
	return r.do(func() error {
		c, err := r.openChannel(asyncEventSize, addr, binary.Size(abi.Attr{}.Data), asyncEvent(0, diag.DeviceFatal))
		if err == nil {
			r.asyncChannels = append(r.asyncChannels, c)
			r.owner.Channel = r.firstAsyncChannel()
		}
		return err
	})
}

func createCompChannel(r *request) error {
	addr := r.word(abi.CoreOut)
	return r.do(func() error {
		_, err := r.openChannel(compEventSize, addr, binary.Size(abi.HandleResp{}), nil)
		return err
	})
}

package uverbs

import (
	"encoding/binary"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const patience = time.Minute

func openChannel(t *testing.T) (c *channel, program *os.File, abandoned <-chan *channel) {
	gone := make(chan *channel, 1)
	c, program, err := newChannel(compEventSize, func(c *channel) { gone <- c })
	require.NoError(t, err)
	t.Cleanup(func() {
		c.close()
		program.Close()
	})
	watchdog := time.AfterFunc(patience, c.close) // which ends a blocked read
	t.Cleanup(func() { watchdog.Stop() })
	return c, program, gone
}

func readEvents(t *testing.T, program io.Reader, n int) []uint64 {
	events := make([]uint64, n)
	require.NoError(t, binary.Read(program, binary.NativeEndian, events))
	return events
}

func TestChannelKeepsWhatThePipeCannot(t *testing.T) {
	c, program, _ := openChannel(t)
	want := make([]uint64, 100_000)
	for i := range want {
		want[i] = uint64(i)
		(&source{channel: c, userHandle: want[i]}).completion()
	}
	assert.Equal(t, want, readEvents(t, program, len(want)))
}

func TestRetireCountsOnlyEventsThatWereRead(t *testing.T) {
	c, program, _ := openChannel(t)
	dying, living := source{channel: c, userHandle: 1}, source{channel: c, userHandle: 2}
	const each = 20_000 // more than the pipe holds
	for range each {
		dying.completion()
		living.completion()
	}
	assert.Equal(t, []uint64{1, 2, 1}, readEvents(t, program, 3))

	assert.EqualValues(t, 2, dying.retire())
	assert.NotContains(t, readEvents(t, program, each-1), uint64(1))
	assert.EqualValues(t, each, living.retire())
}

func TestChannelNoticesThatTheProgramClosedIt(t *testing.T) {
	c, program, abandoned := openChannel(t)
	require.NoError(t, program.Close())
	select {
	case got := <-abandoned:
		assert.Same(t, c, got)
	case <-time.After(patience / 2):
		t.Fatal("the channel was not abandoned")
	}
}

func TestRetractingLooksAtNoMoreThanThePipeHolds(t *testing.T) {
	c, program, _ := openChannel(t)
	pipeSize, err := unix.FcntlInt(uintptr(c.fd), unix.F_GETPIPE_SZ, 0)
	require.NoError(t, err)
	inPipe := pipeSize / compEventSize
	sources := make([]source, 10*inPipe)
	for i := range sources {
		sources[i] = source{channel: c, userHandle: uint64(i)}
		sources[i].completion()
	}
	looksFor := func(s *source) (looks int) {
		assert.EqualValues(t, 1, c.retract(s.share, s.posted, func(event []byte) bool {
			looks++
			return binary.NativeEndian.Uint64(event) == s.userHandle
		}))
		return looks
	}
	assert.Equal(t, inPipe, looksFor(&sources[0]))
	assert.Zero(t, looksFor(&sources[len(sources)-1]))

	var want []uint64
	for i := 1; i < len(sources)-1; i++ {
		if i < 2*inPipe || i%7 == 0 {
			want = append(want, uint64(i))
		} else {
			require.Zero(t, sources[i].retire())
		}
	}
	c.mu.Lock()
	assert.Less(t, len(c.waiting), 2*len(want), "retracted events are kept for ever")
	c.mu.Unlock()

	reused := source{channel: c, userHandle: uint64(len(sources) - 1)}
	reused.completion()
	want = append(want, reused.userHandle)
	assert.Equal(t, want, readEvents(t, program, len(want)))
}

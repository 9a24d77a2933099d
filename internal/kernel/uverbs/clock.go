package uverbs

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
)

const (
	timestampMask = math.MaxInt64
	clockKHz      = 1_000_000

	// A program reads the card's clock with no system call, so rxed must keep
	// storing it: often only while there are timestamps to compare it with.
	fineTick   = time.Millisecond
	coarseTick = 100 * time.Millisecond
)

// clock shows a program the time that stamps CQEs: nanoseconds from the epoch.
type clock struct {
	epoch    time.Time
	register *uint64

	mu         sync.Mutex
	timer      *time.Timer // nil once it has stopped
	stampedCQs int
}

func startClock(p *pages, epoch time.Time) *clock {
	copy(p.page(abi.Mlx5PageClockInfo), codec.Encode(abi.Mlx5ClockInfo{
		Nsec: uint64(epoch.UnixNano()), Mult: 1, Mask: timestampMask, OverflowPeriod: timestampMask / 2,
	}))
	c := &clock{epoch: epoch, register: p.word(abi.Mlx5PageCoreClock, 0)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(coarseTick, func() { c.count(0) })
	c.tick()
	return c
}

// count notes that CQs with timestamps have come or gone.
func (c *clock) count(stampedCQs int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stampedCQs += stampedCQs
	if c.timer != nil {
		c.tick()
	}
}

func (c *clock) tick() {
	var now [8]byte
	binary.BigEndian.PutUint64(now[:], uint64(time.Since(c.epoch)))
	atomic.StoreUint64(c.register, binary.NativeEndian.Uint64(now[:]))
	if c.stampedCQs > 0 {
		c.timer.Reset(fineTick)
	} else {
		c.timer.Reset(coarseTick)
	}
}

func (c *clock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer.Stop()
	c.timer = nil
}

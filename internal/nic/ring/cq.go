package ring

import (
	"math"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
)

const counterMask = 1<<24 - 1

// A CQ is a completion queue: a ring that the card fills and the driver polls. The
// card announces nothing. Each CQE ends in an owner bit that flips on every lap, so
// the driver can tell a new entry from the one that was there before.
type CQ struct {
	queue
	writer   *Writer
	origin   *dma.Origin
	produced uint32
	staged   []byte // the last CQEs produced, while they wait for a commit
	listed   bool   // in writer.dirty
	zeroed   bool   // the entries from produced on are still all zeros

	// IgnoreOverrun lets the card overwrite CQEs that were never polled.
	IgnoreOverrun bool
	// Collapsed sends every CQE to entry 0, for a driver that wants only the latest.
	Collapsed bool
	// Failure is why the CQ takes no more CQEs; OnFailure is told when it is set.
	Failure   *diag.Failure
	OnFailure func()

	arming
}

// NewCQ returns the CQ at m. Its CQEs appear when w commits, and notify, if it is
// not nil, is called for each completion event.
func NewCQ(m Memory, by *dma.Origin, w *Writer, timers *timer.Queue, notify func()) (*CQ, error) {
	c := &CQ{queue: queue{Memory: m, dma: w.dma, bits: cqCount}, writer: w, origin: by}
	if notify == nil {
		return c, nil
	}
	c.notify, c.moderation = notify, timers.New(c.fire)
	// A first arm writes 0, which the word holds already. Make it a change.
	unarmed := c.record[mlx5.ArmOffset:]
	for i := range unarmed {
		unarmed[i] = math.MaxUint8
	}
	return c, c.dma.WriteRecord(m.Space, m.Record+mlx5.ArmOffset, unarmed)
}

// GuardZeroedRing is for a driver that has not marked its entries invalid, and takes one for
// new as soon as it is not all zeros. That suits a card, which writes a CQE in one piece.
// rxed cannot, so in the first lap it marks each entry invalid before the driver gets there.
func (c *CQ) GuardZeroedRing() {
	var opOwn [1]byte
	at := c.Shape.Stride() - 1
	if !c.Collapsed && c.read("ring", c.Buffer, c.Shape.Size(), at, opOwn[:]) == nil && opOwn[0] == 0 {
		c.zeroed = c.dma.WriteRecord(c.Space, c.Buffer+uint64(at), []byte{invalidInPlaceOf(0)}) == nil
	}
}

// invalidInPlaceOf returns a last byte that no poller takes for opOwn.
func invalidInPlaceOf(opOwn byte) byte { return byte(mlx5.CQEInvalid)<<4 | ^opOwn&1 }

// Produced returns how many CQEs the card has made.
func (c *CQ) Produced() uint32 { return c.produced }

// Unpolled returns how many CQEs were waiting when the record was last read.
func (c *CQ) Unpolled() int { return c.unpolledBy(c.record) }

func (c *CQ) unpolledBy(record mlx5.DoorbellRecord) int {
	return int((c.produced - record.Consumed()) & counterMask)
}

// LooksFull reports whether the record must be read again before the next CQE.
func (c *CQ) LooksFull() bool {
	return c.Failure == nil && !c.IgnoreOverrun && c.Unpolled() >= c.Shape.Entries()
}

// ScatterRoom returns how much data one of the CQ's entries can hold.
func (c *CQ) ScatterRoom() int { return c.Shape.Stride() / 2 }

// Push produces a CQE and returns it as it will be written, or nil if the CQ has
// failed. If data is not empty it goes into the entry, for the driver to scatter.
func (c *CQ) Push(e *mlx5.CQE, data []byte) []byte {
	if !c.listed && c.BeforeNews != nil {
		c.BeforeNews()
	}
	if c.LooksFull() {
		c.checkOverrun()
	}
	if c.Failure != nil {
		return nil
	}
	dataAt := c.Shape.Stride() - mlx5.CQESize
	switch {
	case len(data) > mlx5.CQESize/2:
		e.Format, dataAt = mlx5.CQEScatter64, 0
	case len(data) > 0:
		e.Format = mlx5.CQEScatter32
	}
	e.Owner = c.Shape.Owner(c.produced)

	if c.staged == nil {
		c.staged = c.writer.borrow()
	}
	start := len(c.staged)
	c.staged = e.Append(append(c.staged, make([]byte, c.Shape.Stride()-mlx5.CQESize)...))
	copy(c.staged[start+dataAt:], data)
	raw := c.staged[len(c.staged)-mlx5.CQESize:]

	c.produced++
	if e.Solicited || e.Opcode.IsError() {
		c.solicitedTo = c.produced
	}
	if !c.listed {
		c.listed = true
		c.writer.dirty = append(c.writer.dirty, c)
	}
	if c.Shape.Slot(c.produced) == 0 {
		c.publish() // so that what is staged never wraps
	}
	return raw
}

func (c *CQ) checkOverrun() {
	failure := c.RefreshRecord()
	if failure == nil && c.LooksFull() {
		failure = c.ReadRecord()
	}
	if failure != nil {
		c.Fail(failure)
	} else if c.Unpolled() >= c.Shape.Entries() {
		c.Fail(ErrOverrun.Because("all %d entries hold completions that were never polled", c.Shape.Entries()))
	}
}

// Fail stops the CQ for good.
func (c *CQ) Fail(why *diag.Failure) {
	if c.Failure == nil {
		c.Failure = why
		c.OnFailure()
	}
}

// publish queues the staged CQEs as one write. The poller trusts all of a CQE as
// soon as its last byte is valid, and stops at the first that is not. So that
// byte of the first CQE is written invalid, and then again after everything else.
func (c *CQ) publish() {
	if len(c.staged) == 0 {
		return
	}
	stride := c.Shape.Stride()
	if c.Collapsed {
		c.publishLatest(c.dma.Keep(c.staged[len(c.staged)-stride:]))
		return
	}
	addr := c.Buffer + uint64(c.Shape.Offset(c.produced-uint32(len(c.staged)/stride)))
	c.zeroed = c.zeroed && c.Shape.Slot(c.produced) != 0
	if c.zeroed {
		c.staged = append(append(c.staged, make([]byte, stride-1)...), invalidInPlaceOf(0))
	}
	entries, valid := c.dma.Keep(c.staged), c.dma.Keep(c.staged[stride-1:stride])
	entries[stride-1] = invalidInPlaceOf(valid[0])
	c.dma.WriteRing(c.origin, c.Space, addr, entries, false)
	c.dma.WriteRing(c.origin, c.Space, addr+uint64(stride-1), valid, true)
	c.staged = c.staged[:0]
}

// publishLatest overwrites entry 0. Its poller watches the WQE counter, so the word
// that holds that goes last, and in one piece.
func (c *CQ) publishLatest(entry []byte) {
	const word = 8
	last := len(entry) - word
	c.dma.WriteRing(c.origin, c.Space, c.Buffer, entry[:last], false)
	c.dma.WriteRing(c.origin, c.Space, c.Buffer+uint64(last), entry[last:], true)
	c.staged = c.staged[:0]
}

// Resize moves the CQ to a new buffer. A last CQE in the old one tells the driver
// how many to carry over.
func (c *CQ) Resize(buffer uint64, shape mlx5.Ring) {
	c.Push(&mlx5.CQE{Opcode: mlx5.CQEResize}, nil)
	c.publish()
	c.Buffer, c.Shape, c.zeroed = buffer, shape, false
}

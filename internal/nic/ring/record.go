package ring

import (
	"encoding/binary"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
)

// A doorbell record is eight bytes of the program's memory in which the driver
// keeps its counts. A card reads each count in one piece, but Linux may copy it
// byte by byte, in any order, while the driver changes it. A count that goes from
// 0x01ff to 0x0200 can then read as 0x0100 or 0x02ff.
//
// Counts only grow. So if the upper bytes are the same before and after a reading,
// they held still during it, and the reading is a value that the driver stored.

// countBits says which bits of a record, taken as one big-endian number, a queue uses.
type countBits struct{ lowByte, upper uint64 }

var (
	recvCount = countBits{lowByte: 0x000000ff_00000000, upper: 0x0000ff00_00000000}
	sendCount = countBits{lowByte: 0x00000000_000000ff, upper: 0x00000000_0000ff00}
	// A CQ's second word is its arming, of which no part may be torn.
	cqCount = countBits{lowByte: 0x000000ff_00000000, upper: 0x00ffff00_ffffffff}
)

// grows reports whether only the count's low byte changes from a to b, and upwards.
func (c countBits) grows(a, b mlx5.DoorbellRecord) bool {
	x, y := binary.BigEndian.Uint64(a[:]), binary.BigEndian.Uint64(b[:])
	return x&c.upper == y&c.upper && x&c.lowByte <= y&c.lowByte
}

func (c countBits) same(a, b mlx5.DoorbellRecord) bool { return c.grows(a, b) && c.grows(b, a) }

// ReadRecord reads the doorbell record until it has a value that cannot be torn.
// Whatever blames the driver, such as an empty or an overrun queue, rests on this.
func (q *queue) ReadRecord() *diag.Failure {
	// A driver's count carries once in 256 steps, and stops when its ring is full.
	// A record that never holds still is being scribbled on, and keeps its last value.
	const maxReadings = 64
	var beforeLast, last mlx5.DoorbellRecord
	for n := range maxReadings {
		if failure := q.readOnce(); failure != nil {
			return failure
		}
		repeated := n >= 1 && q.bits.same(last, q.reading)
		bracketed := n >= 2 && q.bits.grows(beforeLast, last) && q.bits.grows(last, q.reading)
		if repeated || bracketed {
			q.record = last
			break
		}
		beforeLast, last = last, q.reading
	}
	return nil
}

// RefreshRecord is ReadRecord with, as a rule, only one reading. The count is never
// ahead of the driver's, but it may fall short while the driver is changing it.
func (q *queue) RefreshRecord() *diag.Failure {
	if failure := q.readOnce(); failure != nil {
		return failure
	}
	return q.AcceptRecord()
}

// WantRecord queues the reading of RefreshRecord, so that many records can be read
// at once. AcceptRecord follows the DMA engine's Fill.
func (q *queue) WantRecord() { q.dma.ReadRecord(q.Space, q.Record, q.reading[:]) }

// AcceptRecord believes the latest reading if it cannot be ahead of the driver,
// and otherwise reads again.
func (q *queue) AcceptRecord() *diag.Failure {
	if !q.bits.grows(q.record, q.reading) {
		return q.ReadRecord()
	}
	q.record = q.reading
	return nil
}

func (q *queue) readOnce() *diag.Failure {
	return q.read("doorbell record", q.Record, len(q.reading), 0, q.reading[:])
}

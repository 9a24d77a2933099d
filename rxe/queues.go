package rxe

import (
	"fmt"

	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// sendQueue is the driver's side of a send ring.
type sendQueue struct {
	shape mlx5.Ring
	buf   []byte
	posts []post // by the block at which each WQE starts

	blocks            uint16
	posted, completed uint32 // requests
}

type post struct {
	id     uint64
	serial uint32
	opcode qp.Opcode
}

// sizeSendQueue returns the ring for at least caps, and raises caps to what it holds.
func sizeSendQueue(t qp.Type, caps *qp.Caps) (mlx5.Ring, error) {
	sizeOf := func(op mlx5.Opcode) int {
		return len((&mlx5.SendWQE{Ctrl: mlx5.Ctrl{Opcode: op}}).Append(nil, t.Layout()))
	}
	header, least := sizeOf(mlx5.OpSend), 0
	if t != qp.UD {
		header, least = sizeOf(mlx5.OpWrite), sizeOf(mlx5.OpUMR)
	}
	const inlineHeader = 4
	for _, err := range []error{
		checkLimit("Caps.SendSGEs", caps.SendSGEs, 0, nic.MaxSGEs),
		checkLimit("Caps.Inline", caps.Inline, 0, mlx5.MaxSendWQE-header-inlineHeader),
	} {
		if err != nil {
			return mlx5.Ring{}, err
		}
	}
	size := max(header+max(caps.SendSGEs*mlx5.SegmentSize, mlx5.InlineSize(caps.Inline)), least)
	blocks := (size + mlx5.BlockSize - 1) / mlx5.BlockSize
	err := checkLimit(fmt.Sprintf("Caps.SendWRs, of %d bytes each,", blocks*mlx5.BlockSize),
		caps.SendWRs, 0, nic.MaxWRs/blocks)
	if err != nil {
		return mlx5.Ring{}, err
	}
	shape, room := mlx5.NewRing(caps.SendWRs*blocks, mlx5.BlockSize), blocks*mlx5.BlockSize-header
	caps.SendWRs = shape.Entries() / blocks
	caps.SendSGEs = min(room/mlx5.SegmentSize, nic.MaxSGEs)
	caps.Inline = room - inlineHeader
	return shape, nil
}

// put writes a WQE at the head, round the end of the ring if need be.
func (q *sendQueue) put(wqe []byte, wr *qp.SendWR) {
	n := copy(q.buf[q.shape.Offset(uint32(q.blocks)):], wqe)
	copy(q.buf, wqe[n:])
	q.posted++
	q.posts[q.shape.Slot(uint32(q.blocks))] = post{wr.ID, q.posted, wr.Opcode}
	q.blocks += uint16((len(wqe) + mlx5.BlockSize - 1) / mlx5.BlockSize)
}

// complete frees the request at a block, and the unsignalled ones before it.
func (q *sendQueue) complete(block uint16) post {
	p := q.posts[q.shape.Slot(uint32(block))]
	q.completed = p.serial
	return p
}

// recvQueue is the driver's side of a receive ring. In an SRQ, whose requests
// complete in any order, the free entries form a list.
type recvQueue struct {
	shape   mlx5.Ring
	buf     []byte
	record  *mlx5.DoorbellRecord
	ids     []uint64
	linked  bool
	maxSGEs int

	room       int
	posted     uint16
	head, tail uint16 // of the list, whose last entry is never used
}

// newRecvQueue sizes a ring for at least wrs requests of sges segments. Its caller
// gives it its memory.
func newRecvQueue(wrs, sges int, linked bool) recvQueue {
	link, spare := 0, 0
	if linked {
		link, spare = mlx5.SRQLinkSize, 1
	}
	q := recvQueue{shape: mlx5.NewRing(wrs+spare, link+max(sges, 1)*mlx5.SegmentSize), linked: linked}
	q.ids, q.room = make([]uint64, q.shape.Entries()), q.shape.Entries()-spare
	if q.room > 0 {
		q.maxSGEs = (q.shape.Stride() - link) / mlx5.SegmentSize
	}
	return q
}

func (q *recvQueue) entry(n uint16) []byte {
	return q.buf[q.shape.Offset(uint32(n)):][:q.shape.Stride()]
}

// post posts all of wrs, or none.
func (q *recvQueue) post(d *Device, wrs []qp.RecvWR) (err error) {
	if len(wrs) > q.room {
		return public(errQueueFull.Because("%d receives were posted, but the queue has room for %d more",
			len(wrs), q.room))
	}
	head := q.head
	for i := range wrs {
		if d.segments, err = wrs[i].Encode(d.segments[:0], q.maxSGEs); err != nil {
			return fmt.Errorf("request %d: %w", i, err)
		}
		entry := q.entry(head)
		q.ids[q.shape.Slot(uint32(head))] = wrs[i].ID
		head++
		if q.linked {
			head, entry = mlx5.SRQLink(entry), entry[mlx5.SRQLinkSize:]
		}
		mlx5.PutRecv(entry, d.segments)
	}
	q.head, q.room, q.posted = head, q.room-len(wrs), q.posted+uint16(len(wrs))
	q.record.SetRecvs(q.posted)
	return nil
}

// complete frees the entry that a CQE names, and returns its request's ID.
func (q *recvQueue) complete(counter uint16) uint64 {
	q.room++
	if q.linked {
		mlx5.PutSRQLink(q.entry(q.tail), counter)
		q.tail = counter
	}
	return q.ids[q.shape.Slot(uint32(counter))]
}

const recordSize = len(mlx5.DoorbellRecord{})

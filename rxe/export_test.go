package rxe

import (
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/qp"
)

// PostRaw puts any bytes in the send ring, and announces so many blocks.
func (q *QP) PostRaw(wqes []byte, blocks uint16) {
	q.device.lock()
	defer q.device.unlock()
	copy(q.sends.buf, wqes)
	q.record.SetSendBlocks(blocks)
	q.card.ReadDoorbellRecord()
}

// Orphan leaves q as it is between the death of its process and its teardown, and
// returns memory of that process.
func (q *QP) Orphan() (qp.Remote, error) {
	q.device.lock()
	defer q.device.unlock()
	q.card.Receiver.Queue.Space = exited{}
	key, err := q.device.card.Keys.Add(mkey.Region, mkey.Mapping{
		PD: q.card.PD, Space: exited{}, Len: 4096, Access: qp.RemoteAccess,
	}, 0)
	return qp.Remote{RKey: key.Value}, err
}

type exited struct{ mem.Null }

func (exited) Read([]mem.Span) (int, error) { return 0, mem.ErrGone }

package rxe

// PostRaw puts any bytes in the send ring, and announces so many blocks.
func (q *QP) PostRaw(wqes []byte, blocks uint16) {
	q.device.lock()
	defer q.device.unlock()
	copy(q.sends.buf, wqes)
	q.record.SetSendBlocks(blocks)
	q.card.Ring()
}

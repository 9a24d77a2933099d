package rxe

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// QPConfig describes a QP to create.
type QPConfig struct {
	// Type is qp.RC if it is 0. For qp.XRCRecv, see XRCD.CreateQP.
	Type qp.Type
	// Caps is the least that the queues must hold. QP.Caps tells what was granted.
	Caps qp.Caps
	// RecvCQ is SendCQ if it is nil.
	SendCQ, RecvCQ *CQ
	// SRQ, if set, takes the place of the QP's own receive queue.
	SRQ *SRQ
	// BlockOwnMulticast keeps a UD QP from receiving what it sends to a group.
	BlockOwnMulticast bool
	// DCKey is the access key of a DCT, which also needs an SRQ. Each request of a
	// DCI gives that key, and the DCT's address and number, in its To.
	DCKey uint64
}

// QP is a queue pair.
type QP struct {
	device *Device
	card   *ibcore.QP
	config QPConfig // with the caps that were granted
	mapped uint64
	record *mlx5.DoorbellRecord
	sends  sendQueue
	recvs  recvQueue
}

// CreateQP returns a QP in the RESET state.
func (pd *PD) CreateQP(config QPConfig) (*QP, error) {
	config.Type, config.RecvCQ = cmp.Or(config.Type, qp.RC), cmp.Or(config.RecvCQ, config.SendCQ)
	d := pd.device
	q := &QP{device: d, config: config}
	return made(q, d.do("ibv_create_qp", 0, func() error {
		if err := q.sizeQueues(); err != nil {
			return err
		}
		return q.create(ibcore.QPConfig{PD: pd.card})
	}))
}

func (q *QP) sizeQueues() (err error) {
	config, caps := &q.config, &q.config.Caps
	if config.SRQ != nil || config.Type == qp.XRCSend || config.Type == qp.DCI {
		caps.RecvWRs, caps.RecvSGEs = 0, 0
	}
	if config.Type == qp.DCT {
		caps.SendWRs = 0
	}
	err = cmp.Or(checkLimit("Caps.RecvWRs", caps.RecvWRs, 0, nic.MaxWRs),
		checkLimit("Caps.RecvSGEs", caps.RecvSGEs, 0, nic.MaxSGEs))
	if err != nil {
		return err
	}
	if q.sends.shape, err = sizeSendQueue(config.Type, caps); err != nil {
		return err
	}
	q.sends.posts = make([]post, q.sends.shape.Entries())
	q.recvs = newRecvQueue(caps.RecvWRs, caps.RecvSGEs, false)
	caps.RecvWRs, caps.RecvSGEs = q.recvs.room, q.recvs.maxSGEs
	return nil
}

// create lays the rings out as libmlx5 does, the receive ring first, and hands
// them to the card.
func (q *QP) create(config ibcore.QPConfig) (err error) {
	d := q.device
	sendAt := q.recvs.shape.Size()
	recordAt := sendAt + q.sends.shape.Size()
	buf := make([]byte, recordAt+recordSize)
	q.record, q.mapped = (*mlx5.DoorbellRecord)(buf[recordAt:]), d.heap.Map(buf)
	q.recvs.buf, q.recvs.record, q.sends.buf = buf[:sendAt], q.record, buf[sendAt:recordAt]

	record := q.mapped + uint64(recordAt)
	config.Recv = ring.Memory{Space: d.space, Buffer: q.mapped, Record: record, Shape: q.recvs.shape}
	config.Send = ring.Memory{Space: d.space, Buffer: q.mapped + uint64(sendAt), Record: record, Shape: q.sends.shape}
	config.Type, config.Caps, config.BlockOwnMulticast = q.config.Type, q.config.Caps, q.config.BlockOwnMulticast
	config.DCKey = q.config.DCKey
	config.UserIndex, config.OnEvent = d.newUserIndex(), q.handleEvent
	if q.config.SendCQ != nil {
		config.SendCQ, config.RecvCQ = q.config.SendCQ.card, q.config.RecvCQ.card
	}
	if q.config.SRQ != nil {
		config.SRQ = q.config.SRQ.card
	}
	if q.card, err = d.ctx.CreateQP(config); err != nil {
		d.heap.Unmap(q.mapped)
		return err
	}
	d.queues[config.UserIndex] = q
	return nil
}

func (q *QP) handleEvent(async diag.Async) {
	event := Event{Type: EventType(async), QP: q}
	if event.Type <= QPAccessError && q.card.Cause != nil {
		event.Err = public(q.card.Cause)
	}
	q.device.events.put(event)
}

// Device returns the device that the QP is on.
func (q *QP) Device() *Device { return q.device }

// Number returns the QP's number.
func (q *QP) Number() roce.QPN { return q.card.Number }

// Caps returns what the QP was granted.
func (q *QP) Caps() qp.Caps { return q.config.Caps }

// Modify sets the attributes that mask names, as ibv_modify_qp does. Over a TAP
// link, setting an address waits up to a few seconds for its neighbour.
func (q *QP) Modify(attr qp.Attr, mask qp.Mask) error {
	var unreachable error
	if mask&qp.AttrAddress != 0 {
		unreachable = q.device.card.Resolve(context.Background(), &attr.Address)
	}
	return q.device.do("ibv_modify_qp", q.Number(), func() error {
		if unreachable != nil {
			return unreachable
		}
		q.drain() // while the card still knows why its requests failed
		if err := q.card.Modify(&attr, mask); err != nil || q.card.Attr.State != qp.Reset {
			return err
		}
		q.drain()
		q.sends.blocks, q.sends.completed = 0, q.sends.posted
		q.recvs.posted, q.recvs.head, q.recvs.room = 0, 0, q.config.Caps.RecvWRs
		*q.record = mlx5.DoorbellRecord{}
		return nil
	})
}

// drain takes the CQEs of a QP that has failed or been reset off their rings.
func (q *QP) drain() {
	if state := q.card.Attr.State; q.config.SendCQ != nil && (state == qp.Reset || state >= qp.SQE) {
		q.config.SendCQ.drain()
		q.config.RecvCQ.drain()
	}
}

// Query returns the QP's attributes, with its present state and PSNs.
func (q *QP) Query() qp.Attr {
	q.device.lock()
	defer q.device.unlock()
	return q.card.Query()
}

// PostSend posts all of wrs, or on an error none. A full queue is ENOMEM: its
// entries are freed only as signalled requests are polled.
func (q *QP) PostSend(wrs ...qp.SendWR) error {
	d, caps := q.device, &q.config.Caps
	d.lock()
	defer d.unlock()
	if err := q.checkPost(qp.RTS, caps.SendWRs); err != nil {
		return err
	}
	if used := int(q.sends.posted - q.sends.completed); used+len(wrs) > caps.SendWRs {
		return public(errQueueFull.Because(
			"%d requests were posted, but %d of the send queue's %d are outstanding or unpolled",
			len(wrs), used, caps.SendWRs))
	}
	blocks, posted := q.sends.blocks, q.sends.posted
	for i := range wrs {
		if err := wrs[i].Encode(&d.wqe, q.Number(), q.config.Type, *caps); err != nil {
			q.sends.blocks, q.sends.posted = blocks, posted
			return fmt.Errorf("request %d: %w", i, err)
		}
		d.wqe.Index = q.sends.blocks
		d.bytes = d.wqe.Append(d.bytes[:0], q.config.Type.Layout())
		q.sends.put(d.bytes, &wrs[i])
	}
	q.record.SetSendBlocks(q.sends.blocks)
	q.card.ReadDoorbellRecord()
	if d.fabric.checked {
		d.fabric.host.Checker.Posted(q.card.QP.QP, blocks)
	}
	return nil
}

// PostRecv posts all of wrs, or on an error none. A full queue is ENOMEM.
func (q *QP) PostRecv(wrs ...qp.RecvWR) error {
	d := q.device
	d.lock()
	defer d.unlock()
	if err := q.checkPost(qp.Init, q.config.Caps.RecvWRs); err != nil {
		return err
	}
	err := q.recvs.post(d, wrs)
	if q.card.Attr.State == qp.Error {
		q.card.ProcessDoorbell()
	}
	return err
}

func (q *QP) checkPost(from qp.State, size int) error {
	switch state := q.card.Attr.State; {
	case q.card.Destroyed():
		return public(errClosed.Because("QP %v has been closed", q.Number()))
	case size == 0:
		return public(errNoQueue.Because("QP %v has no queue of its own for these requests", q.Number()))
	case state < from:
		return public(errState.Because("QP %v is in %v, and takes these requests from %v on", q.Number(), state, from))
	}
	return nil
}

func (q *QP) complete(e *mlx5.CQE, c *cq.Completion) {
	switch {
	case !c.Opcode.IsRecv():
		if f := q.device.fabric; f.checked {
			f.host.Checker.Polled(q.card.QP.QP, e.Counter)
		}
		p := q.sends.complete(e.Counter)
		c.ID = p.id
		if p.opcode == qp.LocalInvalidate {
			c.Opcode = cq.LocalInvalidate
		}
	case q.config.SRQ != nil:
		q.config.SRQ.complete(e, c)
	default:
		c.ID = q.recvs.complete(e.Counter)
	}
}

// Attach has a UD QP receive what is sent to a multicast group.
func (q *QP) Attach(group roce.GID) error {
	return q.device.do("ibv_attach_mcast", q.Number(), func() error { return q.card.Attach(group) })
}

// Detach undoes Attach.
func (q *QP) Detach(group roce.GID) error {
	return q.device.do("ibv_detach_mcast", q.Number(), func() error { return q.card.Detach(group) })
}

// Close destroys the QP. Requests that have not completed never do; completions
// that have been produced can still be polled. It fails with EBUSY while the QP is
// attached to a group.
func (q *QP) Close() error {
	d := q.device
	return d.do("ibv_destroy_qp", q.Number(), func() error {
		q.drain()
		if err := d.destroyLocked(q.card, q.mapped); err != nil {
			return err
		}
		q.drain()
		delete(d.queues, q.card.UserIndex)
		return nil
	})
}

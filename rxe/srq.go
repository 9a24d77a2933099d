package rxe

import (
	"cmp"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// SRQConfig describes an SRQ to create.
type SRQConfig struct {
	// WRs and SGEs are the least that it must hold.
	WRs, SGEs int
	// XRCD, if set, is the domain whose QPs it serves. Its receives then complete to CQ.
	XRCD *XRCD
	CQ   *CQ
}

// SRQ is a receive queue that many QPs share.
type SRQ struct {
	device *Device
	card   *ibcore.SRQ
	cq     *CQ // in an XRC domain
	mapped uint64
	recvs  recvQueue
}

// CreateSRQ returns an empty SRQ.
func (pd *PD) CreateSRQ(config SRQConfig) (*SRQ, error) {
	s := &SRQ{device: pd.device, cq: config.CQ}
	return made(s, pd.device.do("ibv_create_srq", 0, func() error {
		if (config.XRCD == nil) != (config.CQ == nil) {
			return errNoQueue.Because("an SRQ has either both an XRC domain and a CQ, or neither")
		}
		err := cmp.Or(checkLimit("WRs", config.WRs, 1, nic.MaxSRQWRs),
			checkLimit("SGEs", config.SGEs, 0, nic.MaxSRQSGEs))
		if err != nil {
			return err
		}
		return s.create(pd, config)
	}))
}

func (s *SRQ) create(pd *PD, config SRQConfig) (err error) {
	d, q := s.device, &s.recvs
	*q = newRecvQueue(config.WRs, config.SGEs, true)
	size := q.shape.Size()
	buf := make([]byte, size+recordSize)
	q.buf, q.record, s.mapped = buf[:size], (*mlx5.DoorbellRecord)(buf[size:]), d.heap.Map(buf)
	for ; int(q.tail) < q.room; q.tail++ {
		mlx5.PutSRQLink(q.entry(q.tail), q.tail+1)
	}

	card := ibcore.SRQConfig{
		Memory:  ring.Memory{Space: d.space, Buffer: s.mapped, Record: s.mapped + uint64(size), Shape: q.shape},
		OnEvent: func(event diag.Async) { d.events.put(Event{Type: EventType(event), SRQ: s}) },
	}
	if config.XRCD != nil {
		card.XRCD, card.CQ, card.UserIndex = config.XRCD.card, config.CQ.card, d.newUserIndex()
	}
	if s.card, err = pd.card.CreateSRQ(card); err != nil {
		d.heap.Unmap(s.mapped)
	} else if s.cq != nil {
		d.queues[card.UserIndex] = s
	}
	return err
}

// Number returns what an XRC sender puts in qp.SendWR.SRQ.
func (s *SRQ) Number() uint32 { return s.card.Number }

// PostRecv posts all of wrs, or on an error none. A full queue is ENOMEM.
func (s *SRQ) PostRecv(wrs ...qp.RecvWR) error {
	s.device.lock()
	defer s.device.unlock()
	if s.card.Destroyed() {
		return public(errClosed.Because("%s has been closed", s.card.String()))
	}
	return s.recvs.post(s.device, wrs)
}

// Arm asks for one SRQLimitReached event, when a message leaves fewer than limit
// receives in the queue.
func (s *SRQ) Arm(limit int) error {
	return s.device.do("ibv_modify_srq", 0, func() error { return s.card.Arm(limit) })
}

func (s *SRQ) complete(e *mlx5.CQE, c *cq.Completion) { c.ID = s.recvs.complete(e.Counter) }

// Close destroys the SRQ. It fails with EBUSY while a QP uses it.
func (s *SRQ) Close() error {
	d := s.device
	return d.do("ibv_destroy_srq", 0, func() error {
		err := d.destroyLocked(s.card, s.mapped)
		if err == nil && s.cq != nil {
			s.cq.drain()
			delete(d.queues, s.card.UserIndex)
		}
		return err
	})
}

// XRCD is an XRC domain: receiving QPs, and the SRQs that their messages may name.
type XRCD struct {
	device *Device
	card   *ibcore.XRCD
}

// AllocXRCD returns a new XRC domain.
func (d *Device) AllocXRCD() (*XRCD, error) {
	x := &XRCD{device: d}
	return made(x, d.do("ibv_open_xrcd", 0, func() (err error) {
		x.card, err = d.ctx.OpenXRCD(ibcore.FileID{}, true, false)
		return err
	}))
}

// CreateQP returns a QP of type qp.XRCRecv, which has no queues.
func (x *XRCD) CreateQP() (*QP, error) {
	q := &QP{device: x.device, config: QPConfig{Type: qp.XRCRecv}}
	return made(q, x.device.do("ibv_create_qp", 0, func() error { return q.create(ibcore.QPConfig{XRCD: x.card}) }))
}

// Close frees the domain. It fails with EBUSY while a QP or an SRQ is in it.
func (x *XRCD) Close() error { return x.device.destroy("ibv_close_xrcd", x.card) }

package rxe

import (
	"context"
	"slices"

	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/roce"
)

// NoticeType is the trap number of an InfiniBand notice.
type NoticeType uint16

// The notices.
const (
	GIDInService    = NoticeType(fabric.GIDInService)    // 64
	GIDOutOfService = NoticeType(fabric.GIDOutOfService) // 65
	GroupCreated    = NoticeType(fabric.GroupCreated)    // 66
	GroupDeleted    = NoticeType(fabric.GroupDeleted)    // 67
)

// Notice says that a port's GID or a multicast group has come or gone.
type Notice struct {
	Type NoticeType
	GID  roce.GID
	// Missed counts the notices just before this one that were not read in time.
	Missed int
}

// Subscription is a stream of notices.
type Subscription struct {
	device *Device
	box    mailbox[Notice]
	cancel func()
}

// Subscribe starts following the notices of the device's partitions. It hears of a
// group in any partition that it belongs to, even as a limited member, and of a
// port that it shares a partition with, where one of the two is a full member.
func (d *Device) Subscribe() *Subscription {
	d.lock()
	defer d.unlock()
	s := &Subscription{device: d}
	s.box.err = public(d.ctx.Failure())
	s.cancel = d.fabric.host.Notices.Subscribe(func(n fabric.Notice) {
		if n.Reaches(d.card.PKeys) && s.box.err == nil {
			s.box.put(Notice{Type: NoticeType(n.Kind), GID: n.GID})
		}
	})
	d.notices = append(d.notices, s)
	return s
}

// Next waits for a notice. The latest 1024 are kept. Once the subscription or its
// device has ended and all are read, it returns why.
func (s *Subscription) Next(ctx context.Context) (Notice, error) {
	notice, missed, err := s.box.take(ctx, s.device.fabric)
	notice.Missed = missed
	return notice, err
}

// Close ends the subscription.
func (s *Subscription) Close() error {
	d := s.device
	d.lock()
	defer d.unlock()
	s.cancel()
	s.box.end(public(errClosed.Because("the subscription has been closed")))
	d.notices = slices.DeleteFunc(d.notices, func(other *Subscription) bool { return other == s })
	return nil
}

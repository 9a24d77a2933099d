package fabric

import (
	"slices"
	"time"

	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/roce"
)

// NoticeKind is the trap number of an InfiniBand notice.
type NoticeKind uint16

// The notices that a fabric gives.
const (
	GIDInService NoticeKind = iota + 64
	GIDOutOfService
	GroupCreated
	GroupDeleted
)

// Notice says that a port's GID or a multicast group has come or gone. It holds
// its own copy of the keys, since their holder may be gone by now.
type Notice struct {
	Time   time.Duration
	Kind   NoticeKind
	GID    roce.GID    // the port's, or the group's
	Device string      // the port's, or that of the group's first or last member
	PKeys  []roce.PKey // the port's, or the group's one
}

// Reaches reports whether a subscriber that has keys hears of n. A group is known
// to every member of its partition, even if both are limited; a port, only to
// those that can talk to it.
func (n *Notice) Reaches(keys []roce.PKey) bool {
	return slices.ContainsFunc(keys, func(k roce.PKey) bool {
		if n.Kind >= GroupCreated {
			return k.Partition() == n.PKeys[0].Partition()
		}
		return slices.ContainsFunc(n.PKeys, k.Matches)
	})
}

func (f *Fabric) noteGID(c *nic.Card, gid roce.GID, inService bool) {
	if inService {
		f.notify(c, GIDInService, gid, c.PKeys...)
	} else {
		f.notify(c, GIDOutOfService, gid, c.PKeys...)
	}
}

func (f *Fabric) notify(c *nic.Card, kind NoticeKind, gid roce.GID, keys ...roce.PKey) {
	f.Notices.Publish(Notice{f.Timers.Now(), kind, gid, c.Name, keys})
}

package host

import (
	"net/netip"

	"github.com/rxed/rxed/internal/kernel/quota"
	"github.com/rxed/rxed/tap"
)

// limitedGroups is a UDP link, which opens a socket for each multicast group. Clients
// share groups, so all groups together get the descriptors of one client.
type limitedGroups struct {
	tap.Link
	descriptors quota.Descriptors
}

func (l *limitedGroups) Join(group netip.Addr) error {
	if err := l.descriptors.Take(1); err != nil {
		return err
	}
	err := l.Link.Join(group)
	if err != nil {
		l.descriptors.Return(1)
	}
	return err
}

func (l *limitedGroups) Leave(group netip.Addr) {
	l.Link.Leave(group)
	l.descriptors.Return(1)
}

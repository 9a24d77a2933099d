package netdev

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// Carrier is the state of an interface.
type Carrier uint8

// An interface is Up while it is enabled and its cable, or the other end of its pair, is too.
const (
	Up Carrier = iota
	Down
	Gone // deleted, or moved to another network namespace
)

func carrierOf(link unix.IfInfomsg) Carrier {
	const up = unix.IFF_UP | unix.IFF_LOWER_UP
	if link.Flags&up != up {
		return Down
	}
	return Up
}

func (s *Stack) link(ifindex int) (unix.IfInfomsg, error) {
	link, _, err := get(s, unix.RTM_GETLINK, unix.IfInfomsg{Index: int32(ifindex)})
	return link, err
}

// WatchCarrier calls update for each of some interfaces before it returns. Until Close, it
// then calls it from a goroutine whenever any interface may have changed. It is called once.
func (s *Stack) WatchCarrier(ifindexes []int, update func(ifindex int, c Carrier)) {
	readAll := func() {
		for _, ifindex := range ifindexes {
			if link, err := s.link(ifindex); err == nil {
				update(ifindex, carrierOf(link))
			} else if errors.Is(err, unix.ENODEV) {
				update(ifindex, Gone)
			}
		}
	}
	readAll()
	s.watching.Go(func() {
		for {
			messages, err := s.changes.Receive()
			if errors.Is(err, unix.ENOBUFS) { // some were lost
				readAll()
			} else if err != nil {
				return
			}
			for _, m := range messages {
				var link unix.IfInfomsg
				switch _, err := binary.Decode(m.Data, binary.NativeEndian, &link); {
				case err != nil || link.Family != unix.AF_UNSPEC: // a bridge tells of its ports in the same way
				case m.Header.Type == unix.RTM_DELLINK:
					update(int(link.Index), Gone)
				default:
					update(int(link.Index), carrierOf(link))
				}
			}
		}
	})
}

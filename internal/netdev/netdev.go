// Package netdev asks the host's IP stack what Linux's RDMA core asks it.
//
// A RoCE port is one half of a network interface, a struct net_device. It has the interface's
// addresses and carrier, and Linux finds the way to a peer in the same tables of routes and
// neighbours as for any packet. rxed reads those through rtnetlink, which needs no privilege.
//
// Start with Stack.
package netdev

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// A Stack is the IP stack of the network namespace in which it was opened. Its methods
// may be called from any goroutine.
type Stack struct {
	queries, changes *netlink.Conn
	watching         sync.WaitGroup
}

// Open returns the calling thread's Stack.
func Open() (*Stack, error) {
	queries, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, fmt.Errorf("open rtnetlink: %w", err)
	}
	changes, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: unix.RTMGRP_LINK})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("watch the network interfaces: %w", err), queries.Close())
	}
	return &Stack{queries: queries, changes: changes}, nil
}

// Close waits for the last call of a watcher. A nil Stack has nothing to close.
func (s *Stack) Close() {
	if s != nil {
		_, _ = s.changes.Close(), s.queries.Close() // nothing was written that could be lost
		s.watching.Wait()
	}
}

// get asks for one entry of a table. Its request and its reply both start with a Header.
func get[Header any](s *Stack, kind netlink.HeaderType, request Header, attrs ...netlink.Attribute) (
	reply Header, replyAttrs *netlink.AttributeDecoder, err error,
) {
	data, _ := binary.Append(nil, binary.NativeEndian, request) // it has a fixed size
	encoded, err := netlink.MarshalAttributes(attrs)
	if err != nil {
		return reply, nil, err
	}
	replies, err := s.queries.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request}, Data: append(data, encoded...),
	})
	if err != nil {
		return reply, nil, err
	}
	size, err := binary.Decode(replies[0].Data, binary.NativeEndian, &reply)
	if err != nil {
		return reply, nil, err
	}
	replyAttrs, err = netlink.NewAttributeDecoder(replies[0].Data[size:])
	return reply, replyAttrs, err
}

// Package cm is the wire format of the InfiniBand communication manager: the
// management datagrams that two ports exchange on QP1 to set up a connection,
// to take it down, or to find the datagram QP behind a service.
//
// To connect from Go, use Dial and Listen in package rxe.
package cm

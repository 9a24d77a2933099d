// Package cm is the wire format of the InfiniBand communication manager (CM).
//
// Two queue pairs (QPs) can talk only once each knows the other's number and first
// packet sequence number. So every port has one well-known datagram QP, QP1, on
// which the two sides exchange management datagrams (MADs) of 256 bytes: REQ, REP
// and RTU to set up a connection, DREQ and DREP to take it down, and service ID
// resolution (SIDR) to find the datagram QP behind a service.
//
// Start with message.go; codec.go has the bytes.
//
// To connect from Go, use Dial and Listen in package rxe.
package cm

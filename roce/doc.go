// Package roce is the wire format of RDMA over Converged Ethernet, version 2
// (RoCEv2): InfiniBand's transport headers in UDP over IPv4 or IPv6.
//
//	IP | UDP | base transport header | extended headers | payload | pad | ICRC
//
// The base transport header (BTH) names the destination queue pair (QP) and has a
// packet sequence number (PSN). Its opcode decides which extended headers follow.
// The invariant CRC (ICRC) covers all that no router changes, including most of the
// IP header, so a packet here is always a whole IP datagram.
//
// Start with opcode.go, then headers.go and packet.go. Decoding and encoding
// allocate nothing.
package roce

// Port is the UDP destination port of every RoCEv2 packet.
const Port = 4791

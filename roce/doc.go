// Package roce is the RoCEv2 wire format: InfiniBand transport headers in UDP
// over IPv4 or IPv6, closed by an invariant CRC.
//
// A packet is always a whole IP datagram, because the ICRC covers the IP
// header. Decoding and encoding allocate nothing.
package roce

// Port is the UDP destination port of every RoCEv2 packet.
const Port = 4791

package ethernet

import (
	"math"
	"math/bits"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
)

// The offloads are the work on a frame that a driver leaves to the card.

// MaxSend is the size of the largest TCP segment that a WQE can have cut into frames.
const MaxSend = 1 << 18

// sum returns the ones' complement sum of start and of b's 16-bit words (RFC 1071).
func sum(start uint64, b []byte) uint16 {
	var tail [8]byte
	total, carry := start, uint64(0)
	for ; len(b) >= len(tail); b = b[len(tail):] {
		total, carry = bits.Add64(total, be.Uint64(b), carry)
	}
	copy(tail[:], b)
	total, carry = bits.Add64(total, be.Uint64(tail[:]), carry)
	total = total>>32 + total&math.MaxUint32 + carry
	for total > math.MaxUint16 {
		total = total>>16 + total&math.MaxUint16
	}
	return uint16(total)
}

// payloadSum is the sum that a checksum in the IP packet's payload must bring to all ones.
func (f *frame) payloadSum(payload []byte) uint16 {
	pseudoHeader := uint64(sum(uint64(f.protocol)+uint64(len(payload)), f.addresses))
	return sum(pseudoHeader, payload)
}

// fillChecksums computes those that a WQE asks for, if the frame has them.
func (f *frame) fillChecksums(e *mlx5.EthernetSegment) {
	if e.IPChecksum && f.ip != nil && f.is4() {
		be.PutUint16(f.ip[ipv4Sum:], 0)
		be.PutUint16(f.ip[ipv4Sum:], ^sum(0, f.ip[:f.payloadAt]))
	}
	payload := f.transport()
	if !e.L4Checksum || payload == nil {
		return
	}
	field := payload[udpSum:]
	if f.protocol == protocolTCP {
		field = payload[tcpSum:]
	}
	be.PutUint16(field, 0)
	checksum := ^f.payloadSum(payload)
	if checksum == 0 && f.protocol == protocolUDP {
		checksum = math.MaxUint16 // 0 would say that there is none
	}
	be.PutUint16(field, checksum)
}

// describe returns what a CQE says of the frame's layers and checksums.
func (f *frame) describe() mlx5.FrameInfo {
	info := mlx5.FrameInfo{Flags: mlx5.FrameL2OK}
	switch {
	case f.ip == nil:
		return info
	case !f.is4():
		info.Flags |= mlx5.FrameIPv6 | mlx5.FrameL3OK
	case sum(0, f.ip[:f.payloadAt]) == math.MaxUint16:
		info.Flags |= mlx5.FrameIPv4 | mlx5.FrameL3OK
	default:
		info.Flags |= mlx5.FrameIPv4
	}
	info.Checksum = sum(0, f.packet())
	if payload := f.transport(); payload != nil {
		if f.protocol == protocolTCP {
			info.Flags |= mlx5.FrameTCP
		} else {
			info.Flags |= mlx5.FrameUDP
		}
		if f.payloadSum(payload) == math.MaxUint16 {
			info.Flags |= mlx5.FrameL4OK
		}
	}
	return info
}

// segment is large send offload (LSO). It cuts one TCP segment into frames with at most
// mss bytes of it each, and the headers that TCP would have given them. They are made
// in scratch, one after another.
func (f *frame) segment(mss int, scratch []byte, send func([]byte)) *diag.Failure {
	const maxFrames = 2048
	if f.ip == nil || f.protocol != protocolTCP || len(f.ip) < f.payloadAt+tcpLen {
		return errBadWQE.Because("%v asks to cut up a frame that is not TCP", mlx5.OpLSO)
	}
	ipAt := len(f.bytes) - len(f.ip)
	tcpAt := ipAt + f.payloadAt
	dataAt := min(tcpAt+max(4*int(f.bytes[tcpAt+tcpDataOffset]>>4), tcpLen), len(f.bytes))
	headers, data := f.bytes[:dataAt], f.bytes[dataAt:]
	if len(data) > maxFrames*mss {
		return errBadWQE.Because("an mss of %d would cut %d bytes into more than %d frames", mss, len(data), maxFrames)
	}
	for nth, offset := 0, 0; nth == 0 || offset < len(data); nth, offset = nth+1, offset+mss {
		end := min(offset+mss, len(data))
		scratch = append(append(scratch[:0], headers...), data[offset:end]...)
		ip, tcp := scratch[ipAt:], scratch[tcpAt:]
		if f.is4() {
			be.PutUint16(ip[ipv4Length:], uint16(len(ip)))
			be.PutUint16(ip[ipv4ID:], be.Uint16(ip[ipv4ID:])+uint16(nth))
		} else {
			be.PutUint16(ip[ipv6Length:], uint16(len(ip)-ipv6Len))
		}
		be.PutUint32(tcp[tcpSequence:], be.Uint32(tcp[tcpSequence:])+uint32(offset))
		if nth > 0 {
			tcp[tcpFlags] &^= tcpCWR
		}
		if end < len(data) {
			tcp[tcpFlags] &^= tcpFIN | tcpPSH
		}
		send(scratch)
	}
	return nil
}

package mlx5

// EthernetSegment is struct mlx5_wqe_eth_seg: what the card is to do to a frame.
// The frame is Headers and then the WQE's data.
type EthernetSegment struct {
	Headers                []byte // carried in the WQE; OpLSO repeats them in each frame
	MSS                    uint16 // for OpLSO: the most TCP payload in one frame
	VLAN                   uint16 // the tag to insert, if InsertVLAN; there are then no Headers
	InsertVLAN             bool
	IPChecksum, L4Checksum bool // fill in the checksum of IPv4, and of TCP or UDP
}

// Offsets and bits in struct mlx5_wqe_eth_seg.
const (
	ethCSFlags        = 4
	ethMSS            = 6
	ethInlineHdrSz    = 12
	ethInlineHdrStart = 14 // or the VLAN tag

	ethL3Csum        uint8 = 1 << 6
	ethL4Csum        uint8 = 1 << 7
	ethInsertVLAN          = 1 << 15 // in inline_hdr_sz
	ethInlineHdrMask       = 1<<10 - 1
)

func (e *EthernetSegment) decode(r *cursor) error {
	if len(r.rest) < SegmentSize {
		return r.tooSmall("Ethernet")
	}
	flags, size := r.rest[ethCSFlags], be.Uint16(r.rest[ethInlineHdrSz:])
	*e = EthernetSegment{
		IPChecksum: flags&ethL3Csum != 0, L4Checksum: flags&ethL4Csum != 0, MSS: be.Uint16(r.rest[ethMSS:]),
	}
	if r.ctrl.Opcode == OpLSO && e.MSS == 0 {
		return fieldError("mss", "is 0, so %v cannot cut the data into frames", OpLSO)
	}
	if size&ethInsertVLAN != 0 {
		e.InsertVLAN, e.VLAN = true, be.Uint16(r.take(SegmentSize)[ethInlineHdrStart:])
		return nil
	}
	n, room := int(size&ethInlineHdrMask), len(r.rest)-ethInlineHdrStart
	if n > room {
		return fieldError("inline_hdr_sz", "is %d, but ds %d leaves room for %d", n, r.ctrl.Size, room)
	}
	b := r.take(roundUp(ethInlineHdrStart+n, SegmentSize))
	if n > 0 {
		e.Headers = b[ethInlineHdrStart:][:n]
	}
	return nil
}

func (e *EthernetSegment) append(b []byte) []byte {
	size, tail := uint16(len(e.Headers)), e.Headers
	if e.InsertVLAN {
		size, tail = ethInsertVLAN, []byte{byte(e.VLAN >> 8), byte(e.VLAN)}
	}
	b, segment := extend(b, roundUp(ethInlineHdrStart+len(tail), SegmentSize))
	segment[ethCSFlags] = bitIf(e.IPChecksum, ethL3Csum) | bitIf(e.L4Checksum, ethL4Csum)
	be.PutUint16(segment[ethMSS:], e.MSS)
	be.PutUint16(segment[ethInlineHdrSz:], size)
	copy(segment[ethInlineHdrStart:], tail)
	return b
}

// FrameInfo is what the CQE of an Ethernet receive says about the frame.
type FrameInfo struct {
	Hash     uint32 // of its flow, by which the card chose the queue
	Checksum uint16 // the ones' complement sum of all after the Ethernet header
	VLAN     uint16 // the tag, if FrameVLANStripped
	Flags    FrameFlags
}

// FrameFlags is the bytes hds_ip_ext and l4_hdr_type_etc of a CQE.
type FrameFlags uint16

// The flags. Those within FrameL3 exclude each other, as do those within FrameL4.
const (
	FrameVLANStripped FrameFlags = 1 << 0

	FrameL3   FrameFlags = 3 << 2
	FrameIPv6 FrameFlags = 1 << 2
	FrameIPv4 FrameFlags = 2 << 2

	FrameL4  FrameFlags = 7 << 4
	FrameTCP FrameFlags = 1 << 4 // without ACK; 3 is an ACK alone, and 4 an ACK with data
	FrameUDP FrameFlags = 2 << 4

	// The header of each layer, with its checksum, is good.
	FrameL2OK FrameFlags = 1 << 8
	FrameL3OK FrameFlags = 1 << 9
	FrameL4OK FrameFlags = 1 << 10
)

func (f *FrameInfo) decode(cqe []byte) {
	f.Hash, f.Checksum = be.Uint32(cqe[cqeRSSHashResult:]), be.Uint16(cqe[cqeCheckSum:])
	f.Flags, f.VLAN = FrameFlags(be.Uint16(cqe[cqeHdsIPExt:])), be.Uint16(cqe[cqeVLANInfo:])
}

func (f *FrameInfo) put(cqe []byte) {
	be.PutUint32(cqe[cqeRSSHashResult:], f.Hash)
	be.PutUint16(cqe[cqeCheckSum:], f.Checksum)
	be.PutUint16(cqe[cqeHdsIPExt:], uint16(f.Flags))
	be.PutUint16(cqe[cqeVLANInfo:], f.VLAN)
}

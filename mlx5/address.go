package mlx5

// AV is an address vector, struct mlx5_wqe_av as RoCE fills it: where a datagram
// goes, or a request of a dynamically connected (DC) initiator.
type AV struct {
	QKey         uint32 // in the Datagram layout
	DestQP       uint32 // or the number of a DC target
	SL           uint8
	SrcPort      uint16 // of UDP
	TrafficClass uint8
	HopLimit     uint8
	GIDIndex     uint8
	FlowLabel    uint32
	GID          [16]byte
	MAC          [6]byte // of the next hop
	DCKey        uint64  // in the Dynamic layout: the target's access key
}

// Offsets in struct mlx5_wqe_av, which starts with either key.
const (
	avDQPDCT     = 8
	avStatRateSL = 12
	avRLID       = 14 // on RoCE, the UDP source port
	avRMAC       = 20
	avTClass     = 26
	avHopLimit   = 27
	avGRHGIDFL   = 28
	avRGID       = 32
	avSize       = 48

	avExtended      = 0x80 // in the top byte of dqp_dct; without it there is no GID
	avGIDIndexShift = 20
	avFlowLabel     = 1<<20 - 1
)

func (a *AV) decode(r *cursor, layout Layout) error {
	if len(r.rest) > 0 && r.rest[avDQPDCT]&avExtended == 0 {
		return fieldError("dqp_dct", "lacks MLX5_EXTENDED_UD_AV: a compact address vector has no GID, which RoCE needs")
	}
	b := r.take(avSize)
	if b == nil {
		return r.tooSmall("datagram")
	}
	route := be.Uint32(b[avGRHGIDFL:])
	*a = AV{
		DestQP: get24(b[avDQPDCT:]), SL: b[avStatRateSL] >> 1 & 7, SrcPort: be.Uint16(b[avRLID:]),
		MAC: [6]byte(b[avRMAC:]), TrafficClass: b[avTClass], HopLimit: b[avHopLimit],
		GIDIndex: uint8(route >> avGIDIndexShift), FlowLabel: route & avFlowLabel, GID: [16]byte(b[avRGID:]),
	}
	if layout == Dynamic {
		a.DCKey = be.Uint64(b)
	} else {
		a.QKey = be.Uint32(b)
	}
	return nil
}

func (a *AV) append(b []byte, layout Layout) []byte {
	b, av := extend(b, avSize)
	if layout == Dynamic {
		be.PutUint64(av, a.DCKey)
	} else {
		be.PutUint32(av, a.QKey)
	}
	put24(av[avDQPDCT:], avExtended, a.DestQP)
	av[avStatRateSL], av[avTClass], av[avHopLimit] = a.SL&7<<1, a.TrafficClass, a.HopLimit
	be.PutUint16(av[avRLID:], a.SrcPort)
	copy(av[avRMAC:], a.MAC[:])
	be.PutUint32(av[avGRHGIDFL:], uint32(a.GIDIndex)<<avGIDIndexShift|a.FlowLabel&avFlowLabel)
	copy(av[avRGID:], a.GID[:])
	return b
}

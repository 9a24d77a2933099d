package decode

import (
	"errors"
	"fmt"
	"math/bits"
	"time"
)

// Types of pcapng block.
const (
	blockSection   = 0x0a0d0d0a
	blockInterface = 1
	blockOldPacket = 2
	blockSimple    = 3
	blockEnhanced  = 6
)

const maxInterfaces = 1 << 16

var errShortBlock = errors.New("a block is too short for its contents")

type pcapngReader struct {
	records
	interfaces []pcapngInterface
}

type pcapngInterface struct {
	link           linkType
	snapLen        uint32
	ticksPerSecond uint64
	offset         int64 // seconds
}

func (r *pcapngReader) next() (frame, error) {
	for {
		kind, body, err := r.block()
		if err != nil {
			return frame{}, err
		}
		switch kind {
		case blockSection:
			r.interfaces = r.interfaces[:0]
		case blockInterface:
			if err := r.addInterface(body); err != nil {
				return frame{}, err
			}
		case blockEnhanced, blockOldPacket:
			return r.packet(kind, body)
		case blockSimple:
			return r.simplePacket(body)
		}
	}
}

func (r *pcapngReader) block() (kind uint32, body []byte, err error) {
	const overhead, byteOrderMagic = 12, 0x1a2b3c4d
	h, err := r.header(overhead)
	if err != nil {
		return 0, nil, err
	}
	if be.Uint32(h) == blockSection {
		r.order = le
		if le.Uint32(h[8:]) != byteOrderMagic {
			r.order = be
		}
		if r.order.Uint32(h[8:]) != byteOrderMagic {
			return 0, nil, errors.New("a section has no byte order mark")
		}
	}
	kind, size := r.order.Uint32(h), r.order.Uint32(h[4:])
	if size < overhead {
		return 0, nil, errShortBlock
	}
	b, err := r.take(uint64(size))
	if err != nil {
		return 0, nil, err
	}
	if again := r.order.Uint32(b[size-4:]); again != size {
		return 0, nil, fmt.Errorf("a block gives its size as both %d and %d", size, again)
	}
	return kind, b[8 : size-4], nil
}

func (r *pcapngReader) addInterface(b []byte) error {
	const fixedLen, optionResolution, optionOffset = 8, 9, 14
	if len(b) < fixedLen {
		return errShortBlock
	}
	if len(r.interfaces) == maxInterfaces {
		return fmt.Errorf("a section has more than %d interfaces", maxInterfaces)
	}
	ifc := pcapngInterface{link: linkType(r.order.Uint16(b)), snapLen: r.order.Uint32(b[4:]), ticksPerSecond: 1e6}
	for b = b[fixedLen:]; len(b) >= 4; {
		code, n := r.order.Uint16(b), int(r.order.Uint16(b[2:]))
		b = b[4:]
		if n > len(b) {
			return errShortBlock
		}
		switch {
		case code == optionResolution && n == 1:
			ifc.ticksPerSecond = ticksPerSecond(b[0])
			if ifc.ticksPerSecond == 0 {
				return fmt.Errorf("an interface has the impossible time resolution %#x", b[0])
			}
		case code == optionOffset && n == 8:
			ifc.offset = int64(r.order.Uint64(b))
		}
		b = b[min(n+-n&3, len(b)):]
	}
	r.interfaces = append(r.interfaces, ifc)
	return nil
}

// ticksPerSecond reads if_tsresol, a power of two or of ten. It gives 0 on overflow.
func ticksPerSecond(resolution byte) uint64 {
	const powerOfTwo, maxPowerOfTen = 0x80, 19
	if resolution&powerOfTwo != 0 {
		return 1 << (resolution &^ powerOfTwo)
	}
	if resolution > maxPowerOfTen {
		return 0
	}
	ticks := uint64(1)
	for range resolution {
		ticks *= 10
	}
	return ticks
}

func (r *pcapngReader) interfaceAt(id uint32) (*pcapngInterface, error) {
	if uint64(id) >= uint64(len(r.interfaces)) {
		return nil, fmt.Errorf("a packet names interface %d, and there are %d", id, len(r.interfaces))
	}
	return &r.interfaces[id], nil
}

func (r *pcapngReader) packet(kind uint32, b []byte) (frame, error) {
	const fixedLen = 20
	if len(b) < fixedLen || uint64(r.order.Uint32(b[12:])) > uint64(len(b)-fixedLen) {
		return frame{}, errShortBlock
	}
	id := r.order.Uint32(b)
	if kind == blockOldPacket {
		id = uint32(r.order.Uint16(b))
	}
	ifc, err := r.interfaceAt(id)
	if err != nil {
		return frame{}, err
	}
	ticks := uint64(r.order.Uint32(b[4:]))<<32 | uint64(r.order.Uint32(b[8:]))
	hi, lo := bits.Mul64(ticks%ifc.ticksPerSecond, uint64(time.Second))
	nanoseconds, _ := bits.Div64(hi, lo, ifc.ticksPerSecond)
	when := time.Unix(int64(ticks/ifc.ticksPerSecond)+ifc.offset, int64(nanoseconds))
	return frame{when, ifc.link, b[fixedLen:][:r.order.Uint32(b[12:])]}, nil
}

func (r *pcapngReader) simplePacket(b []byte) (frame, error) {
	if len(b) < 4 {
		return frame{}, errShortBlock
	}
	ifc, err := r.interfaceAt(0)
	if err != nil {
		return frame{}, err
	}
	n := min(r.order.Uint32(b), uint32(len(b)-4))
	if ifc.snapLen != 0 {
		n = min(n, ifc.snapLen)
	}
	return frame{link: ifc.link, data: b[4:][:n]}, nil
}

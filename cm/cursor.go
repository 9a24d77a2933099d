package cm

import "github.com/rxed/rxed/roce"

// cursor walks a datagram's big-endian bit fields in order. It copies each to
// a variable or, when writing, from one into zeroed bytes.
type cursor struct {
	mad     []byte
	bit     int
	writing bool
}

func (c *cursor) skip(bits int) { c.bit += bits }

func field[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *cursor, bits int, v *T) {
	var read uint64
	for bits > 0 {
		b, room := &c.mad[c.bit/8], 8-c.bit%8
		n := min(bits, room)
		bits, c.bit = bits-n, c.bit+n
		mask := byte(1<<n - 1)
		if c.writing {
			*b |= byte(uint64(*v)>>bits) & mask << (room - n)
		} else {
			read = read<<n | uint64(*b>>(room-n)&mask)
		}
	}
	if !c.writing {
		*v = T(read)
	}
}

// part is a field that holds the bits of v from shift up.
func (c *cursor) part(bits int, v *uint32, shift int) {
	piece := *v >> shift
	field(c, bits, &piece)
	if !c.writing {
		*v |= piece << shift
	}
}

func (c *cursor) flag(v *bool) {
	var bit uint8
	if *v {
		bit = 1
	}
	field(c, 1, &bit)
	if !c.writing {
		*v = bit == 1
	}
}

func (c *cursor) gid(g *roce.GID) {
	for i := range g {
		field(c, 8, &g[i])
	}
}

func (c *cursor) bytes(n int, v *[]byte) {
	room := c.mad[c.bit/8:][:n:n]
	c.skip(8 * n)
	if c.writing {
		copy(room, *v)
	} else {
		*v = room
	}
}

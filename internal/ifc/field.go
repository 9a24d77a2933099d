// Package ifc is the interface between a ConnectX's firmware and its driver, as
// Linux's mlx5_ifc.h describes it. It holds layouts and numbers, and no behaviour.
//
// A driver creates, changes and destroys the card's objects with commands. A
// command is an input mailbox, which starts with an Opcode, and an output mailbox,
// which starts with a Status. Most inputs hold a context: all that the card knows
// about one queue or key. The kernel puts mailboxes in the card's command queue
// (pci.go); a program hands them to the kernel through DEVX, the interface for
// direct access to firmware.
//
// Mailboxes are big-endian, and their fields ignore byte boundaries. So each
// structure is a variable whose members are Fields, which read and write bytes:
//
//	qpc := ifc.CreateQPIn.QPC.Bytes(in)
//	pd := ifc.QPC.PD.Get32(qpc)
//
// Start with mailbox.go, and then qp.go. A field's tag gives its name in the
// header, its offset and its width, both in bits. A from tag names the copy of the
// header that has a field which Linux's lacks.
package ifc

import (
	"reflect"
	"strconv"
	"strings"
)

// Struct is what every layout says about itself.
type Struct struct {
	Name string // in the header, without mlx5_ifc_ and _bits
	Size int    // in bytes, up to any list that ends it
}

// A Field is a run of bits in a structure. Bit 0 is the top bit of byte 0.
//
// No method reaches past the end of the bytes that it is given, since their
// length is the driver's choice: what is missing reads as 0, and is not written.
type Field struct {
	parent, name  string
	offset, width int
	open          bool // it is a list, or ends with one, that runs to the end of the mailbox
}

// Name returns the field's name in the header, such as log_sq_size.
func (f Field) Name() string { return f.name }

// String returns the name with its structure's, such as qpc.log_sq_size.
func (f Field) String() string { return f.parent + "." + f.name }

// Offset returns the byte in which the field starts.
func (f Field) Offset() int { return f.offset / 8 }

// End returns how many bytes a structure needs to hold the field or, of a list, its first element.
func (f Field) End() int { return (f.offset + f.width + 7) / 8 }

// Max returns the largest value that fits the field.
func (f Field) Max() uint64 { return 1<<f.width - 1 }

// Get returns the value of a field of up to 64 bits.
func (f Field) Get(b []byte) (v uint64) {
	for i := f.Offset(); i < f.End(); i++ {
		v <<= 8
		if i < len(b) {
			v |= uint64(b[i])
		}
	}
	return v >> f.shift() & f.Max()
}

// Get32 is Get for a field of up to 32 bits.
func (f Field) Get32(b []byte) uint32 { return uint32(f.Get(b)) }

// IsSet reports whether the field is not 0.
func (f Field) IsSet(b []byte) bool { return f.Get(b) != 0 }

// Set stores as many low bits of v as the field holds.
func (f Field) Set(b []byte, v uint64) {
	mask := f.Max() << f.shift()
	v = v << f.shift() & mask
	for i := f.End() - 1; i >= f.Offset(); i-- {
		if i < len(b) {
			b[i] = b[i]&^byte(mask) | byte(v)
		}
		v, mask = v>>8, mask>>8
	}
}

// SetBool stores 1 or 0.
func (f Field) SetBool(b []byte, on bool) {
	if on {
		f.Set(b, 1)
	} else {
		f.Set(b, 0)
	}
}

// shift is the number of bits that follow the field in its last byte.
func (f Field) shift() int { return -(f.offset + f.width) & 7 }

// Bytes returns the part of b that holds a structure within a structure, a wide
// field such as a GID, or a list. It is short if b is.
func (f Field) Bytes(b []byte) []byte {
	end := min(f.End(), len(b))
	if f.open {
		end = len(b)
	}
	return b[min(f.Offset(), end):end:end]
}

// Len returns how many whole elements of a list b holds.
func (f Field) Len(b []byte) int { return len(f.Bytes(b)) * 8 / f.width }

// At returns element i of a list.
func (f Field) At(i int) Field {
	f.offset += i * f.width
	f.open = false
	return f
}

// layouts is all that define has made, for the tests.
var layouts []any

// define fills a layout from its tags, so that each field is spelled out once.
func define[T any]() *T {
	layout := new(T)
	v := reflect.ValueOf(layout).Elem()
	var parent string
	for i := range v.NumField() {
		tag := strings.Split(v.Type().Field(i).Tag.Get("ifc"), ",")
		switch member := v.Field(i).Addr().Interface().(type) {
		case *Struct:
			parent = tag[0]
			*member = Struct{Name: parent, Size: number(tag[1]) / 8}
		case *Field:
			*member = Field{parent, tag[0], number(tag[1]), number(tag[2]), len(tag) > 3}
		}
	}
	layouts = append(layouts, layout)
	return layout
}

func number(s string) int {
	n, err := strconv.ParseInt(s, 0, 0)
	if err != nil {
		panic(err) // a mistyped tag, which stops every test
	}
	return int(n)
}

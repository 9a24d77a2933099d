// Package codec turns the structures of package abi into bytes, and back. It stands for
// Linux's copy_from_user and copy_to_user of a structure that has grown over the years, so
// that a library may be older or newer than the kernel.
//
// Start with Decode.
package codec

import "encoding/binary"

// Decode reads a T. What b lacks of it, as from an older library, is zero.
func Decode[T any](b []byte) (v T) {
	DecodeInto(b, &v)
	return v
}

// DecodeInto is Decode for a pointer or a slice.
func DecodeInto(b []byte, v any) {
	_, _ = binary.Decode(Resize(b, binary.Size(v)), binary.NativeEndian, v) // that is long enough
}

// Encode returns v as it lies in a program's memory.
func Encode(v any) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, v) // every abi type has a fixed size
	return b
}

// Resize returns n bytes: those of b, and then zeros.
func Resize(b []byte, n int) []byte {
	sized := make([]byte, n)
	copy(sized, b)
	return sized
}

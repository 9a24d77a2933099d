// Package mlx5 is the memory layout that a ConnectX shares with its driver.
//
// A program asks for work by writing a work queue entry (WQE) into a ring in its
// own memory: the send or receive queue of a queue pair (QP), or a shared receive
// queue (SRQ). It stores the ring's new end in a doorbell record. The card reports
// each result by writing a completion queue entry (CQE) into another ring, the
// completion queue (CQ). All of it is big-endian on every host.
//
// Start with segment.go and send.go, then cqe.go. The files from umr.go to
// signature.go are about WQEs that change a memory key and send nothing. Names in
// comments and errors are those of rdma-core's mlx5dv.h.
package mlx5

import "encoding/binary"

var be = binary.BigEndian

const mask24 = 1<<24 - 1

// get24 and put24 handle a 24-bit number in the low bytes of a word.
func get24(b []byte) uint32 { return be.Uint32(b) & mask24 }

func put24(b []byte, top byte, low uint32) { be.PutUint32(b, uint32(top)<<24|low&mask24) }

func appendZeros(b []byte, n int) []byte { return append(b, make([]byte, n)...) }

// extend appends n zeros to b, and also returns them, to be filled.
func extend(b []byte, n int) (whole, added []byte) {
	b = appendZeros(b, n)
	return b, b[len(b)-n:]
}

// roundUp rounds n up to a multiple of unit, a power of two.
func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// bitIf returns bit if it is to be set, and otherwise 0.
func bitIf[T ~uint8 | ~uint16 | ~uint32](set bool, bit T) T {
	if set {
		return bit
	}
	return 0
}

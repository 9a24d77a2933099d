// Package mlx5 is the memory layout that a ConnectX shares with its driver:
// work queue entries (WQEs), completion queue entries (CQEs), doorbell records
// and the rings that hold them. All of it is big-endian on every host.
package mlx5

import "encoding/binary"

var be = binary.BigEndian

const mask24 = 1<<24 - 1

func append24(b []byte, top byte, low uint32) []byte {
	return be.AppendUint32(b, uint32(top)<<24|low&mask24)
}

func appendZeros(b []byte, n int) []byte { return append(b, make([]byte, n)...) }

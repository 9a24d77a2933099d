//go:build !amd64

package roce

import "hash/crc32"

// bulkCRC is crc32.Update without the inversions.
func bulkCRC(crc uint32, b []byte) uint32 { return ^crc32.Update(^crc, crc32.IEEETable, b) }

//go:build !amd64

package roce

// accelerated says that package crc32 has instructions to use, as on arm64 and s390x.
const accelerated = true

func foldBulk(crc uint32, b, variant []byte) (uint32, []byte) { return foldPortably(crc, b, variant) }

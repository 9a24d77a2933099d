//go:build !amd64

package roce

func foldBulk(crc uint32, b, variant []byte) (uint32, []byte) { return foldPortably(crc, b, variant) }

package roce

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// A processor with the widest multiplier can run the narrower loops too.
func TestEveryWidthOfFolding(t *testing.T) {
	data := make([]byte, 4096+512)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	has256, has512 := folds256, folds512
	defer func() { folds256, folds512 = has256, has512 }()
	for _, width := range [][2]bool{{false, false}, {has256, false}, {has256, has512}} {
		folds256, folds512 = width[0], width[1]
		for n := 0; n <= len(data); n += 16 {
			require.Equal(t, crc32.ChecksumIEEE(data[:n]), ^bulkCRC(^uint32(0), data[:n]), "%d bytes with %v", n, width)
		}
	}
}

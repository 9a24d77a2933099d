package roce

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// A processor with the widest multiplier can run the narrower loops too.
func TestEveryWidthOfFolding(t *testing.T) {
	data := make([]byte, 4096+512)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	has128, has256, has512 := accelerated, folds256, folds512
	defer func() { accelerated, folds256, folds512 = has128, has256, has512 }()
	for _, data[0] = range []byte{ipv4NoOptions, 6 << 4} {
		for n := ipv6Len + udpLen + bthLen + ICRCLen; n <= len(data); n++ {
			accelerated, folds256 = true, false
			want := ICRC(data[:n])
			accelerated = false
			require.Equal(t, want, ICRC(data[:n]), "%d bytes, with no multiplier", n)
			folds256 = has256
			for _, folds512 = range []bool{false, has512} {
				require.Equal(t, want, ICRC(data[:n]), "%d bytes, with AVX-512: %v", n, folds512)
			}
		}
	}
}

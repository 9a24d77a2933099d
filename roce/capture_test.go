package roce_test

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
)

// captured returns the IP packets that Linux Soft-RoCE sent in the named captures.
func captured(t testing.TB, pattern string) (pkts [][]byte) {
	t.Helper()
	const ethernetLen = 14
	paths, err := filepath.Glob(filepath.Join("testdata", pattern+".pcap"))
	require.NoError(t, err)
	for _, path := range paths {
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		r, err := pcapgo.NewReader(bytes.NewReader(file))
		require.NoError(t, err)
		for {
			frame, _, err := r.ReadPacketData()
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err)
			pkts = append(pkts, frame[ethernetLen:])
		}
	}
	require.NotEmpty(t, pkts)
	return pkts
}

func gid(s string) roce.GID { return roce.GIDFromAddr(netip.MustParseAddr(s)) }

func TestCapturedPacketsDecodeVerifyAndEncodeBack(t *testing.T) {
	pkts := captured(t, "*")
	require.Len(t, pkts, 259)
	for i, b := range pkts {
		var p roce.Packet
		require.NoError(t, p.Decode(b), "packet %d", i)
		assert.True(t, roce.Verify(b), "packet %d", i)
		assert.Equal(t, b, p.Append(nil), "packet %d", i)
	}
}

func TestICRCCoversAllButTheVariantFields(t *testing.T) {
	for capture, variant := range map[string]map[int]byte{
		// TOS, TTL, both checksums and the BTH's congestion byte.
		"rping": {1: 0xff, 8: 0xff, 10: 0xff, 11: 0xff, 26: 0xff, 27: 0xff, 32: 0xff},
		// Traffic class, flow label, hop limit, checksum and the congestion byte.
		"rping-ipv6": {0: 0x0f, 1: 0xff, 2: 0xff, 3: 0xff, 7: 0xff, 46: 0xff, 47: 0xff, 52: 0xff},
	} {
		b := captured(t, capture)[0]
		for i := range len(b) * 8 {
			at, bit := i/8, byte(1)<<(i%8)
			b[at] ^= bit
			assert.Equal(t, variant[at]&bit != 0, roce.Verify(b), "%s: byte %d, bit %#x", capture, at, bit)
			b[at] ^= bit
		}
	}
}

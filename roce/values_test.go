package roce_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
)

func TestPSNWraps(t *testing.T) {
	const last roce.PSN = 1<<24 - 1
	assert.Equal(t, roce.PSN(1), last.Add(2))
	assert.Equal(t, last, roce.PSN(0).Add(-1))
	assert.Equal(t, 2, roce.PSN(1).Sub(last))
	assert.Equal(t, -2, last.Sub(1))
	assert.Equal(t, 1<<23-1, roce.PSN(1<<23-1).Sub(0))
	assert.Equal(t, -1<<23, roce.PSN(1<<23).Sub(0))
}

func TestTimers(t *testing.T) {
	// The table in ibv_modify_qp's manual, in units of 10 µs.
	for code, want := range []time.Duration{
		65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192,
		256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
	} {
		assert.Equal(t, want*10*time.Microsecond, roce.RNRTimer(code).Duration(), "code %d", code)
	}
	assert.Equal(t, 67108864*time.Nanosecond, roce.Timeout(14).Duration())
}

func TestMTUAtMost(t *testing.T) {
	for n, want := range map[int]roce.MTU{
		-1: 0, 255: 0, 256: roce.MTU256, 1023: roce.MTU512, 1500 - roce.MaxOverhead: roce.MTU1024, 4096: roce.MTU4096,
		65536: roce.MTU4096,
	} {
		assert.Equal(t, want, roce.MTUAtMost(n), n)
	}
	assert.Equal(t, "2048", roce.MTU2048.String())
}

func TestPKeysMatchIfOneIsAFullMember(t *testing.T) {
	for keys, want := range map[[2]roce.PKey]bool{
		{0xffff, 0xffff}: true, {0xffff, 0x7fff}: true, {0x7fff, 0x7fff}: false, {0x8001, 0x8002}: false,
		{0x8000, 0x8000}: false,
	} {
		assert.Equal(t, want, keys[0].Matches(keys[1]), keys)
	}
}

func TestGIDText(t *testing.T) {
	for text, multicast := range map[string]bool{
		"192.0.2.1": false, "233.252.0.1": true, "fe80::1": false, "ff0e::1": true,
	} {
		var g roce.GID
		require.NoError(t, g.UnmarshalText([]byte(text)))
		assert.Equal(t, text, g.String())
		assert.Equal(t, multicast, g.IsMulticast(), text)
	}
}

func TestNames(t *testing.T) {
	assert.Equal(t, "UC_WRITE_ONLY_IMM", roce.Opcode(0x2b).String())
	assert.Equal(t, "CNP", roce.Opcode(0x81).String())
	assert.Equal(t, "Opcode(0x15)", roce.Opcode(0x15).String())
	assert.Equal(t, "RNR NAK (640µs)", roce.NakRNR(12).String())
	assert.Equal(t, "NAK (sequence error)", roce.Syndrome(0x60).String())
}

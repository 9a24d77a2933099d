package tests

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

// TestDirectVerbs checks hand-built WQEs. rxed must name the field that is wrong
// in each bad one, and say nothing in the cases that make no mistake.
func TestDirectVerbs(t *testing.T) {
	explained := map[string]string{
		"doorbell":       "invalidated by the peer",
		"blueflame":      "invalidated by the peer",
		"unknown_opcode": "0x7e",
		"size_zero":      "ds is 0",
		"too_small":      "ds is 1, too small",
		"too_large":      "ds is 65, past the limit",
		"overrun":        "byte_count of data segment 0 is 13",
		"inline_read":    "MLX5_INLINE_SEG",
		"wild_record":    "doorbell record",
	}
	harness.Cases(t, "testdata/direct.c", func(t *testing.T, argv ...string) {
		s := harness.NewSession(t)
		s.Run(argv...)
		if want, ok := explained[filepath.Base(t.Name())]; ok {
			assert.Contains(t, s.Complaints(), want)
		}
	})
}

func TestDirectExample(t *testing.T) {
	hello := harness.Compile(t, "../examples/direct/hello.c")
	assert.Equal(t, "hello from a hand-built WQE\n", harness.NewSession(t).Run(hello))
}

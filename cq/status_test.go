package cq_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/mlx5"
)

// The pairs are MLX5_CQE_SYNDROME_* and the IBV_WC_* that libmlx5 gives for each.
func TestSyndromes(t *testing.T) {
	for syndrome, status := range map[mlx5.Syndrome]cq.Status{
		0x01: 1, 0x02: 2, 0x04: 4, 0x05: 5, 0x06: 6, 0x10: 7, 0x11: 8, 0x12: 9, 0x13: 10, 0x14: 11, 0x15: 12, 0x16: 13,
		0x22: 16,
	} {
		assert.Equal(t, status, cq.StatusOf(syndrome))
		assert.Equal(t, syndrome, status.Syndrome())
	}
	assert.Equal(t, cq.GeneralError, cq.StatusOf(0))
	assert.Equal(t, cq.GeneralError, cq.StatusOf(0x7f))
}

package uverbs

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/kernel/abi"
)

func TestAnOldLibraryIsToldSo(t *testing.T) {
	c := newCard(t)
	p := c.start(t)
	p.must(basics()...)

	assert.Equal(t, syscall.EOPNOTSUPP, p.ioctl(writeOf(abi.CmdCreateQP, uint64(0))))
	require.NotEmpty(t, c.events)
	told := c.events[len(c.events)-1]
	assert.Equal(t, "ibv_create_qp", told.What)
	assert.Same(t, errOldLibrary, told.Failure.Reason)
}

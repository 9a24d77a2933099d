package quota

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// leak takes descriptors until the client is refused.
func leak(t *testing.T, client *Descriptors) (taken int) {
	for ; taken < 1024; taken++ {
		if err := client.Take(1); err != nil {
			require.ErrorIs(t, err, syscall.ENFILE)
			break
		}
	}
	return taken
}

func TestEachLeakLeavesRoomForTheNextClient(t *testing.T) {
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1024, Max: usual.Max}))
	defer func() { assert.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)) }()

	var first, second, third Descriptors
	assert.Equal(t, []int{672, 168, 42}, []int{leak(t, &first), leak(t, &second), leak(t, &third)})

	first.Return(672)
	assert.Equal(t, 472, leak(t, &second), "what one client frees, another may have")
	second.Return(168 + 472)
	third.Return(42)
	assert.Zero(t, all.held)
}

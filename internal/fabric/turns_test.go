package fabric

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tap"
)

func TestALongJobLetsGoOfTheLock(t *testing.T) {
	f := New(Config{})
	require.NoError(t, f.Start(tap.Loopback()))
	defer f.Close()

	f.Lock()
	done, servedAfter := 0, make(chan int, 1)
	go func() {
		f.Lock()
		defer f.Unlock()
		servedAfter <- done
	}()
	for f.waiters.Load() == 0 {
		runtime.Gosched()
	}
	const items = 1 << 30 // as many as it takes
	for range InTurns(f, slices.Values(make([]struct{}, items))) {
		if len(servedAfter) > 0 {
			break
		}
		done++
	}
	f.Unlock()
	assert.Less(t, <-servedAfter, items)
	assert.Zero(t, done%turnLength)
}

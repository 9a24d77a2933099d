package launch

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

// slowKernel says when it is asked for its devices, and answers when it is told to.
type slowKernel struct {
	task.Kernel
	asked, answer chan struct{}
}

func (k slowKernel) Devices() []sysfs.Device {
	close(k.asked)
	<-k.answer
	return []sysfs.Device{{Name: "mlx5_0"}}
}

func (slowKernel) Watch(ctx context.Context, _ func([]sysfs.Device)) { <-ctx.Done() }

func TestViewClosesDuringItsFirstUse(t *testing.T) {
	k := slowKernel{asked: make(chan struct{}), answer: make(chan struct{})}
	v := newView(k, Command{Warn: t.Errorf})
	var both sync.WaitGroup
	both.Go(func() {
		fd, err := v.open(sysfs.NodeDir, unix.O_PATH)
		assert.NoError(t, err)
		unix.Close(fd)
	})
	<-k.asked
	both.Go(v.close)
	close(k.answer)
	both.Wait()

	assert.NoDirExists(t, v.tempDir.Name())
	_, err := v.open(sysfs.NodeDir, unix.O_PATH)
	assert.ErrorIs(t, err, unix.EIO)
}

package launch

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

// A view is the directory that holds the device's files, kept up to date.
type view struct {
	kernel task.Kernel
	socket string
	warn   func(format string, args ...any)

	ctx      context.Context
	cancel   context.CancelFunc
	watching sync.WaitGroup

	// temporary returns the directory of a run without a namespace. It is made
	// on first use, since most processes never look for a device.
	temporary func() (fd int, err error)
	tempDir   *os.File
}

func newView(k task.Kernel, c Command) *view {
	v := &view{kernel: k, socket: c.Socket, warn: c.Warn}
	v.ctx, v.cancel = context.WithCancel(context.Background())
	v.temporary = sync.OnceValues(func() (int, error) {
		err := v.createTemporary()
		if err != nil {
			v.warn("%v\nSet TMPDIR to a directory that can be written.", err)
		}
		return int(v.tempDir.Fd()), err
	})
	return v
}

func (v *view) createTemporary() (err error) {
	// Only a tmpfs keeps the devices in order, and counters off the disk.
	if v.tempDir, err = makeTempDir("/dev/shm"); err != nil {
		v.tempDir, err = makeTempDir(os.TempDir())
	}
	if err != nil {
		return fmt.Errorf("cannot create the device's files: %w", err)
	}
	return v.createIn(v.tempDir)
}

func (v *view) createIn(root *os.File) error {
	tree, err := sysfs.Create(root, v.kernel.Devices(), v.socket)
	if err != nil {
		return fmt.Errorf("cannot create the device's files: %w", err)
	}
	v.watching.Go(func() {
		defer tree.Close()
		v.kernel.Watch(v.ctx, func(devices []sysfs.Device) {
			if err := tree.Update(devices); err != nil && v.ctx.Err() == nil {
				v.warn("the device's files are no longer kept up to date: %v", err)
				v.cancel()
			}
		})
	})
	return nil
}

func (v *view) close() {
	v.cancel()
	v.watching.Wait()
	if v.tempDir != nil {
		defer v.tempDir.Close()
		if err := os.RemoveAll(v.tempDir.Name()); err != nil {
			v.warn("%v", err)
		}
	}
}

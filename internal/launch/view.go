package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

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

	// A run without a namespace has a temporary directory. It is made on first use,
	// since most processes never look for a device.
	mu      sync.Mutex
	tempDir *os.File
	tempErr error
}

func newView(k task.Kernel, c Command) *view {
	v := &view{kernel: k, socket: c.Socket, warn: c.Warn}
	v.ctx, v.cancel = context.WithCancel(context.Background())
	return v
}

// open opens a file of the temporary directory, which stands for /.
func (v *view) open(name string, flags int) (fd int, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.tempDir == nil && v.tempErr == nil {
		v.tempErr = v.createTemporary()
		if v.tempErr != nil {
			v.warn("%v\nSet TMPDIR to a directory that can be written.", v.tempErr)
		}
	}
	if v.tempErr != nil {
		return -1, unix.EIO
	}
	fd, err = v.openInRoot(name, flags)
	if errors.Is(err, unix.ENOENT) {
		return v.followToHost(name, flags)
	}
	return fd, err
}

func (v *view) openInRoot(name string, flags int) (int, error) {
	// The caller may have fewer rights than we do, so ".." must not lead out.
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_IN_ROOT}
	for {
		// EAGAIN says that a rename or a mount, anywhere on the host, raced with "..".
		if fd, err := unix.Openat2(int(v.tempDir.Fd()), name, &how); !errors.Is(err, unix.EAGAIN) {
			return fd, err
		}
	}
}

// followToHost opens what name leads to, if it is an absolute link. Those of ours
// lead to files of the host's that anybody may read.
func (v *view) followToHost(name string, flags int) (int, error) {
	link, err := v.openInRoot(name, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return -1, err
	}
	defer unix.Close(link)
	target := make([]byte, maxPath)
	n, err := unix.Readlinkat(link, "", target)
	if err != nil || target[0] != '/' {
		return -1, unix.ENOENT
	}
	return unix.Open(string(target[:n]), flags|unix.O_CLOEXEC, 0)
}

func (v *view) createTemporary() (err error) {
	// Only a tmpfs keeps the devices in order, and counters off the disk.
	v.tempDir, err = makeTempDir("/dev/shm")
	if err != nil {
		v.tempDir, err = makeTempDir(os.TempDir())
	}
	if err != nil {
		return fmt.Errorf("cannot create the device's files: %w", err)
	}
	if err := v.createIn(v.tempDir); err != nil {
		return err
	}
	return v.linkHostFunctions()
}

// linkHostFunctions lists the host's PCI functions beside ours.
func (v *view) linkHostFunctions() error {
	functions, _ := os.ReadDir(sysfs.PCIDevicesDir) // a host may have no PCI bus
	for _, f := range functions {
		name := sysfs.PCIDevicesDir + "/" + f.Name()
		if err := os.Symlink(name, v.tempDir.Name()+name); err != nil {
			return err
		}
	}
	return nil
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

// close may come while we still serve a call of a process that has been killed.
func (v *view) close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.tempErr = os.ErrClosed
	v.cancel()
	v.watching.Wait()
	if v.tempDir != nil {
		defer v.tempDir.Close()
		if err := os.RemoveAll(v.tempDir.Name()); err != nil {
			v.warn("%v", err)
		}
	}
}

package launch

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/sysfs"
)

const tempPattern = "rxed-files-*"

// makeTempDir returns a new directory in parent, locked until it is closed. It
// first removes those of runs that were killed, whose locks are free.
func makeTempDir(parent string) (*os.File, error) {
	// A directory is locked before it has a file in it.
	marks, _ := filepath.Glob(filepath.Join(parent, tempPattern, sysfs.SocketFile))
	for _, mark := range marks {
		if dir, err := lockDir(mark[:len(mark)-len(sysfs.SocketFile)]); err == nil {
			_ = os.RemoveAll(dir.Name()) // the next run will try again
			dir.Close()
		}
	}
	name, err := os.MkdirTemp(parent, tempPattern)
	if err != nil {
		return nil, err
	}
	return lockDir(name)
}

func lockDir(name string) (*os.File, error) {
	dir, err := os.OpenFile(name, unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		return nil, os.NewSyscallError("flock", err)
	}
	return dir, nil
}

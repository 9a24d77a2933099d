package sysfs

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Tree keeps the files up to date in a directory that stands for /.
type Tree struct {
	root *os.File
	dirs map[string]bool
	live layout
}

// Create writes the files of devices below root, which must stay open.
func Create(root *os.File, devices []Device) (*Tree, error) {
	t := &Tree{root: root, dirs: map[string]bool{"/": true}}
	for name, e := range fixedLayout(devices) {
		if err := t.write(name, e); err != nil {
			return nil, err
		}
	}
	return t, t.Update(devices)
}

// Update rewrites those tables and counters that have changed.
func (t *Tree) Update(devices []Device) error {
	live := liveLayout(devices)
	var errs []error
	for name, e := range live {
		if t.live[name] != e {
			errs = append(errs, t.write(name, e))
		}
	}
	for name := range t.live {
		if _, ok := live[name]; !ok {
			errs = append(errs, pathError("remove", name, unix.Unlinkat(t.fd(), name[1:], 0)))
		}
	}
	t.live = live
	return errors.Join(errs...)
}

func (t *Tree) fd() int { return int(t.root.Fd()) }

// write changes a file in place, and never empties it first: monitors keep a
// counter open and read it again, as sysfs lets them.
func (t *Tree) write(name string, e entry) error {
	if err := t.makeDir(path.Dir(name)); err != nil {
		return err
	}
	if e.isLink {
		return pathError("symlink", name, unix.Symlinkat(e.text, t.fd(), name[1:]))
	}
	fd, err := unix.Openat(t.fd(), name[1:], unix.O_WRONLY|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return pathError("create", name, err)
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(e.text))
	if err == nil && len(e.text) < len(t.live[name].text) {
		err = unix.Ftruncate(fd, int64(len(e.text)))
	}
	return pathError("write", name, err)
}

func (t *Tree) makeDir(name string) error {
	if t.dirs[name] {
		return nil
	}
	if err := t.makeDir(path.Dir(name)); err != nil {
		return err
	}
	if err := unix.Mkdirat(t.fd(), name[1:], 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
		return pathError("mkdir", name, err)
	}
	t.dirs[name] = true
	return nil
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

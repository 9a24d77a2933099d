package launch

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/sysfs"
)

const (
	// stagingDir is where our tmpfs is mounted, until a part of it covers that
	// directory in turn.
	stagingDir = "/sys/class"
	// hostDev keeps the host's /dev in reach of the links that replace its nodes.
	hostDev = ".host"
)

// boundNodes are mounted in the new /dev. A link does for the others, of which
// there are hundreds, and /dev/ptmx works only beside the real /dev/pts.
var boundNodes = []string{"null", "zero", "full", "random", "urandom", "tty", "console"}

// mounts adds names to directories of /sys and /dev, which cannot be written:
// it covers each with one of a tmpfs, and puts the host's entries back.
type mounts struct {
	root   int // of the tmpfs, which is laid out like /
	grafts []string
	nodes  map[string]uint64
	covers []cover
}

// A cover is a directory that gains a name.
type cover struct {
	dir  string
	host *os.File
}

// stageMounts mounts the tmpfs, which is the step that a host may forbid.
func stageMounts(p plan) (*mounts, error) {
	m := &mounts{grafts: p.Grafts, nodes: sysfs.Nodes(p.Devices)}
	for _, graft := range m.grafts {
		dir := path.Dir(graft)
		if m.isCovered(dir) {
			continue
		}
		// A host without a PCI bus has no programs that look for one.
		if host, err := os.Open(dir); err == nil {
			m.covers = append(m.covers, cover{dir, host})
		}
	}
	if err := mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return nil, err
	}
	if err := mount("rxed", stagingDir, "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return nil, err
	}
	for _, c := range m.covers {
		if err := os.MkdirAll(stagingDir+c.dir, 0o755); err != nil {
			return nil, err
		}
	}
	if err := os.Mkdir(stagingDir+sysfs.NodeDir, 0o755); err != nil {
		return nil, err
	}
	var err error
	m.root, err = unix.Open(stagingDir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return m, os.NewSyscallError("open", err)
}

func (m *mounts) isCovered(dir string) bool {
	return slices.ContainsFunc(m.covers, func(c cover) bool { return c.dir == dir })
}

// graft makes the tmpfs's files appear.
func (m *mounts) graft() error {
	if err := bindDir("/dev", stagingDir+"/dev/"+hostDev); err != nil {
		return err
	}
	// The staging directory goes last, since a source must be in view.
	slices.SortStableFunc(m.covers, func(a, b cover) int { return stagingRank(a.dir) - stagingRank(b.dir) })
	for _, c := range m.covers {
		// What lies in the staging directory is covered along with it.
		if path.Dir(c.dir) != stagingDir {
			if err := mount(stagingDir+c.dir, c.dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
				return err
			}
		}
		if err := m.restore(c); err != nil {
			return err
		}
	}
	const readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | unix.MS_NOSUID
	for _, c := range m.covers {
		if c.dir != "/dev" && path.Dir(c.dir) != stagingDir {
			if err := mount("", c.dir, "", readOnly, ""); err != nil {
				return err
			}
		}
	}
	// Any character device will do to be looked at. Opening one is trapped.
	for node := range m.nodes {
		if err := bindFile(os.DevNull, sysfs.NodeDir+"/"+node); err != nil {
			return err
		}
	}
	return nil
}

func stagingRank(dir string) int {
	switch stagingDir {
	case dir:
		return 1
	case path.Dir(dir):
		return 2
	}
	return 0
}

// restore puts the host's entries back in a directory that has been covered.
func (m *mounts) restore(c cover) error {
	entries, err := c.host.ReadDir(0)
	if err != nil {
		return err
	}
	for _, e := range entries {
		source, target := ownFD(int(c.host.Fd()))+"/"+e.Name(), c.dir+"/"+e.Name()
		switch {
		case slices.Contains(m.grafts, target) || m.isCovered(target):
			continue
		case e.Type() == fs.ModeSymlink:
			err = copyLink(source, target)
		case e.IsDir():
			err = bindDir(source, target)
		case c.dir == "/dev" && !slices.Contains(boundNodes, e.Name()):
			err = os.Symlink(hostDev+"/"+e.Name(), target)
		default:
			err = bindFile(source, target)
		}
		// A device may be unplugged while we work.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func copyLink(source, target string) error {
	text, err := os.Readlink(source)
	if err != nil {
		return err
	}
	return os.Symlink(text, target)
}

func bindDir(source, target string) error {
	// It is there already if it leads to a directory that is covered later.
	if err := os.Mkdir(target, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
}

func bindFile(source, target string) error {
	if err := unix.Mknod(target, unix.S_IFREG|0o644, 0); err != nil && !errors.Is(err, unix.EEXIST) {
		return &fs.PathError{Op: "create", Path: target, Err: err}
	}
	return mount(source, target, "", unix.MS_BIND, "")
}

func mount(source, target, fstype string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, fstype, flags, data); err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}

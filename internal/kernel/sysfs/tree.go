package sysfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Tree keeps the files up to date in a directory that stands for /.
type Tree struct {
	root *os.File
	dirs map[string]bool

	devices  []Device // as their tables were last written
	tables   layout
	counters map[counterKey]counterFile
}

type counterKey struct {
	device    int
	dir, name string
}

// A counterFile stays open once it has changed, since it will again within
// milliseconds, on a CPU that the card and the programs want.
type counterFile struct {
	value uint64
	file  *os.File
}

// Create writes the files of devices, and the SocketFile, below root, which must
// stay open.
func Create(root *os.File, devices []Device, socket string) (*Tree, error) {
	t := &Tree{root: root, dirs: map[string]bool{"/": true}, counters: map[counterKey]counterFile{}}
	for name, e := range fixedLayout(devices, socket) {
		if err := t.write(name, e); err != nil {
			return nil, err
		}
	}
	if err := t.Update(devices); err != nil {
		return nil, err
	}
	var cards, nodes []string
	for i, d := range devices {
		if err := t.fillGIDs(portDir(i, d)); err != nil {
			return nil, err
		}
		cards, nodes = append(cards, d.Name), append(nodes, VerbsNode(i))
	}
	return t, cmp.Or(t.arrange(classDir, cards), t.arrange(verbsClassDir, nodes))
}

// arrange has a directory list names in the order given, because libibverbs
// lists the devices as it finds them and programs take the first. A tmpfs lists
// by age, one way or the other according to the kernel.
func (t *Tree) arrange(dir string, names []string) error {
	if len(names) < 2 {
		return nil
	}
	dir = fmt.Sprintf("/proc/self/fd/%d%s/", t.fd(), dir)
	orders := []func([]string) iter.Seq2[int, string]{slices.All[[]string], slices.Backward[[]string]}
	for _, order := range orders {
		for _, name := range order(names) {
			if err := cmp.Or(os.Rename(dir+name, dir+"moved"), os.Rename(dir+"moved", dir+name)); err != nil {
				return err
			}
		}
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		listed, err := f.Readdirnames(0)
		f.Close()
		if err != nil || slices.Index(listed, names[0]) < slices.Index(listed, names[1]) {
			return err
		}
	}
	return nil
}

// Close closes the files that Update keeps open.
func (t *Tree) Close() {
	for _, c := range t.counters {
		if c.file != nil {
			c.file.Close()
		}
	}
}

// Update rewrites those tables and counters that have changed. It keeps devices.
func (t *Tree) Update(devices []Device) error {
	var err error
	if !slices.EqualFunc(devices, t.devices, sameTables) {
		err = t.updateTables(devices)
	}
	for i, d := range devices {
		for name, value := range d.Counters {
			err = cmp.Or(err, t.updateCounter(counterKey{i, "counters", name}, value))
		}
		for name, value := range d.HWCounters {
			err = cmp.Or(err, t.updateCounter(counterKey{i, "hw_counters", name}, value))
		}
	}
	return err
}

func sameTables(a, b Device) bool {
	return a.Down == b.Down && slices.Equal(a.GIDs, b.GIDs) && slices.Equal(a.PKeys, b.PKeys)
}

func (t *Tree) updateTables(devices []Device) error {
	tables := tableLayout(devices)
	var err error
	for name, e := range tables {
		switch old, exists := t.tables[name]; {
		case old == e: // it is up to date
		case exists || t.tables == nil:
			err = cmp.Or(err, t.write(name, e))
		default: // the file there may be shared by all free GID indices
			err = cmp.Or(err, t.replace(name, func(next string) error { return t.write(next, e) }))
		}
	}
	for name := range t.tables {
		if _, ok := tables[name]; !ok {
			err = cmp.Or(err, t.remove(name))
		}
	}
	t.devices, t.tables = devices, tables
	return err
}

// updateCounter never has to shorten a file, since counters only grow.
func (t *Tree) updateCounter(key counterKey, value uint64) error {
	c, exists := t.counters[key]
	if exists && c.value == value {
		return nil
	}
	text := strconv.FormatUint(value, 10) + "\n"
	if c.file == nil {
		name := path.Join(portDir(key.device, t.devices[key.device]), key.dir, key.name)
		if !exists {
			t.counters[key] = counterFile{value: value}
			return t.write(name, entry{text: text})
		}
		fd, err := t.open(name)
		if err != nil {
			return err
		}
		c.file = os.NewFile(uintptr(fd), name)
	}
	t.counters[key] = counterFile{value, c.file}
	_, err := c.file.WriteAt([]byte(text), 0)
	return err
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
	fd, err := t.open(name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(e.text))
	if err == nil && len(e.text) < len(t.tables[name].text) {
		err = unix.Ftruncate(fd, int64(len(e.text)))
	}
	return pathError("write", name, err)
}

// privateDir is below no graft, so programs do not see it.
const privateDir = "/private"

// replace puts the file that create makes in the place of name, with no moment of neither.
func (t *Tree) replace(name string, create func(name string) error) error {
	const next = privateDir + "/next"
	if err := cmp.Or(t.makeDir(path.Dir(name)), create(next)); err != nil {
		return err
	}
	return pathError("replace", name, unix.Renameat(t.fd(), next[1:], t.fd(), name[1:]))
}

func (t *Tree) open(name string) (int, error) {
	fd, err := unix.Openat(t.fd(), name[1:], unix.O_WRONLY|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o644)
	return fd, pathError("create", name, err)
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

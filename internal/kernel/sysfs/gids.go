package sysfs

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
)

// gidTableSize is how many entries a ConnectX's GID table has, free ones included.
const gidTableSize = 255

// Every index has three files. Those of the hundreds of free ones are hard links
// of these two, since every run must wait while they are made.
const (
	freeGID       = privateDir + "/gid"
	freeAttribute = privateDir + "/attribute"
)

// freeFiles gives the file of a free index in each of a port's three directories.
var freeFiles = map[string]string{"gids": freeGID, "gid_attrs/types": freeAttribute, "gid_attrs/ndevs": freeAttribute}

func (l layout) addFreeFiles() {
	l[freeGID] = attribute(formatGroups(make([]byte, len(roce.GID{}))))
	// Linux lets a free entry's attributes be opened, and fails the read with EINVAL,
	// which is how NCCL tells that it is free. No ordinary file does that, but the
	// speed of the loopback interface does.
	l[freeAttribute] = entry{text: netClassDir + "/lo/speed", isLink: true}
}

// addGIDs adds the entries that are in use.
func (l layout) addGIDs(port string, table []GID) {
	for index, g := range table {
		if g.GID == (roce.GID{}) {
			continue
		}
		n := strconv.Itoa(index)
		l.add(port, attributes{
			"gids/" + n: formatGroups(g.GID[:]), "gid_attrs/types/" + n: g.version(), "gid_attrs/ndevs/" + n: g.Netdev,
		})
	}
}

func (g GID) version() string {
	if g.V2 {
		return "RoCE v2"
	}
	return "IB/RoCE v1"
}

// fillGIDs gives files to each index of a port's table that has none. They are most of
// the tree, and a run waits for them, so the directories are filled side by side.
func (t *Tree) fillGIDs(port string) error {
	for dir := range freeFiles {
		if err := t.makeDir(port + "/" + dir); err != nil {
			return err
		}
	}
	var filling errgroup.Group
	for dir, free := range freeFiles {
		filling.Go(func() error { return pathError("fill", port+"/"+dir, t.fill(port+"/"+dir, free)) })
	}
	return filling.Wait()
}

func (t *Tree) fill(dir, free string) error {
	fd, err := unix.Openat(t.fd(), dir[1:], unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for index := range gidTableSize {
		err := unix.Linkat(t.fd(), free[1:], fd, strconv.Itoa(index), 0)
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return nil
}

// remove takes away an entry of one of a port's tables. A GID's files become those of a free index.
func (t *Tree) remove(name string) error {
	for dir, free := range freeFiles {
		if strings.HasSuffix(path.Dir(name), "/"+dir) {
			return t.replace(name, func(next string) error {
				return pathError("link", next, unix.Linkat(t.fd(), free[1:], t.fd(), next[1:], 0))
			})
		}
	}
	return pathError("remove", name, unix.Unlinkat(t.fd(), name[1:], 0))
}

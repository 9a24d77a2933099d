package launch

import (
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/procfs"
)

// A pathCall is a system call that takes a path.
type pathCall struct {
	number  uint32
	path    int // the argument that holds it
	atFlags int // the argument that may hold AT_EMPTY_PATH, or 0
	opens   bool
	serve   func(*lookup) reply
}

// A lookup is a call on one of the device's files.
type lookup struct {
	*call
	supervisor *supervisor
	name       string // absolute
	pathArg    int
}

// trapped serves the call if its path is ours.
func (pc pathCall) trapped(s *supervisor, c *call) reply {
	name, ok := s.grafts.resolve(pc.absolute(c))
	if !ok {
		return proceed
	}
	if !s.guard(c) {
		return restart
	}
	return pc.serve(&lookup{c, s, name, pc.path})
}

// nodeOnly serves an open if it names a device node.
func (pc pathCall) nodeOnly(s *supervisor, c *call) reply {
	node, ok := s.nodeAt(pc.absolute(c))
	if !ok {
		return proceed
	}
	return s.openNode(c, node, c.intArg(pc.path+1))
}

// absolute returns the call's path. It resolves only those relative names that
// may lead into the device's files.
func (pc pathCall) absolute(c *call) string {
	name := c.path(pc.path)
	if path.IsAbs(name) || !strings.Contains(name, "infiniband") {
		return name
	}
	base := procPath(c.thread(), "cwd")
	if pc.path == 1 && c.intArg(0) != unix.AT_FDCWD {
		base = c.descriptorPath()
	}
	var dir string
	_ = procfs.RetryPID(c.thread(), func() (err error) { // if not, the kernel will fail the call too
		dir, err = os.Readlink(base)
		return err
	})
	return dir + "/" + name
}

// graftTable maps each path that leads into the device's files to the graft at which it does.
type graftTable map[string]string

func newGraftTable(devices []sysfs.Device) graftTable {
	table := graftTable(sysfs.Aliases(devices))
	for _, graft := range sysfs.Grafts(devices) {
		table[graft] = graft
	}
	return table
}

// resolve reports whether name passes through a graft, and tidies it up to there.
// The rest may hold links, and is left to the kernel.
func (g graftTable) resolve(name string) (string, bool) {
	if !path.IsAbs(name) || !strings.Contains(name, "sys/") && !strings.Contains(name, "dev/") {
		return "", false
	}
	dir := "/"
	for rest := name; rest != ""; {
		element, _, _ := strings.Cut(rest[1:], "/")
		dir, rest = path.Join(dir, element), rest[1+len(element):]
		if graft, ok := g[dir]; ok {
			return graft + rest, true
		}
	}
	// lspci and hwloc find a card only by listing this directory.
	if dir == sysfs.PCIDevicesDir {
		return dir, true
	}
	return "", false
}

func (s *supervisor) nodeAt(name string) (string, bool) {
	dir, node := path.Split(path.Clean(name))
	return node, dir == sysfs.NodeDir+"/" && s.nodes[node] != 0
}

// nodeNumber returns the device number of the file, or 0 if it is no node.
func (l *lookup) nodeNumber() uint64 {
	if node, ok := l.supervisor.nodeAt(l.name); ok {
		return l.supervisor.nodes[node]
	}
	return 0
}

// with opens the file for the length of use.
func (l *lookup) with(flags int, use func(fd int) reply) reply {
	fd, err := l.supervisor.view.open(l.name, flags)
	if err != nil {
		return fail(err)
	}
	defer unix.Close(fd)
	return use(fd)
}

func openPath(l *lookup) reply {
	flags := l.intArg(l.pathArg + 1)
	if node, ok := l.supervisor.nodeAt(l.name); ok && flags&(unix.O_DIRECTORY|unix.O_PATH) == 0 {
		return l.supervisor.openNode(l.call, node, flags)
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY || flags&(unix.O_CREAT|unix.O_TRUNC) != 0 {
		return fail(unix.EACCES)
	}
	return l.with(flags&(unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_NONBLOCK), func(fd int) reply {
		return returning(l.install(fd, anywhere, flags))
	})
}

// atFlags finds a call's AT_* flags.
type atFlags func(*call) int

func flagsIn(arg int) atFlags      { return func(c *call) int { return c.intArg(arg) } }
func fixedFlags(flags int) atFlags { return func(*call) int { return flags } }

func statPath(out int, flags atFlags, format statFormat) func(*lookup) reply {
	return func(l *lookup) reply {
		how := unix.O_PATH
		if flags(l.call)&unix.AT_SYMLINK_NOFOLLOW != 0 {
			how |= unix.O_NOFOLLOW
		}
		return l.with(how, func(fd int) reply { return format.reply(l.call, out, fd, l.nodeNumber()) })
	}
}

func accessPath(l *lookup) reply {
	wanted := l.intArg(l.pathArg + 1)
	return l.with(unix.O_PATH, func(fd int) reply {
		var st unix.Stat_t
		err := unix.Fstat(fd, &st)
		isNode, isDir := l.nodeNumber() != 0, st.Mode&unix.S_IFMT == unix.S_IFDIR
		if wanted&unix.W_OK != 0 && !isNode || wanted&unix.X_OK != 0 && !isDir {
			err = unix.EACCES
		}
		return fail(err)
	})
}

func readLink(l *lookup) reply {
	out, size := l.args[l.pathArg+1], l.intArg(l.pathArg+2)
	return l.with(unix.O_PATH|unix.O_NOFOLLOW, func(fd int) reply {
		text := make([]byte, max(0, min(size, maxPath)))
		n, err := unix.Readlinkat(fd, "", text)
		if err != nil {
			return fail(unix.EINVAL) // it is no link
		}
		return returning(n, l.write(out, text[:n]))
	})
}

func noAttributes(answer reply) func(*lookup) reply {
	return func(l *lookup) reply {
		return l.with(unix.O_PATH|unix.O_NOFOLLOW, func(int) reply { return answer })
	}
}

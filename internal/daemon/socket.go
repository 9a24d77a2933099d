package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// SocketEnv is the environment variable that names the control socket.
const SocketEnv = "RXED_SOCKET"

// DefaultSocket returns the socket of this user's daemon.
func DefaultSocket() string {
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		return filepath.Join(dir, "rxed.sock")
	}
	return fmt.Sprintf("/tmp/rxed-%d.sock", os.Geteuid())
}

// networkNamespace returns the name of ours, such as net:[4026531840], or "".
func networkNamespace() string {
	name, _ := os.Readlink("/proc/self/ns/net")
	return name
}

func isAbstract(path string) bool { return strings.HasPrefix(path, "@") }

func address(path string) (*net.UnixAddr, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket's path %q has %d bytes; Linux allows %d", path, len(path), limit)
	}
	return &net.UnixAddr{Net: "unix", Name: path}, nil
}

const controlFlag = "--socket"

// Listen creates the control socket at path, in place of one that nobody serves.
func Listen(path string) (*net.UnixListener, error) { return ListenFor(controlFlag, path) }

// ListenFor is Listen for the socket that any flag names.
func ListenFor(flag, path string) (*net.UnixListener, error) {
	addr, err := address(path)
	if err != nil {
		return nil, err
	}
	if isAbstract(path) {
		return net.ListenUnix("unix", addr)
	}
	// Of two servers that find a stale socket, one must see the other's new one.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		defer dir.Close()
		if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
			return nil, &fs.PathError{Op: "lock", Path: dir.Name(), Err: err}
		}
	}
	if err := removeStale(flag, addr); err != nil {
		return nil, err
	}
	l, err := net.ListenUnix("unix", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another path with %s", err, flag)
	}
	if err := os.Chmod(path, 0o600); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func removeStale(flag string, addr *net.UnixAddr) error {
	info, err := os.Lstat(addr.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%q exists and is not a socket; choose another path with %s", addr.Name, flag)
	}
	socket, err := net.DialUnix("unix", nil, addr)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(addr.Name)
	case err != nil:
		return err
	}
	socket.Close()
	if flag != controlFlag {
		return fmt.Errorf("a daemon is already serving %q; choose another path with %s", addr.Name, flag)
	}
	return fmt.Errorf("a daemon is already serving %q; use it with `rxed run --attach`, "+
		"or choose another path with --socket", addr.Name)
}

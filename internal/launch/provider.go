package launch

import (
	"os"
	"path/filepath"
	"strings"
)

// checkProgram warns of what will keep a program that looks for devices from using one.
func (s *supervisor) checkProgram(c *call) {
	_, err := c.move(fromCaller, c.returnAddress, make([]byte, 1))
	s.warnIfShutOut(c, err)
	if library, missing := providerMissing(c.thread()); missing {
		s.warnOnce("%q has no libmlx5 beside it, so programs will find no device\n"+
			"Install the mlx5 provider: the package ibverbs-providers on Debian and Ubuntu.", library)
	}
}

// providerMissing reports whether a process has loaded a libibverbs that will
// find no libmlx5.
func providerMissing(pid int) (library string, missing bool) {
	for line := range strings.Lines(procText(pid, "maps")) {
		_, name, _ := strings.Cut(strings.TrimSpace(line), " /")
		switch base := filepath.Base(name); {
		case strings.HasPrefix(base, "libmlx5"):
			return "", false
		case strings.HasPrefix(base, "libibverbs.so"):
			library = "/" + name
		}
	}
	if library == "" {
		return "", false
	}
	provider, err := os.Stat(procPath(pid, "root") + filepath.Dir(library) + "/libmlx5.so.1")
	return library, os.IsNotExist(err) || err == nil && provider.Size() == 0
}

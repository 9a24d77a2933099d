package launch

import (
	"math"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Hydra, MPICH's process manager, describes the machine once and has each rank read
// that from a file instead of from /sys. If Hydra runs outside the run, its
// description lacks the card, and MPICH crashes when libfabric offers one. A rank
// that cannot open the file looks at the machine itself.
const hydraTopologyPrefix = "hydra_hwloc_xmlfile_"

// isRank reports whether a process manager has started us with this environment.
func isRank(env []string) bool {
	return slices.ContainsFunc(env, func(variable string) bool {
		return strings.HasPrefix(variable, "PMI_FD=") || strings.HasPrefix(variable, "PMI_PORT=")
	})
}

// topologyRule hides Hydra's file, which is made too late to be covered by a mount.
// hwloc opens it with no flag at all, unlike the dynamic linker and most libraries.
func (pc pathCall) topologyRule(files Files) rule {
	plainly := []test{masked(pc.path+1, math.MaxUint32, unix.O_RDONLY)}
	return rule{pc.number, plainly, func(s *supervisor, c *call) reply {
		switch {
		case strings.HasPrefix(path.Base(c.path(pc.path)), hydraTopologyPrefix):
			return fail(unix.ENOENT)
		case files == Trap:
			return pc.trapped(s, c)
		}
		return proceed
	}}
}

package structure

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// floors lists the packages from the bottom up. One may import those on lower
// floors, and those that come before it on its own. A name covers what is below it.
var floors = [][]string{
	{"roce", "mlx5", "mlx4", "qp", "cq", "cm", "tap"},
	{"internal/sliceutil", "internal/timer", "internal/procfs", "internal/diag", "internal/ifc", "internal/decode"},
	{"internal/netdev"},
	{"internal/nic/signature", "internal/nic/mem", "internal/nic/mkey", "internal/nic/dma", "internal/nic/ring"},
	{"internal/nic/transport", "internal/nic", "internal/nic/firmware"},
	{"internal/fabric", "internal/diagnose", "internal/pci"},
	{"internal/kernel/ibcore", "internal/fault", "internal/check", "internal/kernel"},
	{"internal/host", "internal/daemon", "internal/launch"},
	{"internal"},
	{"rxe", "cmd", "tests", "examples"},
}

// forbidden holds imports that point down, and would still break the design.
var forbidden = []struct{ from, to, why string }{
	{"internal/nic", "tap", "a card does not know what carries its packets"},
	{"internal/nic/transport", "internal/nic/mem", "the transport reaches memory only through dma"},
	{"internal/kernel", "internal/diagnose", "explanations must not change what happens"},
	{"internal/kernel", "internal/pci", "a guest has a kernel of its own"},
}

func within(path, name string) bool { return strings.HasPrefix(path+"/", module+name+"/") }

func height(path string) int {
	order, best := slices.Concat(floors...), -1
	for i, name := range order {
		if within(path, name) && (best < 0 || len(name) > len(order[best])) {
			best = i
		}
	}
	return best
}

func TestImportsPointDown(t *testing.T) {
	for _, p := range list(t, module+"...") {
		assert.GreaterOrEqual(t, height(p.ImportPath), 0, "%s is on no floor", p.ImportPath)
		assert.Empty(t, p.CgoFiles, p.ImportPath)
		for _, imported := range p.Imports {
			assert.LessOrEqual(t, height(imported), height(p.ImportPath), "%s imports %s", p.ImportPath, imported)
			for _, rule := range forbidden {
				breaks := within(p.ImportPath, rule.from) && within(imported, rule.to)
				assert.False(t, breaks, "%s imports %s, but %s", p.ImportPath, imported, rule.why)
			}
		}
	}
}

// To read or write a mem.Space takes a mem.Span, or a mem.Batch of them.
func TestOnlyDMATouchesMemoryForTheCard(t *testing.T) {
	for _, p := range list(t, module+"internal/nic/...", module+"internal/fabric") {
		if p.Name == "dma" {
			continue
		}
		for _, name := range p.GoFiles {
			source, err := os.ReadFile(filepath.Join(p.Dir, name))
			require.NoError(t, err)
			assert.NotRegexp(t, `\bmem\.(Span|Batch)\b`, string(source), "%s/%s", p.ImportPath, name)
		}
	}
}

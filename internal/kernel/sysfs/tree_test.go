package sysfs

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
)

func testDevice() Device {
	return Device{
		Name: "mlx5_0", GUID: 0x020000fffe000001, Netdev: "lo", PKeys: []roce.PKey{0xffff},
		GIDs:     []GID{{GID: roce.GIDFromAddr(netip.MustParseAddr("192.0.2.1")), V2: true, Netdev: "lo"}, {}, {}},
		Counters: map[string]uint64{"port_xmit_data": 1000},
	}
}

func createTree(t *testing.T, d Device) (tree *Tree, dir string, read func(string) string) {
	dir = t.TempDir()
	root, err := os.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { root.Close() })
	tree, err = Create(root, []Device{d}, "")
	require.NoError(t, err)
	t.Cleanup(tree.Close)
	return tree, dir, func(name string) string {
		text, err := os.ReadFile(dir + "/sys/class/infiniband/mlx5_0/" + name)
		require.NoError(t, err)
		return string(text)
	}
}

func TestEveryFileIsBelowAGraft(t *testing.T) {
	_, dir, read := createTree(t, testDevice())
	assert.Equal(t, "0200:00ff:fe00:0001\n", read("node_guid"))
	assert.Equal(t, "231:192\n", read("device/infiniband_verbs/uverbs0/dev"))

	require.NoError(t, filepath.WalkDir(dir, func(name string, e fs.DirEntry, err error) error {
		if name == dir+privateDir {
			return fs.SkipDir
		}
		if err != nil || e.IsDir() {
			return err
		}
		isAbove := func(graft string) bool { return strings.HasPrefix(name+"/", dir+graft+"/") }
		assert.True(t, slices.ContainsFunc(Grafts([]Device{testDevice()}), isAbove), name)
		_, err = os.Stat(name) // no link may dangle
		return err
	}))
}

func TestUpdateReachesFilesThatAreOpen(t *testing.T) {
	d := testDevice()
	tree, dir, _ := createTree(t, d)
	counter, err := os.Open(dir + "/sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data")
	require.NoError(t, err)
	defer counter.Close()

	for _, value := range []uint64{1001, 123456} {
		d.Counters["port_xmit_data"] = value
		require.NoError(t, tree.Update([]Device{d}))
		text := make([]byte, 32)
		n, _ := counter.ReadAt(text, 0)
		assert.Equal(t, fmt.Sprintln(value), string(text[:n]))
	}
}

func TestGIDsComeAndGo(t *testing.T) {
	const free, used = "0000:0000:0000:0000:0000:0000:0000:0000\n", "0000:0000:0000:0000:0000:ffff:c000:0201\n"
	d := testDevice()
	tree, dir, read := createTree(t, d)
	for _, index := range []int{1, 2, 0} {
		from := slices.IndexFunc(d.GIDs, func(g GID) bool { return g.V2 })
		d.GIDs = slices.Clone(d.GIDs)
		d.GIDs[index], d.GIDs[from] = d.GIDs[from], GID{}
		require.NoError(t, tree.Update([]Device{d}))
		for i, name := range []string{"0", "1", "2"} {
			if i == index {
				assert.Equal(t, used, read("ports/1/gids/"+name))
				assert.Equal(t, "RoCE v2\n", read("ports/1/gid_attrs/types/"+name))
			} else {
				assert.Equal(t, free, read("ports/1/gids/"+name))
				_, err := os.ReadFile(dir + "/sys/class/infiniband/mlx5_0/ports/1/gid_attrs/types/" + name)
				assert.ErrorIs(t, err, syscall.EINVAL)
			}
		}
		assert.Equal(t, free, read("ports/1/gids/254"))
	}
}

package launch

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/sysfs"
)

func filterFor(t *testing.T, files Files) (rules []rule, traps func(seccompData) bool) {
	rules = plan{Files: files, Reserved: reserveDescriptors(4096)}.rules()
	vm, err := bpf.NewVM(compile(rules))
	require.NoError(t, err)
	return rules, func(data seccompData) bool {
		// The VM loads big-endian words, where seccomp loads the host's.
		var input []byte
		for word := range slices.Chunk(bytesOf(&data), 4) {
			input = binary.BigEndian.AppendUint32(input, binary.NativeEndian.Uint32(word))
		}
		verdict, err := vm.Run(input)
		require.NoError(t, err)
		return verdict == unix.SECCOMP_RET_USER_NOTIF
	}
}

func TestFilterTrapsWhatTheRulesServe(t *testing.T) {
	cwd := int64(unix.AT_FDCWD)
	values := []uint64{
		0, 12, 16, 991, 992, 1023, 1024, 2000, 4000, 1<<32 | 1000, uint64(cwd), abi.VerbsIoctl, unix.O_RDWR,
		unix.AT_EMPTY_PATH, unix.F_DUPFD_CLOEXEC, unix.NETLINK_RDMA, uint64(unix.SIGCHLD),
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, files := range []Files{Namespace, Trap} {
		rules, traps := filterFor(t, files)
		served := map[int]bool{}
		for range 100000 {
			var c call
			c.arch, c.number = nativeArch, rules[random.IntN(len(rules))].number
			for i := range c.args {
				c.args[i] = values[random.IntN(len(values))]
			}
			i := slices.IndexFunc(rules, func(r rule) bool { return r.matches(&c) })
			served[i] = true
			require.Equal(t, i >= 0, traps(c.seccompData), "%+v", c.seccompData)
		}
		assert.Len(t, served, len(rules)+1, "every rule was tried, and so was none")
	}
}

func TestNamespaceModeLeavesOrdinaryCallsAlone(t *testing.T) {
	_, traps := filterFor(t, Namespace)
	cwd := int64(unix.AT_FDCWD)
	for _, data := range []seccompData{
		{number: unix.SYS_OPENAT, args: [6]uint64{uint64(cwd), 1, unix.O_RDONLY | unix.O_CLOEXEC}},
		{number: unix.SYS_OPENAT, args: [6]uint64{uint64(cwd), 1, unix.O_RDWR | unix.O_CREAT}},
		{number: unix.SYS_NEWFSTATAT, args: [6]uint64{uint64(cwd)}},
		{number: unix.SYS_WRITE, args: [6]uint64{1, 1, 16}},
		{number: unix.SYS_WRITE, args: [6]uint64{1000, 1, 8}},
		{number: unix.SYS_WRITE, args: [6]uint64{1000, 1, 4096}},
		{number: unix.SYS_FSTAT, args: [6]uint64{991}},
		{number: unix.SYS_RT_SIGACTION, args: [6]uint64{uint64(unix.SIGCHLD)}},
	} {
		data.arch = nativeArch
		assert.False(t, traps(data), "%+v", data)
	}
	const disconnect, writeEvent = 12, 328 // librdmacm's shortest command, and its longest
	for _, n := range []uint64{disconnect, writeEvent} {
		assert.True(t, traps(seccompData{arch: nativeArch, number: unix.SYS_WRITE, args: [6]uint64{1000, 1, n}}))
	}
	assert.False(t, traps(seccompData{
		arch: unix.AUDIT_ARCH_I386, number: unix.SYS_WRITE, args: [6]uint64{1000, 1, 16},
	}))
}

func TestGraftedName(t *testing.T) {
	grafts := newGraftTable([]sysfs.Device{{Netdev: "lo"}})
	for name, want := range map[string]string{
		"/sys/class/net/lo/device/vendor":          "/sys/devices/virtual/net/lo/device/vendor",
		"/sys/class/net/lo/mtu":                    "",
		"/sys/bus/pci/devices/":                    "/sys/bus/pci/devices",
		"/sys/bus/pci/devices/0000:00:00.0":        "",
		"/sys/class/infiniband":                    "/sys/class/infiniband",
		"//sys/./class/../class/infiniband/":       "/sys/class/infiniband/",
		"/sys/class/infiniband/mlx5_0/device/../x": "/sys/class/infiniband/mlx5_0/device/../x",
		"/dev/infiniband/uverbs0":                  "/dev/infiniband/uverbs0",
		"/sys/class/infiniband_mad":                "",
		"/sys/class":                               "",
		"/home/dev/infiniband":                     "",
		"dev/infiniband":                           "",
		"":                                         "",
	} {
		got, ok := grafts.resolve(name)
		assert.Equal(t, want, got, name)
		assert.Equal(t, want != "", ok, name)
	}
}

func FuzzGraftedName(f *testing.F) {
	grafts := newGraftTable([]sysfs.Device{{Netdev: "lo"}})
	f.Add("/sys/class/../class/infiniband/mlx5_0")
	f.Fuzz(func(t *testing.T, name string) {
		if tidy, ok := grafts.resolve(name); ok {
			again, _ := grafts.resolve(tidy)
			assert.Equal(t, tidy, again)
		}
	})
}

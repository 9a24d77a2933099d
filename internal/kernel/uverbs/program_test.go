package uverbs

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// A program's address space.
const (
	commandAddr = 0x10000
	recordAddr  = 0x20000
	bufferAddr  = 0x100000
	memorySize  = 0x1000000
)

var ownGID = roce.GIDFromAddr(netip.MustParseAddr("127.0.0.1"))

// card is a device on a virtual clock, its driver, and the events that it has had.
type card struct {
	*ibcore.Device
	driver task.Driver
	events []diag.Event
}

func newCard(t testing.TB) *card {
	core := ibcore.New(ibcore.Config{Virtual: true})
	require.NoError(t, core.Start(tap.Loopback()))
	t.Cleanup(func() { require.NoError(t, core.Close()) })
	d, err := core.AddDevice(ibcore.DeviceConfig{MTU: roce.MTU4096, Addresses: []ibcore.Address{{GID: ownGID}}})
	require.NoError(t, err)
	c := &card{Device: d, driver: NewDriver(d)}
	core.Events.Subscribe(func(e diag.Event) { c.events = append(c.events, e) })
	return c
}

// holdings is what exists on a card.
type holdings struct {
	clients []int // how many objects each context has
	queues  int
}

func (c *card) status() (h holdings) {
	c.Core().Lock()
	defer c.Core().Unlock()
	for _, context := range c.Contexts() {
		h.clients = append(h.clients, context.Len())
	}
	h.queues = len(c.QPs()) + len(c.CQs()) + len(c.SRQs())
	return h
}

// A program stands in for a process that has the node open. Its memory is a file
// of a fixed size, so no pointer in a command can reach the test's own.
type program struct {
	t       testing.TB
	proc    *task.Process
	procDir string
	file    task.File
	node    *os.File
	fds     []*os.File // by number
}

func (c *card) start(t testing.TB) *program {
	p := &program{t: t, procDir: t.TempDir()}
	require.NoError(t, os.Mkdir(filepath.Join(p.procDir, "fd"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(p.procDir, "maps"),
		fmt.Appendf(nil, "%x-%x rw-p\n", commandAddr, memorySize), 0o600))
	dir, err := os.Open(p.procDir)
	require.NoError(t, err)
	memory, err := unix.MemfdCreate("program", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	require.NoError(t, err)
	require.NoError(t, unix.Ftruncate(memory, memorySize))
	_, err = unix.FcntlInt(uintptr(memory), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	require.NoError(t, err)

	p.proc = task.NewProcess(0, dir, os.NewFile(uintptr(memory), "mem"))
	p.file, p.node, err = c.driver.Open(p.proc)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.exit()
		p.proc.Close()
	})
	return p
}

// exit closes the program's descriptors, and waits until the driver has noticed.
func (p *program) exit() {
	for _, f := range append(p.fds, p.node) {
		f.Close()
	}
	select {
	case <-p.file.Released():
	case <-time.After(patience):
		p.t.Fatal("the file was not released")
	}
}

// ioctl puts a command at commandAddr and calls the driver, as the launcher would.
func (p *program) ioctl(command []byte) syscall.Errno {
	require.NoError(p.t, p.proc.Mem.CopyOut(commandAddr, command))
	result := p.file.Call(p.t.Context(), p.proc, task.Call{Op: task.Ioctl, Addr: commandAddr})
	for _, in := range result.Install {
		require.NoError(p.t,
			os.Symlink(ownFD(int(in.File.Fd())), filepath.Join(p.procDir, "fd", strconv.Itoa(len(p.fds)))))
		p.fds = append(p.fds, in.File)
	}
	return result.Errno
}

func (p *program) must(commands ...[]byte) {
	p.t.Helper()
	for i, command := range commands {
		require.Zero(p.t, p.ioctl(command), "command %d", i)
	}
}

// result returns an output of the last command.
func result[T any](p *program, id abi.AttrID) (v T) {
	r := &request{proc: p.proc, addr: commandAddr}
	r.read()
	a, _ := r.attr(id)
	require.NotZero(p.t, a.Flags&abi.AttrValidOutput)
	codec.DecodeInto(r.copyIn(a.Data, int(a.Len)), &v)
	require.NoError(p.t, r.err)
	return v
}

// arg is an attribute, and the bytes that it points to, if any.
type arg struct {
	abi.Attr
	data []byte
}

func word(id abi.AttrID, value uint64) arg {
	return arg{Attr: abi.Attr{ID: id, Flags: abi.AttrMandatory, Data: value}}
}

func in(id abi.AttrID, v any) arg {
	a, b := word(id, 0), codec.Encode(v)
	a.Len = uint16(len(b))
	if len(b) > 8 {
		a.data = b
	} else {
		a.Data = binary.NativeEndian.Uint64(codec.Resize(b, 8))
	}
	return a
}

func out(id abi.AttrID, v any) arg {
	a := word(id, 0)
	a.data = make([]byte, binary.Size(v))
	a.Len = uint16(len(a.data))
	return a
}

// ioctlOf lays out a command for commandAddr, as libibverbs would.
func ioctlOf(o abi.Object, m abi.Method, args ...arg) []byte {
	length := headerSize + attrSize*len(args)
	command := codec.Encode(abi.IoctlHeader{
		Length: uint16(length), Object: o, Method: m, NumAttrs: uint16(len(args)), DriverID: abi.DriverMlx5,
	})
	var data []byte
	for _, a := range args {
		if a.data != nil {
			a.Data, data = uint64(commandAddr+length+len(data)), append(data, a.data...)
		}
		command = append(command, codec.Encode(a.Attr)...)
	}
	return append(command, data...)
}

func writeOf(cmd abi.Command, request any, args ...arg) []byte {
	return ioctlOf(abi.ObjectDevice, abi.MethodInvokeWrite,
		append(args, in(abi.WriteCmd, uint64(cmd)), in(abi.CoreIn, request))...)
}

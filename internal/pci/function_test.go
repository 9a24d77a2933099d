package pci

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/pci/vfio"
)

func TestConfigurationSpace(t *testing.T) {
	d := newMachine(t).dial(0)
	ones := []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	d.write(vfio.Config, 0, ones[:4])
	assert.Equal(t, []byte{0xb3, 0x15, 0x18, 0x10}, d.read(vfio.Config, 0, 4))
	d.write(vfio.Config, 0x10, ones)
	assert.EqualValues(t, 32<<20, -(binary.LittleEndian.Uint64(d.read(vfio.Config, 0x10, 8)) &^ 0xf))

	var kinds []byte
	for at := d.read(vfio.Config, 0x34, 1)[0]; at != 0; at = d.read(vfio.Config, int(at)+1, 1)[0] {
		kinds = append(kinds, d.read(vfio.Config, int(at), 1)...)
	}
	assert.Equal(t, []byte{0x10, 0x11}, kinds, "PCI Express and MSI-X")
	assert.Equal(t, []byte{0, 35, 0, 16, 0, 5, 0x0f, 0xbe}, d.read(vfio.BAR0, 0, 8))
}

func TestBadMessagesGetAnErrno(t *testing.T) {
	d := newMachine(t).boot(0)
	trigger := uint32(vfio.IRQsEventFD | vfio.IRQsTrigger)
	for _, c := range []struct {
		command vfio.Command
		body    any
		errno   unix.Errno
	}{
		{99, uint8(0), unix.ENOTSUP},
		{vfio.Version, [2]uint16{1, 0}, unix.ENOTSUP},
		{vfio.RegionRead, uint8(0), unix.EINVAL},
		{vfio.RegionRead, vfio.AccessBody{Region: 3, Count: 1}, unix.EINVAL},
		{vfio.RegionRead, vfio.AccessBody{Region: vfio.Config, Offset: 4095, Count: 2}, unix.EINVAL},
		{vfio.RegionRead, vfio.AccessBody{Offset: 1<<64 - 1, Count: 2}, unix.EINVAL},
		{vfio.RegionRead, vfio.AccessBody{Count: 1 << 20}, unix.EINVAL},
		{vfio.RegionWrite, vfio.AccessBody{Count: 4}, unix.EINVAL},
		{vfio.SetIRQs, vfio.IRQsBody{Flags: trigger, Kind: vfio.MSIX, Start: 1<<32 - 1, Count: 2}, unix.EINVAL},
		{vfio.DMAMap, vfio.MapBody{Addr: page, Size: page}, unix.EEXIST},
	} {
		errno, _ := d.send(c.command, encode(c.body), d.file)
		assert.Equal(t, c.errno, errno, "%+v", c)
	}
	d.command(ifc.OpNop, nil)
}

func TestBadSlotsAreNotDelivered(t *testing.T) {
	m := newMachine(t)
	d, f := m.boot(0), ifc.CmdSlot
	in := make([]byte, 2000)
	ifc.In.Opcode.Set(in, uint64(ifc.OpNop))
	for spoil, delivery := range map[setting]uint64{
		{f.Type, 1}: badSlotType, {f.InLen, 1<<32 - 1}: badInputLength, {f.OutLen, 0}: badOutputLength,
		{f.InPtr, ramSize - 8}: badInputPointer, {f.OutPtr, 1<<64 - 1}: badOutputPointer,
	} {
		slot := d.post(in, len(in), spoil)
		assert.Equal(t, delivery, f.Delivery.Get(slot), "%v", spoil)
		assert.False(t, f.Owner.IsSet(slot))
		assert.Equal(t, []string{"bad_command_slot"}, m.reasons())
	}
	status, _ := d.try(ifc.OpDestroyQP, naming(5, ifc.In.Size))
	assert.Equal(t, ifc.StatusBadResource, status)
	assert.Equal(t, []string{"no_such_object"}, m.reasons())
}

func TestAnEQInterruptsOnceForEachArming(t *testing.T) {
	m := newMachine(t)
	d := m.boot(0)
	ring := d.pages(1)
	in := mailbox(ifc.CreateEQIn.Size, ring)
	fill(ifc.CreateEQIn.EQC.Bytes(in), []setting{{ifc.EQC.LogEQSize, 1}, {ifc.EQC.Intr, 3}})
	be.PutUint64(ifc.CreateEQIn.EventBitmask.Bytes(in), 1<<ifc.EventCommand)
	eq := d.create(ifc.OpCreateEQ, in)
	d.ring(eqArmOffset, eq<<24)
	assert.False(t, d.interrupted(), "the command that made the EQ has no event")

	d.command(ifc.OpNop, nil)
	assert.True(t, d.interrupted())
	assert.EqualValues(t, 1<<31, ifc.EQE.Slots.Get(d.at(ring, 0)))
	d.command(ifc.OpNop, nil)
	d.ring(eqUpdateOffset, eq<<24|1)
	assert.False(t, d.interrupted())
	d.ring(eqArmOffset, eq<<24|1)
	assert.True(t, d.interrupted(), "an entry was waiting")

	d.command(ifc.OpNop, nil)
	assert.True(t, ifc.EQE.Owner.IsSet(d.at(ring, 0)), "it is on its second lap")

	m.Lock()
	m.functions[0].SetDown(true)
	m.Unlock()
	assert.Equal(t, []byte{0, byte(ifc.EventPortChange), 0, ifc.PortDown}, d.eqe(0)[:4])
	assert.False(t, ifc.QueryVportStateOut.State.IsSet(d.command(ifc.OpQueryVportState, nil)))
}

func TestUnsharedMemoryIsExplained(t *testing.T) {
	m := newMachine(t)
	d := m.dial(0)
	d.ask(vfio.DMAMap, encode(vfio.MapBody{Addr: 0xfffc0000, Size: page}))
	assert.Empty(t, m.reasons(), "ROM never is shared")
	d.ask(vfio.DMAMap, encode(vfio.MapBody{Flags: vfio.MapWritable, Size: ramSize}))
	require.Len(t, m.events, 1)
	assert.Contains(t, m.events[0].Failure.Reason.Fix, "share=on")
}

func TestMemoryThatShrinksHarmsOnlyItsGuest(t *testing.T) {
	m := newMachine(t)
	a, b := m.boot(0), m.boot(1)
	from, to := connectedPair(a, b)
	to.postRecv(page)
	require.NoError(t, unix.Ftruncate(b.file, 0))
	from.postSend(send(a.buffer([]byte("lost"))), 0)
	m.settle()
	b.writeWords(ifc.InitSegment.CmdDoorbell.Offset(), 1)
	assert.Subset(t, m.reasons(), []string{"ring_unreadable", "guest_memory_not_shared"})
	a.command(ifc.OpNop, nil)
}

func descriptorsAndMappings(t *testing.T) (fds, mappings int) {
	open, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return len(open), strings.Count(string(maps), "memfd:ram")
}

func TestAGuestLeavesNothingBehind(t *testing.T) {
	for name, leave := range map[string]func(*monitor){
		"reboot":         func(d *monitor) { d.ask(vfio.Reset, nil) },
		"function reset": func(d *monitor) { d.write(vfio.Config, 0x68, []byte{0, 0x80}) },
		"unload":         func(d *monitor) { d.command(ifc.OpTeardownHCA, nil) },
		"crash kernel":   func(d *monitor) { d.command(ifc.OpEnableHCA, nil) },
		"killed":         func(d *monitor) { d.conn.Close() },
		"nonsense":       func(d *monitor) { _, _ = d.conn.Write([]byte("GET / HTTP/1.1\r\n\r\n")) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			fn, other := m.functions[0], m.boot(1)
			fds, mappings := descriptorsAndMappings(t)
			d := m.boot(0)
			connectedPair(d, other)
			d.newQP(ifc.ServiceQP1)
			d.newInterface(0)
			leave(d)
			require.Eventually(t, func() bool {
				m.Lock()
				defer m.Unlock()
				_, objects, _ := fn.Guest()
				return objects == 0
			}, time.Minute, time.Millisecond)
			m.Lock()
			assert.Zero(t, len(fn.QPs())+len(fn.CQs())+len(fn.UniqueGIDs()))
			assert.Nil(t, fn.GSI)
			m.Unlock()

			d.conn.Close()
			next := m.boot(0)
			next.newQP(ifc.ServiceQP1)
			// The test has two descriptors and a mapping for each monitor. The one that is
			// connected adds two sockets, an eventfd and a mapping.
			fdsNow, mappingsNow := descriptorsAndMappings(t)
			assert.Equal(t, [2]int{fds + 2*2 + 3, mappings + 2 + 1}, [2]int{fdsNow, mappingsNow})
		})
	}
}

func TestOneGuestAtATime(t *testing.T) {
	m := newMachine(t)
	first := m.boot(0)
	_, err := m.dial(0).conn.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
	first.command(ifc.OpNop, nil)
}

func TestAGuestHasABudget(t *testing.T) {
	m := newMachine(t)
	d := m.boot(0)
	m.Lock()
	m.functions[0].guest.cost = budget - objectCost - uint64(ifc.In.Size)
	m.Unlock()
	pd := d.create(ifc.OpAllocPD, nil)
	status, _ := d.try(ifc.OpAllocPD, nil)
	assert.Equal(t, ifc.StatusLimit, status)
	d.command(ifc.OpDeallocPD, naming(pd, ifc.In.Size))
	d.create(ifc.OpAllocPD, nil)
}

func TestQEMUArgumentsSurviveAShell(t *testing.T) {
	const path = `/tmp/it's a "socket", $HOME`
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `set -- `+QEMUArguments(path)+`; printf %s "$6"`).Output()
	require.NoError(t, err)
	var device struct{ Socket struct{ Path string } }
	require.NoError(t, json.Unmarshal(out, &device))
	assert.Equal(t, path, device.Socket.Path)
}

package pci

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/internal/pci/vfio"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/tap"
)

// A machine is a fabric with two functions. Its clock is virtual, so work is done only in settle.
type machine struct {
	*fabric.Fabric
	t         testing.TB
	frames    ethernet.Switch
	functions []*Function
	sockets   []string
	events    []diag.Event
}

func newMachine(t testing.TB) *machine {
	m := &machine{Fabric: fabric.New(fabric.Config{Virtual: true}), t: t}
	require.NoError(t, m.Start(tap.Loopback()))
	m.Events.Subscribe(func(e diag.Event) { m.events = append(m.events, e) })
	dir, err := os.MkdirTemp("", "pci") //nolint:usetesting // a test's own would make too long a socket path
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		serving.Wait()
		require.NoError(t, m.Close())
		require.NoError(t, os.Remove(dir))
	})
	for i, name := range []string{"a", "b"} {
		m.Lock()
		fn, err := New(m.Fabric, &m.frames, ethernet.MAC{2, 5: byte(i + 1)}, 9000)
		m.Unlock()
		require.NoError(t, err)
		l, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, name)})
		require.NoError(t, err)
		m.functions, m.sockets = append(m.functions, fn), append(m.sockets, l.Addr().String())
		serving.Go(func() { fn.Serve(ctx, l, slog.New(slog.DiscardHandler)) })
	}
	return m
}

func (m *machine) settle() { require.NoError(m.t, m.Sleep(context.Background(), 10*time.Millisecond)) }

// reasons returns those of the events so far, and forgets them.
func (m *machine) reasons() (names []string) {
	m.Lock()
	defer m.Unlock()
	for _, e := range m.events {
		names = append(names, e.Failure.Reason.Name)
	}
	m.events = nil
	return names
}

const (
	page    = 4096
	ramSize = 4 << 20
)

// A monitor plays QEMU, and the driver in its guest.
type monitor struct {
	t    testing.TB
	conn *net.UnixConn
	file int
	ram  []byte
	free uint64 // pages are handed out downwards, so that no two of a ring are in order

	commandQueue, inBlocks, outBlocks uint64
	uar, eq, pd, key                  uint32
	eqRing                            []uint64
	interrupts                        int // an eventfd

	history [][]byte // the inputs of its commands
}

func (m *machine) dial(function int) *monitor {
	t := m.t
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: m.sockets[function]})
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	d := &monitor{t: t, conn: conn, free: ramSize}
	d.file, err = unix.MemfdCreate("ram", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	require.NoError(t, unix.Ftruncate(d.file, ramSize))
	d.ram, err = unix.Mmap(d.file, 0, ramSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	d.interrupts, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	require.NoError(t, err)
	t.Cleanup(func() {
		conn.Close()
		unix.Close(d.file)
		unix.Close(d.interrupts)
		require.NoError(t, unix.Munmap(d.ram))
	})
	return d
}

// boot does what Linux does as far as its first key, with one EQ for all events.
func (m *machine) boot(function int) *monitor {
	d := m.dial(function)
	d.ask(vfio.DMAMap, encode(vfio.MapBody{Flags: vfio.MapWritable, Size: ramSize}), d.file)
	d.ask(vfio.SetIRQs, encode(vfio.IRQsBody{
		Flags: vfio.IRQsEventFD | vfio.IRQsTrigger, Kind: vfio.MSIX, Start: 3, Count: 1,
	}), d.interrupts)
	d.setCommandQueue()
	d.command(ifc.OpEnableHCA, nil)
	d.uar, d.pd = d.create(ifc.OpAllocUAR, nil), d.create(ifc.OpAllocPD, nil)

	d.eqRing = d.pages(4)
	in := mailbox(ifc.CreateEQIn.Size, d.eqRing)
	fill(ifc.CreateEQIn.EQC.Bytes(in), []setting{{ifc.EQC.LogEQSize, 8}, {ifc.EQC.Intr, 3}})
	be.PutUint64(ifc.CreateEQIn.EventBitmask.Bytes(in), ^uint64(1<<ifc.EventCommand|1))
	d.eq = d.create(ifc.OpCreateEQ, in)

	in = mailbox(ifc.CreateMKeyIn.Size, nil)
	f := ifc.MKC
	fill(ifc.CreateMKeyIn.MKC.Bytes(in), []setting{
		{f.PD, uint64(d.pd)}, {f.Length64, 1}, {f.LR, 1}, {f.LW, 1}, {f.RW, 1}, {f.QPN, lastNumber},
	})
	d.key = d.create(ifc.OpCreateMKey, in) << 8
	return d
}

func encode(body any) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, body)
	return b
}

// send returns the errno of the reply, and its body.
func (d *monitor) send(command vfio.Command, body []byte, fds ...int) (unix.Errno, []byte) {
	header := vfio.Header{ID: 7, Command: command, Size: uint32(vfio.HeaderSize + len(body))}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err := d.conn.WriteMsgUnix(append(encode(header), body...), rights, nil)
	require.NoError(d.t, err)
	require.NoError(d.t, binary.Read(d.conn, binary.NativeEndian, &header))
	reply := make([]byte, header.Size-vfio.HeaderSize)
	_, err = io.ReadFull(d.conn, reply)
	require.NoError(d.t, err)
	require.Equal(d.t, header.Errno != 0, header.Flags&vfio.FlagError != 0)
	return unix.Errno(header.Errno), reply
}

func (d *monitor) ask(command vfio.Command, body []byte, fds ...int) []byte {
	errno, reply := d.send(command, body, fds...)
	require.Zero(d.t, errno)
	return reply
}

func (d *monitor) read(r vfio.Region, offset, n int) []byte {
	body := encode(vfio.AccessBody{Offset: uint64(offset), Region: r, Count: uint32(n)})
	return d.ask(vfio.RegionRead, body)[len(body):]
}

func (d *monitor) write(r vfio.Region, offset int, data []byte) {
	body := encode(vfio.AccessBody{Offset: uint64(offset), Region: r, Count: uint32(len(data))})
	d.ask(vfio.RegionWrite, append(body, data...))
}

func (d *monitor) writeWords(offset int, words ...uint32) {
	data, _ := binary.Append(nil, be, words)
	d.write(vfio.BAR0, offset, data)
}

func (d *monitor) ring(offset int, words ...uint32) { d.writeWords(int(d.uar)*page+offset, words...) }

// alloc returns pages that follow each other.
func (d *monitor) alloc(pages int) uint64 {
	d.free -= uint64(pages) * page
	return d.free
}

func (d *monitor) pages(n int) (list []uint64) {
	for range n {
		list = append(list, d.alloc(1))
	}
	return list
}

// at returns the memory from an offset in a ring to the end of its page.
func (d *monitor) at(ring []uint64, offset int) []byte {
	return d.ram[ring[offset/page]:][offset%page : page]
}

// mailbox returns an input that ends with a list of pages.
func mailbox(size int, pages []uint64) []byte {
	in, _ := binary.Append(make([]byte, size), be, pages)
	return in
}

const blockStride, mailboxPages = 1024, 4

func (d *monitor) setCommandQueue() {
	d.commandQueue, d.inBlocks, d.outBlocks = d.alloc(1), d.alloc(mailboxPages), d.alloc(mailboxPages)
	for at := d.outBlocks; at < d.commandQueue; at += blockStride {
		ifc.CmdBlock.Next.Set(d.ram[at:], at+blockStride)
	}
	d.writeWords(ifc.InitSegment.CmdQueuePage.Offset(), uint32(d.commandQueue))
}

// post fills the last slot, lets spoil change it, and rings. It returns the slot.
func (d *monitor) post(in []byte, outLen int, spoil ...setting) []byte {
	const last = 1<<logSlots - 1
	f, slot := ifc.CmdSlot, d.ram[d.commandQueue+last<<logSlotSize:][:ifc.CmdSlot.Size]
	rest := in[copy(f.In.Bytes(slot), in):]
	for at := d.inBlocks; len(rest) > 0; at += blockStride {
		rest = rest[copy(ifc.CmdBlock.Data.Bytes(d.ram[at:]), rest):]
	}
	fill(slot, append([]setting{
		{f.Type, slotOfPCI}, {f.InLen, uint64(len(in))}, {f.InPtr, d.inBlocks},
		{f.OutLen, uint64(outLen)}, {f.OutPtr, d.outBlocks}, {f.Owner, 1},
	}, spoil...))
	d.writeWords(ifc.InitSegment.CmdDoorbell.Offset(), 1<<last)
	return slot
}

// try returns the start of a command's output. A nil input is an empty one.
func (d *monitor) try(op ifc.Opcode, in []byte) (ifc.Status, []byte) {
	if in == nil {
		in = make([]byte, ifc.In.Size)
	}
	ifc.In.Opcode.Set(in, uint64(op))
	d.history = append(d.history, slices.Clone(in))
	slot := d.post(in, page+ifc.Out.Size)
	require.Zero(d.t, slot[len(slot)-1], "the slot was delivered, and has come back")
	out := append([]byte{}, ifc.CmdSlot.Out.Bytes(slot)...)
	return ifc.Status(ifc.Out.Status.Get(out)), append(out, ifc.CmdBlock.Data.Bytes(d.ram[d.outBlocks:])...)
}

func (d *monitor) command(op ifc.Opcode, in []byte) []byte {
	status, out := d.try(op, in)
	require.Equal(d.t, ifc.StatusOK, status, "%v", op)
	return out
}

func (d *monitor) create(op ifc.Opcode, in []byte) uint32 {
	return ifc.Object.Number.Get32(d.command(op, in))
}

// naming returns an input of a size that names an object.
func naming(number uint32, size int) []byte {
	in := make([]byte, size)
	ifc.Object.Number.Set(in, uint64(number))
	return in
}

// interrupted reports whether there has been an interrupt since it was last asked.
func (d *monitor) interrupted() bool {
	_, err := unix.Read(d.interrupts, make([]byte, 8))
	return err == nil
}

func (d *monitor) eqe(n int) []byte { return d.at(d.eqRing, n*ifc.EQE.Size)[:ifc.EQE.Size] }

// A queue is any ring that has a doorbell record.
type queue struct {
	*monitor
	number       uint32
	ring         []uint64
	record       uint64
	sends, recvs int // or, of a CQ, what has been polled
}

func (d *monitor) newQueue(pages int) *queue {
	return &queue{monitor: d, ring: d.pages(pages), record: d.alloc(1)}
}

func (q *queue) counts() *mlx5.DoorbellRecord { return (*mlx5.DoorbellRecord)(q.ram[q.record:]) }

func (d *monitor) newCQ() *queue {
	const logSize = 7
	q, f := d.newQueue(2), ifc.CQC
	for i := range 1 << logSize {
		(&mlx5.CQE{Opcode: mlx5.CQEInvalid}).Append(d.at(q.ring, i*mlx5.CQESize)[:0])
	}
	in := mailbox(ifc.CreateCQIn.Size, q.ring)
	fill(ifc.CreateCQIn.CQC.Bytes(in), []setting{
		{f.LogCQSize, logSize}, {f.UARPage, uint64(d.uar)}, {f.EQN, uint64(d.eq)}, {f.DBRAddr, q.record},
	})
	q.number = d.create(ifc.OpCreateCQ, in)
	return q
}

// poll returns the new CQEs of the first lap.
func (q *queue) poll() (all []mlx5.CQE) {
	for ; ; q.recvs++ {
		var e mlx5.CQE
		e.Decode(q.at(q.ring, q.recvs*mlx5.CQESize))
		if e.Opcode == mlx5.CQEInvalid {
			return all
		}
		all = append(all, e)
	}
}

// The rings of these tests have their receives in the first page, and their sends in the second.

func (q *queue) postRecv(size uint32) []byte {
	addr := q.alloc(int(size+page-1) / page)
	mlx5.PutRecv(q.at(q.ring, q.recvs*mlx5.SegmentSize)[:mlx5.SegmentSize],
		[]mlx5.Data{{Len: size, LKey: q.key, Addr: addr}})
	q.recvs++
	q.counts().SetRecvs(uint16(q.recvs))
	return q.ram[addr:][:size]
}

func (q *queue) postSend(w *mlx5.SendWQE, layout mlx5.Layout) {
	w.Index, w.QPN, w.Flags = uint16(q.sends), q.number, w.Flags|mlx5.CtrlSignaled
	wqe := w.Append(nil, layout)
	copy(q.at(q.ring[len(q.ring)-1:], q.sends*mlx5.BlockSize), wqe)
	q.sends += (len(wqe) + mlx5.BlockSize - 1) / mlx5.BlockSize
	q.counts().SetSendBlocks(uint16(q.sends))
	q.monitor.ring(nic.BlueFlameOffset, be.Uint32(wqe), be.Uint32(wqe[4:]))
}

// buffer puts data in the guest's memory.
func (d *monitor) buffer(data []byte) []mlx5.Data {
	addr := d.alloc((len(data) + page - 1) / page)
	copy(d.ram[addr:], data)
	return []mlx5.Data{{Len: uint32(len(data)), LKey: d.key, Addr: addr}}
}

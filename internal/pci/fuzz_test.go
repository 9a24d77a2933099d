package pci

import (
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/pci/vfio"
	"github.com/rxed/rxed/mlx5"
)

// misbehave lets a guest do anything. The other guest's connection to itself must then
// still work, and the first must leave nothing behind.
func misbehave(t *testing.T, do func(*machine, *monitor)) {
	m := newMachine(t)
	bad, good := m.boot(0), m.boot(1)
	good.setGID(gidB)
	q := good.newQP(ifc.ServiceRC)
	q.connect(gidB, q.number)
	do(m, bad)
	m.settle()
	bad.conn.Close()
	m.dial(0).ask(vfio.GetInfo, nil)

	got := q.postRecv(5)
	q.postSend(send(good.buffer([]byte("alive"))), mlx5.Connected)
	m.settle()
	assert.Equal(t, "alive", string(got))
	m.Lock()
	defer m.Unlock()
	fn := m.functions[0]
	assert.Zero(t,
		len(fn.QPs())+len(fn.CQs())+len(fn.SRQs())+len(fn.UniqueGIDs()))
}

func FuzzProtocol(f *testing.F) {
	message := func(command vfio.Command, body any, data ...byte) []byte {
		b := append(encode(body), data...)
		return append(encode(vfio.Header{Command: command, Size: uint32(vfio.HeaderSize + len(b))}), b...)
	}
	f.Add(slices.Concat(message(vfio.Version, uint32(0)), message(vfio.GetInfo, [4]uint32{}), message(vfio.Reset, "")))
	f.Add(slices.Concat(message(vfio.GetRegionInfo, [8]uint32{2: 7}), message(vfio.GetIRQInfo, [4]uint32{2: 2})))
	f.Add(message(vfio.DMAMap, vfio.MapBody{Flags: vfio.MapWritable, Addr: ramSize, Size: 2 * ramSize}))
	f.Add(message(vfio.SetIRQs, vfio.IRQsBody{Flags: vfio.IRQsEventFD | vfio.IRQsTrigger, Kind: vfio.MSIX, Count: 4}))
	f.Add(slices.Concat(
		message(vfio.DMAUnmap, [3]uint64{2: page}),
		message(vfio.RegionRead, vfio.AccessBody{Offset: 0x1000, Count: 64}),
		message(vfio.RegionWrite, vfio.AccessBody{Offset: 0x18, Count: 4}, 0xff, 0xff, 0xff, 0xff),
		message(vfio.RegionWrite, vfio.AccessBody{Offset: 0x4040, Count: 4}, 1, 0, 0, 9),
	))
	f.Fuzz(func(t *testing.T, stream []byte) {
		misbehave(t, func(_ *machine, d *monitor) {
			go func() {
				_, _, _ = d.conn.WriteMsgUnix(stream, unix.UnixRights(d.file), nil) // rxed may hang up first
				_ = d.conn.CloseWrite()
			}()
			_, err := io.Copy(io.Discard, d.conn)
			if err != nil {
				require.ErrorIs(t, err, unix.ECONNRESET)
			}
		})
	})
}

// FuzzCommands changes the guest's memory, which holds good commands, rings and records,
// and has the card look at all of it again. A script is steps of four bytes: where, and what.
func FuzzCommands(f *testing.F) {
	opcodes := slices.Sorted(maps.Keys(commands))
	for i := range opcodes {
		f.Add(uint8(i), uint8(i), []byte{0, 0, 11, 1, 1, 0, 7, 3, 2, 0, 3, 0x25, 3, 0, 31, 0x80})
	}
	f.Fuzz(func(t *testing.T, opcode, model uint8, script []byte) {
		misbehave(t, func(m *machine, d *monitor) {
			d.setGID(gidA)
			q, n := d.newQP(ifc.ServiceRC), d.newInterface(0)
			q.connect(gidA, q.number)
			link, ip := ipOf(4+2*int(model%2), layers.IPProtocolTCP, 0)
			frame := build(t, false, link, ip, &layers.TCP{}, make(gopacket.Payload, 300))
			q.postRecv(page)
			n.rq.postRecv(page)
			n.send(frame, 100)
			frameAt := d.free
			q.postSend(send(d.buffer(frame)), mlx5.Connected)

			// The input starts as one that the driver has sent: with that opcode, if there is one.
			op := opcodes[int(opcode)%len(opcodes)]
			in := slices.Clone(d.history[int(model)%len(d.history)])
			for _, earlier := range d.history {
				if ifc.Opcode(ifc.In.Opcode.Get(earlier)) == op {
					in = slices.Clone(earlier)
				}
			}
			in = append(in, make([]byte, max(commands[op].In-len(in), 0))...)
			ifc.In.Opcode.Set(in, uint64(op))

			// Each send queue gets its last WQE again.
			for _, sq := range []*queue{q.queue, n.sq} {
				ring := d.ram[sq.ring[len(sq.ring)-1]:]
				copy(ring[mlx5.BlockSize:], ring[:mlx5.BlockSize])
				ring[mlx5.BlockSize+2] = 1 // its index
				sq.counts().SetSendBlocks(2)
			}
			targets := [][]byte{
				in, d.ram[q.record:][:8], d.at(q.ring, page+mlx5.BlockSize)[:256],
				d.at(n.sq.ring, mlx5.BlockSize)[:128],
				d.ram[n.sq.record:][:8], d.ram[frameAt:][:128], d.at(q.ring, 0)[:32], d.at(n.rq.ring, 0)[:32],
			}
			for ; len(script) >= 4; script = script[4:] {
				target := targets[int(script[0])%len(targets)]
				target[int(be.Uint16(script[1:]))%len(target)] = script[3]
			}
			d.post(in, page+ifc.Out.Size)
			d.ring(nic.BlueFlameOffset, 0, q.number<<8)
			d.ring(nic.BlueFlameOffset, 0, n.sq.number<<8)
			d.ring(nic.ArmOffset, 0, q.cq.number)
			m.settle()
		})
	})
}

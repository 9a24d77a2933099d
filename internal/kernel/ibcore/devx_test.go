package ibcore

import (
	"bytes"
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

var devxGID = roce.GID(netip.MustParseAddr("::ffff:192.0.2.1").As16())

// devxProgram is a context with a umem and a protection domain. It rings no doorbells.
type devxProgram struct {
	*Devx
	memory   []byte
	umem, pd uint32
	made     []*DevxObject
}

func (*devxProgram) Doorbells(uint32) (arm, send *nic.Doorbell, err error) { return nil, nil, nil }

func (*devxProgram) Raise(firmware.Event) {}

func newDevxProgram(t *testing.T, d *Device, heap *mem.Heap) *devxProgram {
	c, err := d.Open(0, nil)
	require.NoError(t, err)
	p := &devxProgram{memory: make([]byte, 8192)}
	p.Devx = c.NewDevx(p)
	u, err := p.RegisterUmem(Region{Space: heap, Addr: heap.Map(p.memory), Len: 8192, Access: qp.LocalWrite})
	require.NoError(t, err)
	pd, err := c.AllocPD()
	require.NoError(t, err)
	p.umem, p.pd = u.Number, uint32(pd.Number)
	return p
}

// send makes the call that suits the opcode. One for an object is tried on each.
func (p *devxProgram) send(in []byte, outSize int) (out []byte, err error) {
	out = make([]byte, outSize)
	switch kind := devxCommands[firmware.OpcodeOf(in)].Kind; kind {
	case firmware.Create:
		var o *DevxObject
		if o, err = p.Create(in, out); err == nil {
			p.made = append(p.made, o)
		}
	case firmware.Modify, firmware.Query:
		for _, o := range p.made {
			if err = p.Apply(kind, o, in, out); !errors.Is(err, errWrongObject) {
				break
			}
		}
	default:
		err = p.General(in, out)
	}
	return out, err
}

// setUp makes one object of each kind, takes a QP to RTS, and returns the commands.
func (p *devxProgram) setUp(t *testing.T) (script [][]byte) {
	type values map[ifc.Field]uint32
	run := func(op ifc.Opcode, number uint32, edit func(in []byte)) uint32 {
		in := make([]byte, ifc.CreateQPIn.Size)
		ifc.In.Opcode.Set(in, uint64(op))
		ifc.Object.Number.Set(in, uint64(number))
		edit(in)
		out, err := p.send(in, ifc.QueryMKeyOut.Size)
		require.NoError(t, err)
		script = append(script, in)
		return ifc.Object.Number.Get32(out)
	}
	set := func(b []byte, fields values) {
		for f, v := range fields {
			f.Set(b, uint64(v))
		}
	}
	cq := run(ifc.OpCreateCQ, 0, func(in []byte) {
		set(in, values{ifc.CreateCQIn.CQUmemID: p.umem})
		f := ifc.CQC
		set(ifc.CreateCQIn.CQC.Bytes(in), values{f.LogCQSize: 2, f.DBRUmemID: p.umem, f.DBRAddr: 256, f.EQN: 4})
	})
	rmp := run(ifc.OpCreateRMP, 0, func(in []byte) {
		f, wq := ifc.WQ, ifc.RMPC.WQ.Bytes(ifc.CreateRMPIn.RMPC.Bytes(in))
		set(wq, values{f.PD: p.pd, f.LogWQStride: 5, f.WQUmemID: p.umem, f.DBRUmemID: p.umem, f.DBRAddr: 264})
	})
	dct := run(ifc.OpCreateDCT, 0, func(in []byte) {
		f := ifc.DCTC
		set(ifc.CreateDCTIn.DCTC.Bytes(in), values{f.PD: p.pd, f.CQN: cq, f.SRQN: rmp, f.Port: 1, f.MTU: 1})
	})
	key := run(ifc.OpCreateMKey, 0, func(in []byte) {
		f := ifc.MKC
		set(in, values{ifc.CreateMKeyIn.MKeyUmemID: p.umem})
		set(ifc.CreateMKeyIn.MKC.Bytes(in), values{f.PD: p.pd, f.AccessModeLow: 1, f.Len: 64, f.QPN: 1<<24 - 1})
	})
	q := run(ifc.OpCreateQP, 0, func(in []byte) {
		f := ifc.QPC
		set(in, values{ifc.CreateQPIn.WQUmemID: p.umem, ifc.CreateQPIn.WQUmemOffset: 4096})
		set(ifc.CreateQPIn.QPC.Bytes(in), values{
			f.PD: p.pd, f.CQNSnd: cq, f.CQNRcv: cq, f.LogSQSize: 2, f.LogRQSize: 2, f.DBRUmemID: p.umem, f.DBRAddr: 272,
		})
	})
	for _, op := range []ifc.Opcode{ifc.OpRST2INITQP, ifc.OpINIT2RTRQP, ifc.OpRTR2RTSQP, ifc.OpRTS2RTSQP} {
		run(op, q, func(in []byte) {
			qpc := ifc.ModifyQPIn.QPC.Bytes(in)
			path := ifc.QPC.PrimaryAddressPath.Bytes(qpc)
			set(qpc, values{ifc.QPC.MTU: 1, ifc.QPC.RemoteQPN: q})
			set(path, values{ifc.ADS.VHCAPortNum: 1})
			copy(ifc.ADS.RGID.Bytes(path), devxGID[:])
		})
	}
	run(ifc.OpCreateGeneralObject, 0, func(in []byte) { ifc.GeneralObjIn.ObjType.Set(in, uint64(ifc.ObjReservedQPN)) })
	numbers := []uint32{q, cq, cq, rmp, rmp, dct, key, 0}
	for i, op := range []ifc.Opcode{
		ifc.OpQueryQP, ifc.OpQueryCQ, ifc.OpModifyCQ, ifc.OpQueryRMP, ifc.OpModifyRMP, ifc.OpQueryDCT,
		ifc.OpQueryMKey, ifc.OpQueryHCACap,
	} {
		run(op, numbers[i], func([]byte) {})
	}
	return script
}

// FuzzMailbox takes the commands of a program that works, and overwrites part of one. No
// command may touch another context, whose numbers are next to its own, or leave anything behind.
func FuzzMailbox(f *testing.F) {
	for command := range uint8(18) {
		for _, offset := range []uint16{1, 11, 25, 31, 33, 91, 151, 267} {
			f.Add(command, offset, []byte{command%3 + 1}, uint16(0), uint16(400))
		}
		f.Add(command, uint16(0), []byte{}, uint16(200), uint16(16))
	}
	f.Fuzz(func(t *testing.T, command uint8, offset uint16, patch []byte, cut, outSize uint16) {
		core := New(Config{Virtual: true})
		require.NoError(t, core.Start(tap.Loopback()))
		defer core.Close()
		core.Lock()
		defer core.Unlock()
		d, err := core.AddDevice(DeviceConfig{MTU: roce.MTU1024, Addresses: []Address{{GID: devxGID}}})
		require.NoError(t, err)
		core.Commit() // the event for the new address, before there are contexts
		var heap mem.Heap
		victim, p := newDevxProgram(t, d, &heap), newDevxProgram(t, d, &heap)
		victim.setUp(t)
		script, before := p.setUp(t), bytes.Clone(victim.memory)

		in := script[int(command)%len(script)]
		copy(in[int(offset)%len(in):], patch)
		in = in[:len(in)-int(cut)%(len(in)-ifc.In.Size)]
		out, err := p.send(in, max(int(outSize), ifc.Out.Size))
		require.Equal(t, errors.Is(err, syscall.EREMOTEIO), ifc.Out.Status.IsSet(out), "%v", err)
		core.RunPending()
		p.ctx.Close()

		require.Equal(t, before, victim.memory)
		require.Equal(t, []int{2, 1, 1}, []int{len(d.QPs()), len(d.CQs()), len(d.SRQs())})
		require.True(t, slices.ContainsFunc(d.QPs(), func(q *nic.QP) bool { return q.Attr.State == qp.RTS }))
		require.Zero(t, p.ctx.Len())
		victim.ctx.Close()
		require.Zero(t, victim.ctx.Len(), "nothing else holds its objects")
	})
}

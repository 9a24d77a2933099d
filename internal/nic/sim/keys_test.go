package sim

import (
	"bytes"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/signature"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

// keyed is an RC flow whose every transfer goes through the same indirect key, which a
// UMR points at a new buffer just before. So a resend that came after the next UMR would
// carry the wrong bytes. The target is behind an indirect key too.
type keyed struct {
	*node
	qp     *rxe.QP
	driver *driver

	key, outer, psv uint32 // outer leads to key

	target    *buffer
	targetKey uint32
	model     []byte

	outstanding []transfer
}

// A transfer is a signalled WRITE or READ, and the local WQEs before it.
type transfer struct {
	buffer  *buffer
	fetches []byte // what a READ must leave in the buffer
}

const maxTransfers = 4

func (w *world) connectThroughKeys(a, b *node) {
	caps := qp.Caps{SendWRs: 8 * maxTransfers, SendSGEs: 1}
	k := &keyed{node: a, qp: must(a.pd.CreateQP(rxe.QPConfig{SendCQ: a.cq, Caps: caps}))}
	responder := must(b.pd.CreateQP(rxe.QPConfig{SendCQ: b.cq, Caps: caps}))
	w.bringUp(k.qp, responder)

	k.driver = driverOf(w.fabric, k.qp)
	k.key, k.psv = k.driver.define(mkey.List, 0, nil), k.driver.createPSV()
	all := mlx5.KLMList{Entries: []mlx5.KLM{{Len: 1 << 20, Key: k.key}}}
	k.outer = k.driver.define(mkey.List, all.Len(), all.Append(nil))

	k.model = w.bytes(2 * a.longest())
	k.target = b.newBuffer(len(k.model), maxSGEs).fill(k.model)
	k.targetKey = driverOf(w.fabric, responder).define(mkey.List, uint64(len(k.model)), k.target.list().Append(nil))
	a.senders[k.qp.Number()] = k.completed
	w.flows = append(w.flows, k)
}

// list returns the buffer's pieces as the entries of an indirect key.
func (b *buffer) list() *mlx5.KLMList {
	l := new(mlx5.KLMList)
	for _, sge := range b.sges {
		if sge.Len > 0 {
			l.Entries = append(l.Entries, mlx5.KLM{Len: sge.Len, Key: sge.LKey, Addr: sge.Addr})
		}
	}
	return l
}

func (k *keyed) post(last bool) {
	if last || len(k.outstanding) == maxTransfers {
		return
	}
	size := max(k.length(k.longest()), 1)
	t, lkey := transfer{buffer: k.newBuffer(size, 1+k.IntN(maxSGEs))}, k.key
	wqes, format := []mlx5.SendWQE{configure(k.key, t.buffer.list(), nil)}, signature.New(&mlx5.BSF{})
	switch k.IntN(3) {
	case 0:
		lkey = k.outer
	case 1:
		wqes, format = k.sign(t.buffer)
	}

	n := int(format.WireLen(uint64(size)))
	at := k.IntN(len(k.model) - n)
	w := mlx5.SendWQE{
		Ctrl: mlx5.Ctrl{Opcode: mlx5.OpRead, Flags: mlx5.CtrlSignaled | mlx5.CtrlFence},
		RKey: k.targetKey, RemoteAddr: uint64(at), Data: []mlx5.Data{{Len: uint32(n), LKey: lkey}},
	}
	if k.oneIn(2) {
		t.fetches, _ = format.ToMemory(nil, k.model[at:at+n], 0)
	} else {
		data := k.bytes(size)
		t.buffer.fill(data)
		wire, _ := format.ToWire(nil, data, 0)
		copy(k.model[at:], wire)
		w.Opcode = mlx5.OpWrite
	}
	k.outstanding = append(k.outstanding, t)
	k.driver.post(k.driver.encode(append(wqes, w)...))
}

// sign returns the WQEs that put random signatures on the wire for b, and their format.
func (k *keyed) sign(b *buffer) ([]mlx5.SendWQE, *signature.Transform) {
	bsf := &mlx5.BSF{Wire: mlx5.SignatureDomain{
		Type: mlx5.SignatureDIFCRC + mlx5.SignatureType(k.IntN(4)), BlockSize: []int{512, 520, 4096}[k.IntN(3)],
		PSV: k.psv, Remap: true,
	}}
	seed, format := mlx5.SetPSV{Index: k.psv, Seed: k.Uint64()}, signature.New(bsf)
	format.Seed(seed)
	return []mlx5.SendWQE{configure(k.key, b.list(), bsf), {Ctrl: mlx5.Ctrl{Opcode: mlx5.OpSetPSV}, PSV: seed}}, format
}

func (k *keyed) completed(c *cq.Completion) {
	t := k.outstanding[0]
	k.outstanding = k.outstanding[1:]
	k.expect((c.Opcode == cq.Read) == (t.fetches != nil), "QP %v completed a %v out of turn", c.QPN, c.Opcode)
	if t.fetches != nil {
		got, clean := t.buffer.take(len(t.fetches))
		k.expect(clean && bytes.Equal(got, t.fetches), "QP %v read the wrong bytes through its key", c.QPN)
	}
	k.check(t.buffer.mr.Close())
}

func (k *keyed) finished() bool { return len(k.outstanding) == 0 }

func (k *keyed) verify() {
	got, clean := k.target.take(len(k.model))
	k.expect(clean && bytes.Equal(got, k.model), "what QP %v wrote through keys differs from the model", k.qp.Number())
}

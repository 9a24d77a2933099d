package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// run posts WQEs of which the last is signalled, and returns the first completion.
func (b *bench) run(t *testing.T, wqes ...mlx5.SendWQE) cq.Completion {
	wqes[len(wqes)-1].Flags |= mlx5.CtrlSignaled
	b.post(b.encode(wqes...))
	require.NoError(t, b.fabric.Sleep(t.Context(), time.Second))
	var done [1]cq.Completion
	require.Equal(t, 1, must(b.loop.cq.Poll(done[:])))
	return done[0]
}

func (b *bench) write(to uint64) mlx5.SendWQE {
	return mlx5.SendWQE{
		Ctrl: mlx5.Ctrl{Opcode: mlx5.OpWrite}, RKey: b.region, RemoteAddr: to,
		Data: []mlx5.Data{{Len: 2, LKey: b.list}},
	}
}

// On UC no acknowledgement wakes a UMR that waits.
func TestAUMRTakesItsListFromWhereItPoints(t *testing.T) {
	for _, kind := range []qp.Type{qp.RC, qp.UC} {
		b := newBench(t, kind)
		memory := b.loop.mr.Bytes()
		copy(memory, "abcd")
		first := &mlx5.KLMList{Entries: []mlx5.KLM{{Len: 2, Key: b.region}}}
		second := &mlx5.KLMList{Entries: []mlx5.KLM{{Len: 1, Key: b.region, Addr: 3}, {Len: 1, Key: b.region, Addr: 2}}}
		pointer := configure(b.list, second, nil)
		copy(memory[1024:], pointer.Change.List.Inline)
		pointer.Change.Flags, pointer.Change.List = 0, mlx5.Data{Len: mlx5.BlockSize, LKey: b.region, Addr: 1024}

		require.NoError(t, b.run(t, configure(b.list, first, nil), b.write(4), pointer, b.write(6)).Err)
		assert.Equal(t, "abcdabdc", string(memory[:8]), kind.String())

		pointer.Change.List.LKey++
		failed := b.run(t, pointer)
		assert.Equal(t, cq.LocalProtectionError, failed.Status)
		assert.ErrorContains(t, failed.Err, "in the pointer to the UMR's list, lkey")
	}
}

func TestRefusedLocalWQEs(t *testing.T) {
	b := newBench(t, qp.RC)
	long := mlx5.SendWQE{Ctrl: mlx5.Ctrl{Opcode: mlx5.OpMMO, OpMod: mlx5.OpModMemcpy}}
	long.Memcpy.Len = transport.MaxMemcpy + 1
	assert.ErrorContains(t, b.run(t, long).Err, "more than max_wr_memcpy_length")

	b = newBench(t, qp.RC)
	seed := mlx5.SendWQE{Ctrl: mlx5.Ctrl{Opcode: mlx5.OpSetPSV}, PSV: mlx5.SetPSV{Index: b.psvID + 1}}
	assert.ErrorContains(t, b.run(t, seed).Err, "has no PSV 0x2")

	b = newBench(t, qp.RC)
	b.qp.PrivilegedUMR = true
	assert.ErrorContains(t, b.run(t, b.write(0)).Err, "a UMR QP cannot carry")
}

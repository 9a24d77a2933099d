package transport

import (
	"slices"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
)

// A local WQE sends no packet. It goes through the send queue so that it takes effect
// in order with those that do.

// MaxMemcpy is the most that one WQE can copy.
const MaxMemcpy = 2 << 20

// memcpyStep is how much of a copy is made before other QPs may have a turn.
const memcpyStep = 64 << 10

// maxSearched is how many earlier WQEs a local one looks through before it just waits for them.
const maxSearched = 256

func (w *sendWQE) isLocal() bool {
	switch w.Opcode {
	case mlx5.OpNop, mlx5.OpUMR, mlx5.OpSetPSV, mlx5.OpDump, mlx5.OpMMO:
		return true
	}
	return false
}

// executeLocal reports whether w is done. If it is not, it has failed, or must wait.
func (r *Requester) executeLocal(w *sendWQE) (done bool) {
	switch w.Opcode {
	case mlx5.OpUMR:
		return r.executeUMR(w)
	case mlx5.OpSetPSV:
		return r.executeSetPSV(w)
	case mlx5.OpDump:
		return r.executeDump(w)
	case mlx5.OpMMO:
		return r.executeMemcpy(w)
	}
	return true
}

// kindOfUMR tells a UMR's purpose from its shape. libmlx5 gives only a window's an offset.
func (w *sendWQE) kindOfUMR() cq.Opcode {
	switch c := &w.Change; {
	case w.UMR.Free || c.Context.Free && c.Mask&mlx5.KeyFree != 0:
		return cq.LocalInvalidate
	case c.Flags&mlx5.UMROffset != 0 && w.UMR.Region.Len > 0:
		return cq.BindWindow
	}
	return cq.ConfigureKey
}

func (q *QP) keyUser() mkey.User {
	return mkey.User{PD: q.PD, QPN: q.Number, Privileged: q.PrivilegedUMR}
}

// waitsFor reports whether a WQE before w is still in flight with an lkey that matters.
// A resend looks its lkeys up again, so until then they must keep their meaning.
func (r *Requester) waitsFor(w *sendWQE, matters func(lkey uint32) bool) bool {
	if r.unackedPSN == r.nextPSN {
		return false
	}
	isPointer := func(d mlx5.Data) bool { return d.Inline == nil && matters(d.LKey) }
	for earlier, n := r.head, 0; earlier != w; earlier, n = earlier.next, n+1 {
		if n == maxSearched || slices.ContainsFunc(earlier.Data, isPointer) {
			if !r.qp.Type.Reliable() {
				r.qp.schedule() // no ACK will, and the WQE ends with this burst
			}
			return true
		}
	}
	return false
}

// yields reports whether the round has had its share of work. The QP then goes on in the next.
func (r *Requester) yields() bool {
	if !r.qp.engine.Out.full() {
		return false
	}
	r.qp.schedule()
	return true
}

// charge counts bytes that a local WQE has handled towards the end of the round.
func (o *Outbox) charge(n int) { o.abandoned += n }

func (r *Requester) executeUMR(w *sendWQE) (done bool) {
	q, keys, key := r.qp, r.qp.port.Keys, w.Imm
	if !keys.IsDefined(key) {
		if failure := keys.ChangeWindow(key, &w.UMR, q.keyUser()); failure != nil {
			w.err = newError(cq.WindowBindError, failure)
		}
		return w.err == nil
	}
	if r.waitsFor(w, func(lkey uint32) bool { return keys.MayLeadTo(lkey, key) }) || r.yields() {
		return false
	}
	list, failure := r.listOf(w)
	if failure != nil {
		w.err = protectionError(failure.Reason.Because("in the pointer to the UMR's list, %v", failure))
		return false
	}
	if failure := keys.Change(key, &w.Change, list, q.keyUser()); failure != nil {
		w.err = &completionError{cq.WindowBindError, mlx5.VendorFastRegistration, failure}
	}
	return w.err == nil
}

// listOf returns the new entries of a UMR, which lie in the WQE or where it points.
func (r *Requester) listOf(w *sendWQE) ([]byte, *diag.Failure) {
	pointer, e := &w.Change.List, r.qp.engine
	if pointer.Inline != nil || pointer.Len == 0 {
		return pointer.Inline, nil
	}
	list, access := make([]byte, pointer.Len), r.accessFor(w, dma.Gather, pointer.LKey, pointer.Addr)
	e.Out.charge(len(list))
	return list, e.DMA.ReadNow(&access, list)
}

func (r *Requester) accessFor(w *sendWQE, role dma.Role, lkey uint32, addr uint64) dma.Access {
	return dma.Access{By: &r.qp.origin, Role: role, WQE: w.Index, PD: r.qp.PD, Key: lkey, Addr: addr}
}

func (r *Requester) executeSetPSV(w *sendWQE) (done bool) {
	keys := r.qp.port.Keys
	if r.waitsFor(w, func(lkey uint32) bool { return keys.UsesPSV(lkey, w.PSV.Index) }) {
		return false
	}
	if failure := keys.SetPSV(w.PSV, r.qp.keyUser()); failure != nil {
		w.err = newError(cq.LocalQPOperationError, failure)
	}
	return w.err == nil
}

// executeDump checks the WQE's keys. On a card it also reads the memory, which pushes earlier
// writes ahead of it over PCIe. rxed's writes are all visible before any later CQE.
func (r *Requester) executeDump(w *sendWQE) (done bool) {
	for _, piece := range w.Data {
		access := r.accessFor(w, dma.Gather, piece.LKey, piece.Addr)
		if failure := r.qp.engine.DMA.Check(&access, int(piece.Len)); failure != nil {
			w.err = protectionError(failure)
			return false
		}
	}
	return true
}

// executeMemcpy copies in steps, and keeps what is left to do in w.Memcpy. It first waits
// for the earlier WQEs, which may read its destination or fill its source.
func (r *Requester) executeMemcpy(w *sendWQE) (done bool) {
	if w.Memcpy.Len > MaxMemcpy {
		w.err = newError(cq.LocalLengthError, errTooLong.Because(
			"a memcpy of %d bytes is more than max_wr_memcpy_length, %d", w.Memcpy.Len, MaxMemcpy))
		return false
	}
	if r.waitsFor(w, func(uint32) bool { return true }) {
		return false
	}
	for w.Memcpy.Len > 0 {
		if r.yields() {
			return false
		}
		if failure := r.copyStep(w); failure != nil {
			w.err = protectionError(failure)
			return false
		}
	}
	return true
}

func (r *Requester) copyStep(w *sendWQE) *diag.Failure {
	e, m := r.qp.engine, &w.Memcpy
	from, to := r.accessFor(w, dma.Gather, m.SrcKey, m.Src), r.accessFor(w, dma.Scatter, m.DstKey, m.Dst)
	// Checking all that is left finds a bad range before any byte is copied.
	if failure := e.DMA.Check(&from, int(m.Len)); failure != nil {
		return failure.Reason.Because("in the source, %v", failure)
	}
	if failure := e.DMA.Check(&to, int(m.Len)); failure != nil {
		return failure.Reason.Because("in the destination, %v", failure)
	}
	n := min(m.Len, memcpyStep)
	bytes := make([]byte, n)
	e.Writer.Commit() // the source may be among the writes that wait
	if failure := e.DMA.ReadNow(&from, bytes); failure != nil {
		return failure
	}
	if failure := e.DMA.Write(&to, bytes, n == m.Len); failure != nil {
		return failure
	}
	e.Writer.Commit() // and the next WQE may send the destination
	e.Out.charge(len(bytes))
	m.Src, m.Dst, m.Len = m.Src+uint64(n), m.Dst+uint64(n), m.Len-n
	return nil
}

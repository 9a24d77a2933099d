package transport

import (
	"encoding/binary"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// An atomic reads a word of the responder's memory, changes it, and returns what it
// found. No other request of the card comes between the two, though a processor may.

const atomicSize = 8

var errUnaligned = &diag.Reason{Name: "atomic_unaligned"}

// atomicCache keeps the last results, so that an atomic never runs twice.
type atomicCache struct {
	results [MaxDepth]reply
	count   int
}

func (r *Requester) atomicRequest(w *sendWQE) *roce.Packet {
	op := roce.FetchAdd
	if w.Opcode == mlx5.OpCompareSwap {
		op = roce.CompareSwap
	}
	p := r.qp.newPacket(&r.path, op, r.nextPSN)
	p.AtomicETH = roce.AtomicETH{Addr: w.RemoteAddr, RKey: w.RKey, SwapAdd: w.SwapAdd, Compare: w.Compare}
	return p
}

func (r *Responder) executeAtomic(p *roce.Packet, receiver *Receiver) outcome {
	if why := r.checkDepth(qp.RemoteAtomic); why != nil {
		return invalid(why)
	}
	e, h := r.qp.engine, &p.AtomicETH
	if h.Addr%atomicSize != 0 {
		return invalid(errUnaligned.Because(
			"the address of an atomic, %#x, is not a multiple of %d", h.Addr, atomicSize))
	}
	access, word := r.remoteAccess(dma.Atomic, receiver, h.RKey, h.Addr), e.word[:]
	if failure := e.DMA.Read(&access, word); failure != nil {
		return denied(failure)
	}
	e.Writer.Commit() // the operand may be among the writes that wait
	if _, err := e.DMA.Fill(); err != nil {
		return denied(dma.FailureOf(err))
	}
	original := binary.NativeEndian.Uint64(word)
	if value, stores := applyAtomic(p, original); stores {
		binary.NativeEndian.PutUint64(word, value)
		if failure := e.DMA.Write(&access, e.DMA.Keep(word), true); failure != nil {
			return denied(failure)
		}
	}

	r.qp.count(diag.RxAtomicRequests)
	result := reply{firstPSN: p.PSN, endPSN: p.PSN.Add(1), msn: r.msn + 1, isAtomic: true, original: original}
	if r.atomics == nil {
		r.atomics = new(atomicCache)
	}
	r.atomics.results[r.atomics.count%MaxDepth] = result
	r.atomics.count++
	r.queueReply(result)
	return outcome{}
}

// applyAtomic returns the value that a request puts in the place of original, if any.
func applyAtomic(p *roce.Packet, original uint64) (value uint64, stores bool) {
	h := &p.AtomicETH
	if p.Opcode.Operation() == roce.FetchAdd {
		return original + h.SwapAdd, true
	}
	return h.SwapAdd, original == h.Compare
}

// repeatAtomic answers a duplicate with what it found the first time.
func (r *Responder) repeatAtomic(p *roce.Packet) {
	cache := r.atomics
	if cache == nil {
		return
	}
	// Newest first: PSNs wrap, so an old result may bear the same one.
	for n := cache.count - 1; n >= max(cache.count-MaxDepth, 0); n-- {
		if result := cache.results[n%MaxDepth]; result.firstPSN == p.PSN {
			result.duplicate = true
			r.queueReply(result)
			return
		}
	}
}

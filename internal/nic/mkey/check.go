package mkey

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// The ways in which an access fails.
var (
	ErrUnknown = &diag.Reason{Name: "key_unknown", Fix: "use mr->lkey for local memory and the peer's mr->rkey for remote; check the byte order in which it was sent"}
	ErrStale   = &diag.Reason{Name: "key_stale", Fix: "keep memory registered, and a window bound, until every request that uses it has completed"}
	ErrPD      = &diag.Reason{Name: "key_wrong_pd", Fix: "register the memory in the QP's protection domain"}
	ErrQP      = &diag.Reason{Name: "key_wrong_qp"}
	ErrAccess  = &diag.Reason{Name: "key_lacks_access", Fix: "add the flag where the memory is registered or the window is bound"}
	ErrRange   = &diag.Reason{Name: "key_out_of_range", Fix: "check the offset and length, and that the address is one in the memory of the key's owner"}
	ErrFault   = &diag.Reason{Name: "page_fault"}
)

// User is the QP through which memory is accessed.
type User struct {
	PD  PD
	QPN roce.QPN
}

// Request is one access to memory.
type Request struct {
	Key  uint32
	Addr uint64
	Len  uint64
	// Needs is the right that it takes: a remote one for an rkey, and LocalWrite
	// or none for an lkey.
	Needs qp.Access
}

func (r *Request) remote() bool { return r.Needs&qp.RemoteAccess != 0 }

func (r *Request) keyName() string {
	if r.remote() {
		return "rkey"
	}
	return "lkey"
}

// An Extent is a run of bytes in an address space.
type Extent struct {
	Space     mem.Space
	Addr, Len uint64
}

// Resolve checks an access, and appends where its bytes lie. Keys are resolved at
// each use, so nothing is touched once Remove has returned.
func (t *Table) Resolve(extents []Extent, r Request, by User) ([]Extent, *diag.Failure) {
	if r.Key == NullKey && !r.remote() {
		return append(extents, Extent{t.null.Space, r.Addr, r.Len}), nil
	}
	k, failure := t.lookup(&r, by)
	switch {
	case failure != nil:
		return extents, failure
	case k.Kind != Region && !r.remote():
		return extents, ErrUnknown.Because("lkey %#x names a memory window, which has only an rkey", r.Key)
	case k.Access&r.Needs != r.Needs:
		return extents, ErrAccess.Because("%s %#x lacks %v: it has %v", r.keyName(), r.Key, r.Needs, k.Access)
	case !k.covers(r.Addr, r.Len):
		return extents, k.outside(&r)
	}
	place := Extent{k.Space, k.Addr + (r.Addr - k.IOVA), r.Len}
	if k.Access&qp.OnDemand != 0 {
		if err := place.Space.Check(place.Addr, r.Len, r.Needs&^qp.RemoteRead != 0); err != nil {
			return extents, ErrFault.Because("%s %#x is for on-demand memory, and the %d bytes at %#x are %v", r.keyName(), r.Key, r.Len, place.Addr, err)
		}
	}
	return append(extents, place), nil
}

// lookup returns the live key that r names, if it is by's to use.
func (t *Table) lookup(r *Request, by User) (*Key, *diag.Failure) {
	k := t.slot(r.Key)
	switch {
	case k == nil:
		return nil, ErrUnknown.Because("%s %#x was never issued by this device", r.keyName(), r.Key)
	case k.ended != "":
		ago := (t.clock.Now() - k.endedAt).Round(time.Microsecond)
		if k.PID == 0 {
			return nil, ErrStale.Because("%s %#x was %s (%v ago)", r.keyName(), r.Key, k.ended, ago)
		}
		return nil, ErrStale.Because("%s %#x of pid %d was %s (%v ago)", r.keyName(), r.Key, k.PID, k.ended, ago)
	case k.Value != r.Key:
		return nil, ErrUnknown.Because("%s %#x is not valid; the nearest key is %#x, which differs in its low byte", r.keyName(), r.Key, k.Value)
	case k.PD != by.PD && r.remote():
		return nil, ErrPD.Because("rkey %#x belongs to protection domain %d, but the responder, QP %v, is in protection domain %d", r.Key, k.PD, by.QPN, by.PD)
	case k.PD != by.PD:
		return nil, ErrPD.Because("lkey %#x belongs to protection domain %d, but QP %v is in protection domain %d", r.Key, k.PD, by.QPN, by.PD)
	case k.qpn != 0 && k.qpn != by.QPN:
		return nil, ErrQP.Because("%s %#x is a type 2 window that was bound through QP %v, not QP %v", r.keyName(), r.Key, k.qpn, by.QPN)
	}
	return k, nil
}

func (m *Mapping) covers(addr, n uint64) bool {
	return addr >= m.IOVA && n <= m.Len && addr-m.IOVA <= m.Len-n
}

func (m *Mapping) outside(r *Request) *diag.Failure {
	const text = "%s %#x covers %d bytes at %#x, but the %d bytes at %#x %s by %d"
	if r.Addr < m.IOVA {
		return ErrRange.Because(text, r.keyName(), r.Key, m.Len, m.IOVA, r.Len, r.Addr, "start before them", m.IOVA-r.Addr)
	}
	return ErrRange.Because(text, r.keyName(), r.Key, m.Len, m.IOVA, r.Len, r.Addr, "run past their end", r.Addr-m.IOVA+r.Len-m.Len)
}

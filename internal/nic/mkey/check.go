package mkey

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// The ways in which an access fails.
var (
	ErrUnknown = &diag.Reason{
		Name: "key_unknown",
		Fix: "use mr->lkey for local memory and the peer's mr->rkey for remote; " +
			"check the byte order in which it was sent",
	}
	ErrStale = &diag.Reason{
		Name: "key_stale",
		Fix:  "keep memory registered, and a window bound, until every request that uses it has completed",
	}
	ErrPD     = &diag.Reason{Name: "key_wrong_pd", Fix: "register the memory in the QP's protection domain"}
	ErrQP     = &diag.Reason{Name: "key_wrong_qp"}
	ErrAccess = &diag.Reason{
		Name: "key_lacks_access",
		Fix:  "add the flag where the memory is registered or the window is bound",
	}
	ErrRange = &diag.Reason{
		Name: "key_out_of_range",
		Fix:  "check the offset and length, and that the address is one in the memory of the key's owner",
	}
	ErrFault = &diag.Reason{Name: "page_fault"}
)

// User is the QP through which memory is accessed.
type User struct {
	PD  PD
	QPN roce.QPN
	// Privileged marks the QP on which a kernel posts UMRs for all protection domains.
	Privileged bool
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

func (r *Request) writes() bool { return r.Needs&^qp.RemoteRead != 0 }

func (r *Request) keyName() string {
	if r.remote() {
		return "rkey"
	}
	return "lkey"
}

// Resolve checks an access to a key without block signatures, and appends where its bytes lie.
func (t *Table) Resolve(extents []Extent, r Request, by User) ([]Extent, *diag.Failure) {
	k, failure := t.Admit(&r, by)
	switch {
	case failure != nil:
		return extents, failure
	case k.HasSignatures():
		return extents, ErrAccess.Because("%s %#x has block signatures, which cannot be used here", r.keyName(), r.Key)
	}
	return t.Translate(extents, k, &r, by)
}

// Admit returns the key that r names, if by may make that access through it. Keys are
// looked up at each use, so nothing is touched once Remove has returned.
func (t *Table) Admit(r *Request, by User) (*Key, *diag.Failure) {
	if r.Key == NullKey && !r.remote() {
		return &t.null, nil
	}
	k, failure := t.lookup(r, by)
	switch {
	case failure != nil:
		return nil, failure
	case k.Kind.IsWindow() && !r.remote():
		return nil, ErrUnknown.Because("lkey %#x names a memory window, which has only an rkey", r.Key)
	case k.Access&r.Needs != r.Needs:
		return nil, ErrAccess.Because("%s %#x lacks %v: it has %v", r.keyName(), r.Key, r.Needs, k.Access)
	case k.defined != nil:
		return k, k.admitDefined(r)
	case !k.covers(r.Addr, r.Len):
		return nil, k.outside(r)
	}
	return k, nil
}

func (k *Key) admitDefined(r *Request) *diag.Failure {
	visible := k.Mapping
	if stream := k.defined.signatures(); stream != nil {
		if r.Needs == qp.RemoteAtomic {
			return ErrAccess.Because("rkey %#x has block signatures, so it cannot serve an atomic", r.Key)
		}
		visible.Len = stream.WireLen(k.Len)
	}
	switch {
	case r.Needs == 0 && k.defined.context.Access&mlx5.UMRLocalRead == 0:
		return ErrAccess.Because("lkey %#x lacks the right of local reads: lr is 0 in its context", r.Key)
	case visible.covers(r.Addr, r.Len):
		return nil
	case visible.Len != k.Len:
		return ErrRange.Because("%v; requests count the bytes on the wire, and with block signatures those "+
			"differ from the key's %d in memory", visible.outside(r), k.Len)
	}
	return visible.outside(r)
}

// lookup returns the live key that r names, if it is by's to use.
func (t *Table) lookup(r *Request, by User) (*Key, *diag.Failure) {
	k := t.slot(r.Key)
	switch {
	case k == nil:
		return nil, ErrUnknown.Because("%s %#x was never issued by this device", r.keyName(), r.Key)
	case k.IsFree():
		return nil, t.whyStale(k, r)
	case k.Value != r.Key && k.hadTag(uint8(r.Key)):
		return nil, ErrStale.Because("%s %#x is an earlier key of a %v that has been %s since, as %#x",
			r.keyName(), r.Key, k.Kind, k.Kind.renewal(), k.Value)
	case k.Value != r.Key:
		return nil, ErrUnknown.Because("%s %#x is not valid; the nearest key is %#x, which differs in its low byte",
			r.keyName(), r.Key, k.Value)
	case k.PD != by.PD && r.remote():
		return nil, ErrPD.Because(
			"rkey %#x belongs to protection domain %d, but the responder, QP %v, is in protection domain %d",
			r.Key, k.PD, by.QPN, by.PD)
	case k.PD != by.PD:
		return nil, ErrPD.Because("lkey %#x belongs to protection domain %d, but QP %v is in protection domain %d",
			r.Key, k.PD, by.QPN, by.PD)
	case k.qpn == 0 || k.qpn == by.QPN:
		return k, nil
	case k.Kind.IsWindow():
		return nil, ErrQP.Because("%s %#x is a type 2 window that was bound through QP %v, not QP %v",
			r.keyName(), r.Key, k.qpn, by.QPN)
	}
	return nil, ErrQP.Because("%s %#x is tied to QP %v, not QP %v", r.keyName(), r.Key, k.qpn, by.QPN)
}

// renewal says what gives a kind of key a new tag.
func (k Kind) renewal() string {
	if k.IsWindow() {
		return "bound again"
	}
	return "registered again"
}

func (t *Table) whyStale(k *Key, r *Request) *diag.Failure {
	ago := (t.clock.Now() - k.endedAt).Round(time.Microsecond)
	if k.PID == 0 {
		return ErrStale.Because("%s %#x was %s (%v ago)", r.keyName(), r.Key, k.ended, ago)
	}
	return ErrStale.Because("%s %#x of pid %d was %s (%v ago)", r.keyName(), r.Key, k.PID, k.ended, ago)
}

func (m *Mapping) covers(addr, n uint64) bool {
	return addr >= m.IOVA && n <= m.Len && addr-m.IOVA <= m.Len-n
}

func (m *Mapping) outside(r *Request) *diag.Failure {
	how, by := "run past their end", r.Addr-m.IOVA+r.Len-m.Len
	if r.Addr < m.IOVA {
		how, by = "start before them", m.IOVA-r.Addr
	}
	return ErrRange.Because("%s %#x covers %d bytes at %#x, but the %d bytes at %#x %s by %d",
		r.keyName(), r.Key, m.Len, m.IOVA, r.Len, r.Addr, how, by)
}

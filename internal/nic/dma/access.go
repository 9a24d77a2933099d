// Package dma is the card's one way into a program's memory: direct memory access.
//
// A card reads and writes memory over PCIe, and the processor takes no part. It
// checks a key before each access. Its writes are posted: it does not wait for
// them, but they become visible in order. rxed does the same with system calls,
// which cost too much to make one for each access. So an Engine checks each access
// at once, queues it, and carries the queue out in one go.
//
// Start with Engine.Read and Engine.Write.
package dma

import (
	"errors"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// The ways in which memory fails although its key is good.
var (
	ErrUnmappedRegion = &diag.Reason{
		Name: "memory_unmapped",
		Fix:  "deregister memory before freeing it: rxed follows addresses, where a card keeps the pages",
	}
	ErrProcessGone = &diag.Reason{Name: "process_gone", Routine: true}
)

// Origin is the queue on whose behalf the card touches memory.
type Origin struct {
	Device string
	Keys   *mkey.Table
	PID    int
	QPN    roce.QPN // 0 for a CQ
	// OnBadSignature, if set, is told of a block whose signature is wrong. The access goes on.
	OnBadSignature func(Access, mlx5.SignatureError)
}

// Role says what an access is for, and so which right it needs.
type Role uint8

// The roles.
const (
	Gather      Role = iota // reads a send WQE's data
	Scatter                 // fills a receive, or takes the result of a READ or an atomic
	RemoteRead              // serves a peer's READ
	RemoteWrite             // serves a peer's WRITE
	Atomic                  // serves a peer's atomic
	Ring                    // writes to a queue, which has no key
)

var rights = [...]qp.Access{
	Scatter: qp.LocalWrite, RemoteRead: qp.RemoteRead, RemoteWrite: qp.RemoteWrite, Atomic: qp.RemoteAtomic, Ring: 0,
}

// Access says who touches memory, where, and by what right.
type Access struct {
	By   *Origin
	Role Role
	WQE  uint16 // the index of the local WQE, for Gather and Scatter
	PD   mkey.PD
	Key  uint32
	Addr uint64 // as the request gives it
}

func (a *Access) request(n int) mkey.Request {
	return mkey.Request{Key: a.Key, Addr: a.Addr, Len: uint64(n), Needs: rights[a.Role]}
}

func (a *Access) user() mkey.User { return mkey.User{PD: a.PD, QPN: a.By.QPN} }

// A Transfer is one piece of an access that has passed its checks.
type Transfer struct {
	Access
	mkey.Extent
	IsWrite bool
}

// FailureOf explains an error of a mem.Space, met in the memory of a request.
func FailureOf(err error) *diag.Failure {
	if errors.Is(err, mem.ErrGone) {
		return ErrProcessGone.Because("%v", err)
	}
	return ErrUnmappedRegion.Because("the registered memory of this request is %v", err)
}

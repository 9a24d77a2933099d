package service

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/rxed/rxed/internal/diagnose"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// CardStatus is a copy of all that can be said of a device. Its JSON is what
// "rxed status --json" prints, so fields may be added but never changed.
type CardStatus struct {
	Name           string            `json:"name"`
	GUID           string            `json:"guid"`
	State          string            `json:"state"` // ACTIVE, DOWN or FATAL
	MTU            int               `json:"mtu"`
	GIDs           []GIDStatus       `json:"gids"`
	PKeys          []roce.PKey       `json:"pkeys"`
	PKeyViolations uint32            `json:"pkey_violations"`
	QKeyViolations uint32            `json:"qkey_violations"`
	Counters       map[string]uint64 `json:"counters"`
	QPs            []QPStatus        `json:"qps"`
	CQs            []CQStatus        `json:"cqs"`
	SRQs           []SRQStatus       `json:"srqs"`
	MRs            []MRStatus        `json:"mrs"`
	Keys           []KeyStatus       `json:"keys,omitempty"`
	Umems          []UmemStatus      `json:"umems,omitempty"`
}

// GIDStatus is an entry of the GID table.
type GIDStatus struct {
	Index  int      `json:"index"`
	GID    roce.GID `json:"gid"`
	Type   string   `json:"type"`
	Netdev string   `json:"netdev"`
}

// QPStatus is a QP.
type QPStatus struct {
	QPN     roce.QPN   `json:"qpn"`
	PID     int        `json:"pid"`
	Type    string     `json:"type"`
	State   string     `json:"state"`
	PD      uint32     `json:"pd"`
	PeerGID roce.GID   `json:"peer_gid,omitzero"`
	PeerQPN roce.QPN   `json:"peer_qpn,omitzero"`
	SendPSN roce.PSN   `json:"send_psn"`
	RecvPSN roce.PSN   `json:"recv_psn"`
	Send    Depth      `json:"send_queue"`
	Recv    Depth      `json:"recv_queue"`
	SRQ     uint32     `json:"srq,omitzero"`
	Groups  []roce.GID `json:"groups,omitempty"`
	Error   string     `json:"error,omitempty"`
	// WaitsFor is what its send queue needs in order to go on.
	WaitsFor string        `json:"waits_for,omitempty"`
	DEVX     bool          `json:"devx,omitzero"`
	Target   *TargetStatus `json:"target,omitempty"`
}

// Depth is how full a queue is.
type Depth struct {
	Used int `json:"used"`
	Size int `json:"size"`
}

// CQStatus is a CQ.
type CQStatus struct {
	CQN uint32 `json:"cqn"`
	PID int    `json:"pid"`
	Depth
	Error     string `json:"error,omitempty"`
	Armed     bool   `json:"armed"`
	DEVX      bool   `json:"devx,omitzero"`
	Collapsed bool   `json:"collapsed,omitzero"`
	// UnreadEvents is how many wait in its completion channel, if it has one.
	UnreadEvents *int `json:"unread_events,omitempty"`
}

// SRQStatus is an SRQ.
type SRQStatus struct {
	SRQN uint32 `json:"srqn"`
	PID  int    `json:"pid"`
	Depth
	DEVX bool `json:"devx,omitzero"`
}

// MRStatus is a memory region.
type MRStatus struct {
	Key    uint32 `json:"key"`
	PID    int    `json:"pid"`
	PD     uint32 `json:"pd"`
	Addr   uint64 `json:"addr"`
	Length uint64 `json:"length"`
	Access string `json:"access"`
}

// KeyStatus is a key that a firmware command has made.
type KeyStatus struct {
	MRStatus
	Kind       string `json:"kind"`
	Free       bool   `json:"free"`
	Signatures bool   `json:"signatures"`
}

func keyStatus(k *mkey.Key) KeyStatus {
	return KeyStatus{
		MRStatus{k.Value, k.PID, uint32(k.PD), k.IOVA, k.Len, k.Access.String()},
		k.Kind.String(), k.IsFree(), k.HasSignatures(),
	}
}

// cardStatus describes what any card has. It reads every doorbell record. One that cannot be
// read leaves its last value, which is the best known. Where objects are many it lets go of the
// lock between them, and so does not show one instant.
func cardStatus(f *fabric.Fabric, d *nic.Card) CardStatus {
	s := CardStatus{
		Name: d.Name, GUID: fmt.Sprintf("%016x", d.GUID), State: stateOf(d), MTU: d.MTU.Bytes(), PKeys: d.PKeys,
		PKeyViolations: d.PKeyViolations, QKeyViolations: d.QKeyViolations, Counters: d.Counters.ByName(),
		GIDs: []GIDStatus{}, QPs: []QPStatus{}, CQs: []CQStatus{}, SRQs: []SRQStatus{}, MRs: []MRStatus{},
	}
	diagnoser := diagnose.New(f)
	for q := range fabric.InTurns(f, d.EachQP()) {
		status := qpStatus(q)
		status.WaitsFor = diagnoser.WaitsFor(q)
		s.QPs = append(s.QPs, status)
	}
	for _, k := range d.Keys.Defined() {
		s.Keys = append(s.Keys, keyStatus(k))
	}
	for cq := range fabric.InTurns(f, d.EachCQ()) {
		s.CQs = append(s.CQs, cqStatus(cq))
	}
	for srq := range fabric.InTurns(f, d.EachSRQ()) {
		_ = srq.Queue.RefreshRecord()
		depth := Depth{srq.Queue.Waiting(), srq.Queue.Shape.Entries() - 1}
		s.SRQs = append(s.SRQs, SRQStatus{SRQN: srq.Number, PID: srq.Owner().PID, Depth: depth})
	}
	f.Aside(len(s.QPs)+len(s.CQs)+len(s.SRQs), func() {
		sortBy(s.QPs, QPStatus.number)
		sortBy(s.CQs, CQStatus.number)
		sortBy(s.SRQs, SRQStatus.number)
	})
	return s
}

func sortBy[T any](list []T, numberOf func(T) uint32) {
	slices.SortFunc(list, func(a, b T) int { return cmp.Compare(numberOf(a), numberOf(b)) })
}

func (q QPStatus) number() uint32    { return uint32(q.QPN) }
func (cq CQStatus) number() uint32   { return cq.CQN }
func (srq SRQStatus) number() uint32 { return srq.SRQN }

// functionStatus describes a guest's card. Only the guest knows its interfaces and its regions.
func functionStatus(f *fabric.Fabric, c *nic.Card) CardStatus {
	s := cardStatus(f, c)
	for i := range nic.MaxGIDs {
		if e, ok := c.GIDEntry(i); ok {
			s.GIDs = append(s.GIDs, GIDStatus{Index: i, GID: e.GID, Type: ibcore.GIDEntry{V2: e.V2}.Type()})
		}
	}
	return s
}

func statusOf(d *ibcore.Device) CardStatus {
	f := d.Core().Fabric
	s := cardStatus(f, d.Card)
	for i := range nic.MaxGIDs {
		if e, ok := d.GID(i); ok {
			s.GIDs = append(s.GIDs, GIDStatus{i, e.GID, e.Type(), e.Netdev})
		}
	}
	for o := range fabric.InTurns(f, objectsOf(d)) {
		s.noteDevx(o)
		switch o := o.(type) {
		case *ibcore.CQ:
			if o.Channel != nil {
				s.cq(o.Number).UnreadEvents = new(o.Channel.Unread())
			}
		case *ibcore.MR:
			r, pid := &o.Region, o.Context().PID
			s.MRs = append(s.MRs, MRStatus{o.Key(), pid, uint32(o.PD.Number), r.IOVA, r.Len, r.Access.String()})
		}
	}
	f.Aside(len(s.MRs)+len(s.Umems), func() {
		slices.SortFunc(s.MRs, func(a, b MRStatus) int { return cmp.Or(a.PID-b.PID, cmp.Compare(a.Key, b.Key)) })
		sortBy(s.Umems, func(u UmemStatus) uint32 { return u.ID })
	})
	return s
}

func objectsOf(d *ibcore.Device) iter.Seq[ibcore.Object] {
	return func(yield func(ibcore.Object) bool) {
		for _, c := range slices.Clone(d.Contexts()) {
			for o := range c.EachObject() {
				if !yield(o) {
					return
				}
			}
		}
	}
}

func stateOf(c *nic.Card) string {
	switch {
	case c.Failure() != nil:
		return "FATAL"
	case c.Down:
		return "DOWN"
	}
	return "ACTIVE"
}

func cqStatus(cq *nic.CQ) CQStatus {
	_ = cq.RefreshRecord()
	s := CQStatus{CQN: cq.Number, PID: cq.Owner().PID, Depth: Depth{cq.Unpolled(), cq.Shape.Entries() - 1}}
	s.Armed = cq.Armed()
	switch {
	case cq.Collapsed: // its driver never says what it has polled
		s.Collapsed, s.Depth = true, Depth{}
	case cq.IgnoreOverrun: // and this one need not
		s.Used = min(s.Used, s.Size)
	}
	if cq.Failure != nil {
		s.Error = cq.Failure.Error()
	}
	return s
}

func qpStatus(q *nic.QP) QPStatus {
	progress := q.Progress()
	s := QPStatus{
		QPN: q.Number, PID: q.PID(), Type: q.Type.String(), State: q.Attr.State.String(), PD: uint32(q.PD),
		PeerGID: q.Attr.Address.GID, PeerQPN: q.Attr.DestQP, SendPSN: progress.SendPSN, RecvPSN: progress.RecvPSN,
		Send: Depth{progress.Sends, q.Caps.SendWRs}, Groups: q.Groups(),
	}
	if q.Type == qp.DCT {
		target := q.TargetState()
		s.Target = &TargetStatus{target.Connections, target.KeyViolations}
	}
	switch r := q.Receiver; {
	case r == nil:
	case r.Shared:
		s.SRQ = r.Number
	default:
		s.Recv.Size = r.Queue.Shape.Entries()
		if s.Recv.Size > 0 && q.Attr.State != qp.Reset && r.Queue.RefreshRecord() == nil {
			s.Recv.Used = r.Queue.Waiting()
		}
	}
	if q.Attr.State >= qp.SQE {
		s.Error = q.Cause.Error()
	}
	return s
}

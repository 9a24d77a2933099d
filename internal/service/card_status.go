package service

import (
	"fmt"

	"github.com/rxed/rxed/internal/diagnose"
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
// read leaves its last value, which is the best known.
func cardStatus(d *nic.Card) CardStatus {
	s := CardStatus{
		Name: d.Name, GUID: fmt.Sprintf("%016x", d.GUID), State: stateOf(d), MTU: d.MTU.Bytes(), PKeys: d.PKeys,
		PKeyViolations: d.PKeyViolations, QKeyViolations: d.QKeyViolations, Counters: d.Counters.ByName(),
		GIDs: []GIDStatus{}, QPs: []QPStatus{}, CQs: []CQStatus{}, SRQs: []SRQStatus{}, MRs: []MRStatus{},
	}
	for _, q := range d.QPs() {
		s.QPs = append(s.QPs, qpStatus(q))
	}
	for _, k := range d.Keys.Defined() {
		s.Keys = append(s.Keys, keyStatus(k))
	}
	for _, cq := range d.CQs() {
		s.CQs = append(s.CQs, cqStatus(cq))
	}
	for _, srq := range d.SRQs() {
		_ = srq.Queue.RefreshRecord()
		depth := Depth{srq.Queue.Waiting(), srq.Queue.Shape.Entries() - 1}
		s.SRQs = append(s.SRQs, SRQStatus{SRQN: srq.Number, PID: srq.Owner().PID, Depth: depth})
	}
	return s
}

// functionStatus describes a guest's card. Only the guest knows its interfaces and its regions.
func functionStatus(c *nic.Card) CardStatus {
	s := cardStatus(c)
	for i := range nic.MaxGIDs {
		if e, ok := c.GIDEntry(i); ok {
			s.GIDs = append(s.GIDs, GIDStatus{Index: i, GID: e.GID, Type: ibcore.GIDEntry{V2: e.V2}.Type()})
		}
	}
	return s
}

func statusOf(d *ibcore.Device) CardStatus {
	s := cardStatus(d.Card)
	diagnoser := diagnose.New(d.Core().Fabric)
	for i, q := range d.QPs() {
		s.QPs[i].WaitsFor = diagnoser.WaitsFor(q)
	}
	for i := range nic.MaxGIDs {
		if e, ok := d.GID(i); ok {
			s.GIDs = append(s.GIDs, GIDStatus{i, e.GID, e.Type(), e.Netdev})
		}
	}
	for _, c := range d.Contexts() {
		for _, o := range c.Objects() {
			if cq, ok := o.(*ibcore.CQ); ok && cq.Channel != nil {
				s.cq(cq.Number).UnreadEvents = new(cq.Channel.Unread())
			}
			s.noteDevx(o)
			if mr, ok := o.(*ibcore.MR); ok {
				r := &mr.Region
				s.MRs = append(s.MRs, MRStatus{mr.Key(), c.PID, uint32(mr.PD.Number), r.IOVA, r.Len, r.Access.String()})
			}
		}
	}
	return s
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

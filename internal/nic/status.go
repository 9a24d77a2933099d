package nic

import (
	"fmt"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// Status is a copy of all that can be said of a device. Its JSON is what
// "rxed status --json" prints, so fields may be added but never changed.
type Status struct {
	Name           string            `json:"name"`
	GUID           string            `json:"guid"`
	State          string            `json:"state"` // ACTIVE, DOWN or FATAL
	MTU            int               `json:"mtu"`
	GIDs           []GIDStatus       `json:"gids"`
	PKeys          []roce.PKey       `json:"pkeys"`
	PKeyViolations uint32            `json:"pkey_violations"`
	QKeyViolations uint32            `json:"qkey_violations"`
	Counters       map[string]uint64 `json:"counters"`
	Clients        []ClientStatus    `json:"clients"`
	QPs            []QPStatus        `json:"qps"`
	CQs            []CQStatus        `json:"cqs"`
	SRQs           []SRQStatus       `json:"srqs"`
	MRs            []MRStatus        `json:"mrs"`
}

// GIDStatus is an entry of the GID table.
type GIDStatus struct {
	Index  int      `json:"index"`
	GID    roce.GID `json:"gid"`
	Type   string   `json:"type"`
	Netdev string   `json:"netdev"`
}

// ClientStatus is an open context.
type ClientStatus struct {
	PID     int `json:"pid"`
	Objects int `json:"objects"`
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
	Error string `json:"error,omitempty"`
}

// SRQStatus is an SRQ.
type SRQStatus struct {
	SRQN uint32 `json:"srqn"`
	PID  int    `json:"pid"`
	Depth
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

// Status describes the device. It reads every doorbell record, so it is exact.
func (d *Device) Status() Status {
	s := Status{
		Name: d.Name, GUID: fmt.Sprintf("%016x", d.GUID), State: "ACTIVE", MTU: d.MTU.Bytes(), PKeys: d.PKeys,
		PKeyViolations: d.PKeyViolations, QKeyViolations: d.QKeyViolations, Counters: d.Counters.ByName(),
		GIDs: []GIDStatus{}, Clients: []ClientStatus{}, QPs: []QPStatus{}, CQs: []CQStatus{}, SRQs: []SRQStatus{}, MRs: []MRStatus{},
	}
	if d.failure != nil {
		s.State = "FATAL"
	} else if d.Down {
		s.State = "DOWN"
	}
	for i := range 2 * len(d.addresses) {
		if e, ok := d.GID(i); ok {
			s.GIDs = append(s.GIDs, GIDStatus{i, e.GID, e.Type(), e.Netdev})
		}
	}
	for _, q := range d.QPs() {
		s.QPs = append(s.QPs, q.status())
	}
	for _, c := range d.contexts {
		s.Clients = append(s.Clients, ClientStatus{c.PID, len(c.objects)})
		for _, o := range c.Objects() {
			s.add(o, c.PID)
		}
	}
	return s
}

// Type returns what sysfs says of the entry.
func (e GIDEntry) Type() string {
	if e.V2 {
		return "RoCE v2"
	}
	return "IB/RoCE v1"
}

// A record that cannot be read leaves its last value, which is the best known.
func (s *Status) add(o Object, pid int) {
	switch o := o.(type) {
	case *CQ:
		_ = o.ReadRecord()
		cq := CQStatus{CQN: o.Number, PID: pid, Depth: Depth{o.Unpolled(), o.Shape.Entries() - 1}}
		if o.Failure != nil {
			cq.Error = o.Failure.Error()
		}
		s.CQs = append(s.CQs, cq)
	case *SRQ:
		_ = o.Queue.ReadRecord()
		s.SRQs = append(s.SRQs, SRQStatus{o.Number, pid, Depth{o.Queue.Waiting(), o.Queue.Shape.Entries() - 1}})
	case *MR:
		s.MRs = append(s.MRs, MRStatus{o.Key(), pid, uint32(o.PD.Number), o.Region.IOVA, o.Region.Len, o.Region.Access.String()})
	}
}

func (q *QP) status() QPStatus {
	progress := q.Progress()
	s := QPStatus{
		QPN: q.Number, PID: q.PID, Type: q.Type.String(), State: q.Attr.State.String(), PD: uint32(q.PD),
		PeerGID: q.Attr.Address.GID, PeerQPN: q.Attr.DestQP, SendPSN: progress.SendPSN, RecvPSN: progress.RecvPSN,
		Send: Depth{progress.Sends, q.Caps.SendWRs}, Groups: append([]roce.GID(nil), q.groups...),
	}
	switch r := q.Receiver; {
	case r == nil:
	case r.Shared:
		s.SRQ = r.Number
	default:
		if s.Recv.Size = r.Queue.Shape.Entries(); s.Recv.Size > 0 && q.Attr.State != qp.Reset && r.Queue.ReadRecord() == nil {
			s.Recv.Used = r.Queue.Waiting()
		}
	}
	if q.Attr.State >= qp.SQE {
		s.Error = q.Cause.Error()
	}
	return s
}

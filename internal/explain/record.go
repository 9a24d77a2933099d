// Package explain tells people and scripts what a fabric has published: its
// failures, its notices and, on request, each step of its work. A real card gives
// a status and a vendor code, and leaves the rest to guesswork.
//
// Start with Subscribe, which turns events into Records, and then Record.String.
package explain

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/rxed/rxed/internal/decode"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// Type says what a Record is about.
type Type string

// The types of record.
const (
	Failure Type = "failure"
	Notice  Type = "notice"
	Trace   Type = "trace"
	Missed  Type = "missed" // stands for records that came while the reader was too far behind
)

// Record is a line of "rxed events --json": fields may be added, but never changed.
type Record struct {
	Time time.Time `json:"time"`
	Type Type      `json:"type"`
	// Kind is a diag.Kind, a diag.TraceKind or the name of a notice.
	Kind string `json:"kind,omitempty"`
	End
	Peer End    `json:"peer,omitzero"`
	What string `json:"what,omitempty"`

	// Of a failure.
	Outcome   string `json:"outcome,omitempty"`
	Status    uint8  `json:"status,omitempty"`
	VendorErr uint8  `json:"vendor_err,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Why       string `json:"why,omitempty"`
	Fix       string `json:"fix,omitempty"`
	CreatedIn string `json:"created_in,omitempty"`
	Routine   bool   `json:"routine,omitempty"`
	Echo      bool   `json:"echo,omitempty"`
	// Repeats counts later failures of the same process and reason, which have no
	// record because the reader was behind.
	Repeats int `json:"repeats,omitempty"`
	// Ladder is what led up to it, for those who asked for History.
	Ladder []Rung `json:"ladder,omitempty"`

	// Of a notice.
	Trap  uint16      `json:"trap,omitempty"`
	PKeys []roce.PKey `json:"pkeys,omitempty"`

	// Detail is a traced verb's arguments, or its result.
	Detail string `json:"detail,omitempty"`
	// Decoded is a traced WQE, CQE or packet, field by field.
	Decoded json.RawMessage `json:"decoded,omitempty"`

	// Count is how many were missed.
	Count int `json:"count,omitempty"`
}

// End is as much as is known of one end of a connection.
type End struct {
	Device string   `json:"device,omitempty"`
	PID    int      `json:"pid,omitempty"`
	QPN    roce.QPN `json:"qpn,omitempty"`
	GID    roce.GID `json:"gid,omitzero"`
}

// Text explains e on two or three lines, without a newline at the end.
func Text(e diag.Event) string { return failureRecord(&e).String() }

func failureRecord(e *diag.Event) *Record {
	reason := e.Failure.Reason
	return &Record{
		Type: Failure, Kind: string(e.Kind), End: End{Device: e.Device, PID: e.PID, QPN: e.QPN},
		What: e.What, Outcome: e.Outcome, Status: e.Status, VendorErr: e.VendorErr,
		Reason: reason.Name, Why: e.Failure.Error(), Fix: reason.Fix, Routine: reason.Routine, Echo: e.Echo,
		CreatedIn: e.Creator,
	}
}

var notices = map[fabric.NoticeKind]struct{ name, format string }{
	fabric.GIDInService:    {"gid_in_service", "GID %v is in service, with P_Keys %v"},
	fabric.GIDOutOfService: {"gid_out_of_service", "GID %v is out of service, with P_Keys %v"},
	fabric.GroupCreated:    {"group_created", "multicast group %v was created, with P_Key %v"},
	fabric.GroupDeleted:    {"group_deleted", "multicast group %v was deleted, with P_Key %v"},
}

func noticeRecord(n *fabric.Notice) *Record {
	keys := strings.Trim(fmt.Sprint(n.PKeys), "[]")
	return &Record{
		Type: Notice, Kind: notices[n.Kind].name, End: End{Device: n.Device, GID: n.GID},
		What: fmt.Sprintf(notices[n.Kind].format, n.GID, keys), Trap: uint16(n.Kind), PKeys: n.PKeys,
	}
}

func traceRecord(t *diag.Trace) *Record {
	r := &Record{Type: Trace, Kind: string(t.Kind), End: End{Device: t.Device, PID: t.PID, QPN: t.QPN}, What: t.Verb}
	r.Detail = t.Detail
	if t.Verb == "" {
		entry := decodeTrace(t)
		r.What = entry.Summary
		r.Decoded, _ = entry.MarshalJSON() // numbers and text cannot fail
	}
	return r
}

var layouts = map[roce.Service]mlx5.Layout{roce.UD: mlx5.Datagram, roce.XRC: mlx5.Extended, roce.DC: mlx5.Dynamic}

func decodeTrace(t *diag.Trace) decode.Entry {
	switch t.Kind {
	case diag.TraceSendWQE:
		return decode.SendWQE(t.Data, layouts[t.Service])
	case diag.TraceRecvWQE:
		return decode.RecvWQE(t.Data)
	case diag.TraceCQE:
		return decode.CQE(t.Data)
	}
	return decode.Headers(t.Data)
}

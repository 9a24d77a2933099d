package rxe

import (
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/fault"
	"github.com/rxed/rxed/roce"
)

// FaultKind is what a Fault does. It is the first word of a spec.
type FaultKind = fault.Kind

// These faults count packets.
const (
	FaultDrop      FaultKind = "drop"
	FaultDuplicate FaultKind = "duplicate"
	FaultReorder   FaultKind = "reorder" // the next packet for the same QP overtakes it
	FaultECN       FaultKind = "ecn"     // marked as by a congested switch, so that its sender slows down
	FaultCorrupt   FaultKind = "corrupt" // one bit is flipped, so that its ICRC is wrong
	FaultDelay     FaultKind = "delay"   // by Time
)

// These make a call of a verb, or a work request, end badly.
const (
	FaultFail     FaultKind = "fail"     // Verb returns Errno
	FaultComplete FaultKind = "complete" // the request completes with Status
)

// These happen once After has passed or, given Opcode, Rate, Nth or Count, at the
// work request that those pick.
const (
	FaultQPError     FaultKind = "qp-error"
	FaultCQOverrun   FaultKind = "cq-overrun"
	FaultPortDown    FaultKind = "port-down"
	FaultPartition   FaultKind = "partition"  // between Device and Peer
	FaultGIDChange   FaultKind = "gid-change" // the address From becomes To
	FaultDeviceFatal FaultKind = "device-fatal"
)

// Fault is a rule that makes a fabric fail. Each field is the key of that name in
// a spec of "rxed run --fault", and one that is zero is left out.
type Fault struct {
	Kind FaultKind

	// These say what matches. A packet matches if Device or QP is at either end.
	Device string // such as "mlx5_0"
	Peer   string // the other side of a partition: a device's name or an IP address
	QP     roce.QPN
	Opcode string // of a packet or a work request, such as "write", "ack" or "recv"
	CM     cm.Kind
	Verb   string // such as "reg_mr" or "rdma_connect"

	// Rate is the chance that the rule fires on a match, and Nth the one match,
	// counted from 1, on which it does. With neither it fires on each. Count is how
	// often it fires in all.
	Rate       float64
	Nth, Count int
	// After is the time on the fabric's clock from when the rule is added until it
	// is in force, and For how long it stays so or its effect lasts.
	After, For time.Duration

	// Time is a delay, or the longest that a packet waits to be overtaken.
	Time time.Duration
	// Errno is EIO unless it is set.
	Errno  syscall.Errno
	Status cq.Status
	// From is the device's own address unless it is set. With no To, it just goes.
	From, To netip.Addr
}

// ParseFault reads a spec such as "drop,opcode=ack,nth=3".
func ParseFault(spec string) (Fault, error) {
	rule, err := fault.Parse(spec)
	if err != nil {
		return Fault{}, fmt.Errorf("fault %.200q: %w", spec, err)
	}
	return Fault(rule), nil
}

// String returns f's spec.
func (f Fault) String() string { return fault.Rule(f).String() }

func rulesOf(faults []Fault) (rules []fault.Rule) {
	for _, f := range faults {
		rules = append(rules, fault.Rule(f))
	}
	return rules
}

// FaultStatus is a rule of a fabric, and what it has done.
type FaultStatus struct {
	ID             int
	Fault          Fault
	Matched, Fired int
}

// AddFault puts a rule in force, and returns its ID. IDs count from 1, starting
// with those of Config.Faults.
func (f *Fabric) AddFault(rule Fault) (id int, err error) {
	f.host.Lock()
	defer f.host.Unlock()
	added, err := f.host.Faults.Add(fault.Rule(rule))
	if err != nil {
		return 0, err
	}
	return added[0].ID, nil
}

// RemoveFault ends a rule. A port, a partition or an address that it holds is restored,
// and a device that it has failed can be reopened. What it has broken stays broken.
func (f *Fabric) RemoveFault(id int) error {
	f.host.Lock()
	defer f.host.Unlock()
	return f.host.Faults.Remove(id)
}

// Faults returns the rules that have not been removed, by ID.
func (f *Fabric) Faults() (rules []FaultStatus) {
	f.host.Lock()
	defer f.host.Unlock()
	for _, r := range f.host.Faults.List() {
		rules = append(rules, FaultStatus{r.ID, Fault(r.Rule), r.Matched, r.Fired})
	}
	return rules
}

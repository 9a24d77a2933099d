package netlink

import (
	"encoding/binary"
	"net/netip"
	"slices"

	nl "github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// Resources is the objects that programs have on one device.
type Resources struct {
	Contexts []Context
	PDs      []PD
	CQs      []CQ
	QPs      []QP
	SRQs     []SRQ
	MRs      []MR
	CMIDs    []CMID
}

// Object is what every resource has. No two of a kind on a device have one Number.
type Object struct {
	Number uint32
	PID    int
}

func (o Object) object() Object { return o }

// Context is an opening of the device.
type Context struct{ Object }

func (Context) describe() attributes { return nil }

// PD is a protection domain. Users counts the objects that need it.
type PD struct {
	Object
	Context uint32
	Users   int
}

func (pd PD) describe() attributes {
	return attributes{u64(abi.NLUsers, uint64(pd.Users)), u32(abi.NLContextNumber, pd.Context)}
}

// CQ is a completion queue. Users counts the objects that need it.
type CQ struct {
	Object
	Context        uint32
	Entries, Users int
}

func (cq CQ) describe() attributes {
	return attributes{
		u32(abi.NLCQEs, uint32(cq.Entries)), u64(abi.NLUsers, uint64(cq.Users)),
		u8(abi.NLAdaptiveModeration, 0), u32(abi.NLContextNumber, cq.Context),
	}
}

// QP is a queue pair.
type QP struct {
	Object
	Type             qp.Type
	State            qp.State
	PD               uint32
	Peer             roce.QPN
	SendPSN, RecvPSN roce.PSN
}

func (q QP) describe() attributes {
	const migrated, driverType = 0, 0xff // IBV_MIG_MIGRATED, IBV_QPT_DRIVER
	kind := uint8(q.Type)
	if q.Type.IsDC() {
		kind = driverType
	}
	a := attributes{
		u8(abi.NLType, kind), u8(abi.NLState, uint8(q.State)),
		u32(abi.NLSendPSN, uint32(q.SendPSN)), u32(abi.NLPDNumber, q.PD),
	}
	if q.State != qp.Reset { // the move to INIT names the port
		a = append(a, u32(abi.NLPort, thePort))
	}
	if q.Type == qp.RC || q.Type == qp.UC {
		a = append(a, u32(abi.NLPeerQPN, uint32(q.Peer)), u32(abi.NLRecvPSN, uint32(q.RecvPSN)),
			u8(abi.NLMigrationState, migrated))
	}
	return a
}

// SRQ is a shared receive queue.
type SRQ struct {
	Object
	PD  uint32
	XRC bool
	QPs []roce.QPN // those that use it
}

func (s SRQ) describe() attributes {
	const basic, xrc = 0, 1 // enum ibv_srq_type
	var kind uint8 = basic
	if s.XRC {
		kind = xrc
	}
	return attributes{u8(abi.NLType, kind), u32(abi.NLPDNumber, s.PD), nest(abi.NLQPs, ranges(s.QPs)...)}
}

// ranges describes QP numbers as runs of consecutive ones. It stops at more than iproute2 has room to print.
func ranges(qps []roce.QPN) (entries attributes) {
	const most = 64
	qps = slices.Sorted(slices.Values(qps))
	for len(qps) > 0 && len(entries) < most {
		n := 1
		for n < len(qps) && qps[n] == qps[n-1]+1 {
			n++
		}
		first, last := uint32(qps[0]), uint32(qps[n-1])
		entries = append(entries, nest(abi.NLQPEntry, u32(abi.NLFirstQPN, first), u32(abi.NLLastQPN, last)))
		qps = qps[n:]
	}
	return entries
}

// MR is a memory region.
type MR struct {
	Object
	PD, Key      uint32
	IOVA, Length uint64
}

func (mr MR) describe() attributes {
	return attributes{
		u32(abi.NLRKey, mr.Key), u32(abi.NLLKey, mr.Key), u64(abi.NLIOVA, mr.IOVA), u64(abi.NLLength, mr.Length),
		u32(abi.NLPDNumber, mr.PD),
	}
}

// CMState is the state of an rdma_cm ID, numbered as Linux's enum rdma_cm_state.
type CMState uint8

// The states in which an ID can be on a device.
const (
	CMAddrQuery     CMState = 1
	CMAddrResolved  CMState = 2
	CMRouteResolved CMState = 4
	CMConnect       CMState = 5
	CMAddrBound     CMState = 7
	CMListen        CMState = 8
)

// CMID is an rdma_cm ID. Its QPN is 0 until it connects.
type CMID struct {
	Object
	State       CMState
	Space       cm.PortSpace
	Type        qp.Type
	QPN         roce.QPN
	Local, Peer netip.AddrPort
}

func (id CMID) describe() attributes {
	a := attributes{
		u32(abi.NLPort, thePort), u8(abi.NLState, uint8(id.State)), u32(abi.NLPortSpace, uint32(id.Space)),
	}
	if id.QPN != 0 {
		a = append(a, u32(abi.NLQPN, uint32(id.QPN)), u8(abi.NLType, uint8(id.Type)))
	}
	if id.Local.IsValid() {
		a = append(a, sockaddr(abi.NLSource, id.Local))
	}
	if id.Peer.IsValid() {
		a = append(a, sockaddr(abi.NLDestination, id.Peer))
	}
	return a
}

// sockaddr returns a struct sockaddr_storage.
func sockaddr(id uint16, at netip.AddrPort) nl.Attribute {
	const storageSize = 128
	port := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, at.Port()))
	var address any = unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: port, Addr: at.Addr().As16()}
	if at.Addr().Is4() {
		address = unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port, Addr: at.Addr().As4()}
	}
	storage := make([]byte, storageSize)
	_, _ = binary.Encode(storage, binary.NativeEndian, address) // it fits
	return nl.Attribute{Type: id, Data: storage}
}

type resource interface {
	object() Object
	describe() attributes
}

// A table is the resources of one kind, and the attributes that carry them.
type table[R resource] struct {
	all, entry, number uint16
	of                 func(Resources) []R
}

var (
	pds   = table[PD]{abi.NLPDs, abi.NLPDEntry, abi.NLPDNumber, func(r Resources) []PD { return r.PDs }}
	cqs   = table[CQ]{abi.NLCQs, abi.NLCQEntry, abi.NLCQN, func(r Resources) []CQ { return r.CQs }}
	qps   = table[QP]{abi.NLQPs, abi.NLQPEntry, abi.NLQPN, func(r Resources) []QP { return r.QPs }}
	srqs  = table[SRQ]{abi.NLSRQs, abi.NLSRQEntry, abi.NLSRQN, func(r Resources) []SRQ { return r.SRQs }}
	mrs   = table[MR]{abi.NLMRs, abi.NLMREntry, abi.NLMRNumber, func(r Resources) []MR { return r.MRs }}
	cmIDs = table[CMID]{abi.NLCMIDs, abi.NLCMIDEntry, abi.NLCMIDNumber, func(r Resources) []CMID { return r.CMIDs }}

	contexts = table[Context]{
		abi.NLContexts, abi.NLContextEntry, abi.NLContextNumber, func(r Resources) []Context { return r.Contexts },
	}
)

// roomForEntries keeps a message within the page that libmnl has for it.
const roomForEntries = 3840

// get serves a dump of the table, or a request for one entry.
func (t table[R]) get(r *request) (results []attributes, err error) {
	d, err := r.device()
	if err != nil {
		return nil, err
	}
	all := t.of(r.host.Resources(d.index))
	if !r.isDump() {
		number, ok := r.number(t.number)
		if !ok {
			return nil, refuse(unix.EINVAL, "the request names no object")
		}
		i := slices.IndexFunc(all, func(o R) bool { return o.object().Number == number })
		if i < 0 {
			return nil, refuse(unix.ENOENT, "%s has no such object with the number %d", d.Name, number)
		}
		return []attributes{d.with(t.describe(all[i])...)}, nil
	}
	for len(all) > 0 {
		var entries attributes
		for room := roomForEntries; len(all) > 0; all = all[1:] {
			entry := nest(t.entry, t.describe(all[0])...)
			room -= unix.NLA_HDRLEN + len(entry.Data)
			if room < 0 {
				break
			}
			entries = append(entries, entry)
		}
		results = append(results, d.with(nest(t.all, entries...)))
	}
	return results, nil
}

func (t table[R]) describe(o R) attributes {
	return append(o.describe(), u32(t.number, o.object().Number), u32(abi.NLPID, uint32(o.object().PID)))
}

// summarize counts a device's resources, in Linux's order.
func summarize(r *request, d device) attributes {
	all := r.host.Resources(d.index)
	count := func(name string, n int) nl.Attribute {
		return nest(abi.NLSummaryEntry, text(abi.NLSummaryName, name), u64(abi.NLSummaryCount, uint64(n)))
	}
	return attributes{nest(abi.NLSummary,
		count("pd", len(all.PDs)), count("cq", len(all.CQs)), count("qp", len(all.QPs)), count("cm_id", len(all.CMIDs)),
		count("mr", len(all.MRs)), count("ctx", len(all.Contexts)), count("srq", len(all.SRQs)))}
}

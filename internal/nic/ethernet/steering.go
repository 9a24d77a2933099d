package ethernet

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/rxed/rxed/internal/ifc"
)

// Steering decides which RQs get a frame. A driver builds it from tables: Linux has one
// for VLANs, which leads to one for MAC addresses, and on to one for kinds of traffic.
type Steering struct {
	// Root is where each frame starts. With none, all are dropped.
	Root *Table
}

// MaxEntries is how many entries all of a port's tables may have.
const MaxEntries = 1 << 12

// A Table is a flow table: entries, of which the first that matches a frame decides.
type Table struct {
	// Miss, if set, gets the frames that match no entry.
	Miss    *Table
	entries []*Entry // by index
}

// Headers is the fields of a frame that an entry can look at, laid out as ifc.FlowHeaders.
type Headers [64]byte

// An Entry matches the frames that have its Value in the bits of its Mask. It passes
// them to each of its destinations, and so drops them if it has none.
type Entry struct {
	Index       uint32
	Mask, Value Headers
	Tag         uint32 // for the CQE
	Tables      []*Table
	TIRs        []*TIR
}

// A TIR is a transport interface for receiving. It spreads flows over the RQs of its table.
type TIR struct {
	Table  *RQTable
	Domain uint32
	// Loopback lets in what the SQs of its own transport domain send.
	Loopback struct{ Unicast, Multicast bool }
}

// An RQTable is a list of RQs that can change while TIRs use it.
type RQTable struct{ RQs []*RQ }

func (t *Table) find(index uint32) (int, bool) {
	return slices.BinarySearchFunc(t.entries, index, func(e *Entry, i uint32) int { return cmp.Compare(e.Index, i) })
}

// Set adds an entry, and reports whether it took the place of another.
func (t *Table) Set(e *Entry) (replaced bool) {
	at, replaced := t.find(e.Index)
	if replaced {
		t.entries[at] = e
	} else {
		t.entries = slices.Insert(t.entries, at, e)
	}
	return replaced
}

// Delete removes an entry, and reports whether there was one.
func (t *Table) Delete(index uint32) bool {
	at, found := t.find(index)
	if found {
		t.entries = slices.Delete(t.entries, at, at+1)
	}
	return found
}

// Len returns how many entries there are.
func (t *Table) Len() int { return len(t.entries) }

func (e *Entry) matches(h *Headers) bool {
	const word = 8
	for i := 0; i < len(h); i += word {
		if (be.Uint64(h[i:])^be.Uint64(e.Value[i:]))&be.Uint64(e.Mask[i:]) != 0 {
			return false
		}
	}
	return true
}

// A walk is one frame's way through the tables.
type walk struct {
	frame   *frame
	headers Headers
	domain  uint32 // of the port's own SQ that sent it, or 0
	// These bound the work, whatever loops and forks the driver has built.
	steps, comparisons int
}

func (s *Steering) steer(f *frame, domain uint32) {
	const maxSteps = 64
	w := walk{frame: f, domain: domain, steps: maxSteps, comparisons: MaxEntries}
	f.extract(w.headers[:])
	w.visit(s.Root, 0)
}

func (w *walk) step() bool {
	w.steps--
	return w.steps >= 0 && w.comparisons >= 0
}

func (w *walk) visit(t *Table, tag uint32) {
	if t == nil || !w.step() {
		return
	}
	w.comparisons -= len(t.entries)
	at := slices.IndexFunc(t.entries, func(e *Entry) bool { return e.matches(&w.headers) })
	if at < 0 {
		w.visit(t.Miss, tag)
		return
	}
	e := t.entries[at]
	tag = cmp.Or(e.Tag, tag)
	for _, tir := range e.TIRs {
		w.deliver(tir, tag)
	}
	for _, next := range e.Tables {
		w.visit(next, tag)
	}
}

func (w *walk) deliver(t *TIR, tag uint32) {
	loopback := t.Loopback.Unicast
	if w.frame.to().isGroup() {
		loopback = t.Loopback.Multicast
	}
	if rqs := t.Table.RQs; len(rqs) > 0 && (loopback || w.domain != t.Domain) && w.step() {
		hash := w.frame.flowHash()
		rqs[hash%uint32(len(rqs))].receive(w.frame, tag, hash)
	}
}

// flowHash keeps the frames of one flow in one queue, and so in order. A ConnectX uses
// the fields and the function that its driver chose, but drivers only compare the results.
func (f *frame) flowHash() uint32 {
	const ports = 4
	hash := crc32.ChecksumIEEE(f.addresses)
	if payload := f.transport(); payload != nil {
		hash = crc32.Update(hash, crc32.IEEETable, payload[:ports])
	}
	return hash
}

// extract fills in a Headers.
func (f *frame) extract(h []byte) {
	const priorityShift, ecnBits = 13, 2
	field := ifc.FlowHeaders
	to, from := f.to(), f.from()
	copy(h[field.DestMACHigh.Offset():], to[:])
	copy(h[field.SourceMACHigh.Offset():], from[:])
	field.EtherType.Set(h, uint64(f.etherType))
	if f.tagged {
		field.CVLANTag.Set(h, 1)
		field.VLAN.Set(h, uint64(f.tag()))
		field.Priority.Set(h, uint64(f.tag()>>priorityShift))
	}
	if f.ip == nil {
		return
	}
	class, hopLimit := uint8(be.Uint16(f.ip)>>4), f.ip[ipv6HopLimit]
	if f.is4() {
		class, hopLimit = f.ip[ipv4Class], f.ip[ipv4HopLimit]
	}
	field.IPVersion.Set(h, uint64(f.ip[0]>>4))
	field.IPProtocol.Set(h, uint64(f.protocol))
	field.DSCP.Set(h, uint64(class>>ecnBits))
	field.ECN.Set(h, uint64(class))
	field.HopLimit.Set(h, uint64(hopLimit))
	field.Fragment.SetBool(h, f.fragment)
	size := len(f.addresses) / 2
	copy(h[field.SourceIP.End()-size:], f.addresses[:size])
	copy(h[field.DestIP.End()-size:], f.addresses[size:])
	if payload := f.transport(); payload != nil {
		source, dest := field.UDPSourcePort, field.UDPDestPort
		if f.protocol == protocolTCP {
			source, dest = field.TCPSourcePort, field.TCPDestPort
		}
		copy(h[source.Offset():dest.End()], payload)
	}
}

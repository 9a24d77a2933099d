package cma

import (
	"slices"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcm"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// port joins a device's QP1 to its communication manager. It is an ibcm.Port.
type port struct {
	*ibcore.Device
	manager *Manager
	agent   *ibcm.Agent
	removed bool
	failure error // for which it was last removed
}

func (p *port) NodeGUID() uint64                    { return p.GUID }
func (p *port) Lossy() bool                         { return p.manager.Lossy != nil && p.manager.Lossy() }
func (p *port) Scale(d time.Duration) time.Duration { return p.Core().Scale(d) }

func (p *port) Send(path cm.Path, mad []byte) {
	route := roce.Route{
		Src: path.Src, Dst: path.Dst, TrafficClass: path.TrafficClass, HopLimit: path.HopLimit,
		FlowLabel: path.FlowLabel, SrcPort: roce.SourcePort(path.FlowLabel),
	}
	p.SendMAD(route, p.PKey(p.pkeyIndex(path.PKey)), mad)
}

func (p *port) receive(packet *roce.Packet) {
	back := cm.Path{
		Src: packet.Dst, Dst: packet.Src, PKey: packet.PKey, MTU: p.MTU,
		TrafficClass: packet.TrafficClass, HopLimit: ibcore.DefaultHopLimit, FlowLabel: packet.FlowLabel,
	}
	p.agent.Receive(back, packet.Payload)
}

// Report leaves the reason for a refusal with the requester if that is on this
// fabric, so that one event tells both sides.
func (p *port) Report(e diag.Event, about *cm.Message) {
	if e.Failure.Reason == ibcm.ErrMalformed {
		p.Counters[diag.RcvErrors]++
	}
	e.Device = p.Name
	if about != nil {
		if requester := p.manager.dialing[about.TID]; requester != nil {
			requester.refusal, e.Echo = e.Failure, true
		}
	}
	p.Core().Publish(e)
}

// pkeyIndex returns the port's own key to a partition, a full one if it has both.
func (p *port) pkeyIndex(key roce.PKey) uint16 {
	limited := roce.PKey(key.Partition())
	return uint16(max(0, bestIndex(p.PKeys, limited.Matches, func(k roce.PKey) bool { return k == limited })))
}

// bestIndex returns the first element that passes the first test that any does, or -1.
func bestIndex[T any](s []T, tests ...func(T) bool) int {
	for _, test := range tests {
		if i := slices.IndexFunc(s, test); i >= 0 {
			return i
		}
	}
	return -1
}

// address returns a path as verbs want it.
func (p *port) address(path cm.Path) (qp.Address, *diag.Failure) {
	index, ok := p.GIDIndex(path.Src)
	if !ok {
		return qp.Address{}, errAddressGone.Because("%s no longer has the address %v", p.Name, path.Src)
	}
	return qp.Address{
		GID: path.Dst, GIDIndex: index, FlowLabel: path.FlowLabel,
		HopLimit: path.HopLimit, TrafficClass: path.TrafficClass, SL: path.SL,
	}, nil
}

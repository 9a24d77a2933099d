package nic

import (
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errBadGroup = &diag.Reason{Name: "bad_multicast_group", Errno: syscall.EINVAL}

// group is a multicast group that has members on the fabric.
type group struct {
	pkey    roce.PKey // that of the QP that joined first
	members []*pair
}

// Attach has q receive a group's datagrams. Attaching twice is the same as once.
func (q *QP) Attach(gid roce.GID) error {
	d, f := q.device, q.device.fabric
	g := f.groups[gid]
	if err := q.ctx.checkOwn(q); err != nil {
		return err
	}
	switch {
	case d.failure != nil:
		return d.failure
	case q.Type != qp.UD:
		return errBadGroup.Because("only a UD QP can join a group, and this one is %v", q.Type)
	case !gid.IsMulticast():
		return errBadGroup.Because("%v is not a multicast address", gid)
	case slices.Contains(q.groups, gid):
		return nil
	case g != nil && len(g.members) == MaxGroupMembers:
		return errTooMany.Because("group %v has %d QPs, the limit", gid, MaxGroupMembers)
	case g == nil && len(f.groups) == MaxGroups:
		return errTooMany.Because("the fabric has %d multicast groups, the limit", MaxGroups)
	case g == nil:
		if err := f.link.Join(gid.Addr()); err != nil {
			return errTooMany.Because("the link cannot join %v: %v", gid, err)
		}
		g = &group{pkey: d.PKey(q.Attr.PKeyIndex)}
		f.groups[gid] = g
		d.notify(GroupCreated, gid, g.pkey)
	}
	g.members, q.groups = append(g.members, q.pair), append(q.groups, gid)
	return nil
}

// Detach undoes Attach.
func (q *QP) Detach(gid roce.GID) error {
	if err := q.ctx.checkOwn(q); err != nil {
		return err
	}
	if !slices.Contains(q.groups, gid) {
		return errBadGroup.Because("the QP is not attached to %v", gid)
	}
	q.device.fabric.Settle()
	q.leave(gid)
	return nil
}

func (q *pair) leave(gid roce.GID) {
	f := q.device.fabric
	g := f.groups[gid]
	g.members, q.groups = without(g.members, q), without(q.groups, gid)
	if len(g.members) == 0 {
		delete(f.groups, gid)
		if !f.runner.closed {
			f.link.Leave(gid.Addr())
		}
		q.device.notify(GroupDeleted, gid, g.pkey)
	}
}

// deliverMulticast has each device with members receive the packet once.
func (f *Fabric) deliverMulticast(p *roce.Packet, raw []byte, malformed error) {
	g := f.groups[p.Dst]
	if g == nil {
		return
	}
	for _, d := range f.devices {
		isHere := func(q *pair) bool { return q.device == d }
		if !slices.ContainsFunc(g.members, isHere) || f.Severed != nil && f.Severed(p.Src, d) || !d.admit(p, raw, malformed) {
			continue
		}
		d.Counters[diag.MulticastRcvPackets]++
		if p.DestQP != roce.MulticastQPN {
			d.drop(p.Opcode.String(), errNoTaker.Because("%v sent it to group %v with remote_qpn %v, not %v", p.Src, p.Dst, p.DestQP, roce.MulticastQPN))
			continue
		}
		for _, q := range g.members {
			if isHere(q) {
				q.Receive(p, raw)
			}
		}
	}
}

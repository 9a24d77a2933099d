package nic

import (
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/sliceutil"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errBadGroup = &diag.Reason{Name: "bad_multicast_group", Errno: syscall.EINVAL}

// Attach has q receive a multicast group's datagrams. Attaching twice is the same as once.
func (q *QP) Attach(gid roce.GID) error {
	c := q.card
	if err := c.checkCreate(q.owner, q); err != nil {
		return err
	}
	switch members := c.groups[gid]; {
	case q.Type != qp.UD:
		return errBadGroup.Because("only a UD QP can join a group, and this one is %v", q.Type)
	case !gid.IsMulticast():
		return errBadGroup.Because("%v is not a multicast address", gid)
	case slices.Contains(q.groups, gid):
		return nil
	case len(members) == MaxGroupMembers:
		return ErrTooMany.Because("group %v has %d QPs, the limit", gid, MaxGroupMembers)
	case members == nil && len(c.groups) == MaxGroups:
		return ErrTooMany.Because("%s has %d multicast groups, the limit", c.Name, MaxGroups)
	case members == nil:
		if err := c.network.Join(c, gid, c.PKey(q.Attr.PKeyIndex)); err != nil {
			return ErrTooMany.Because("the link cannot join %v: %v", gid, err)
		}
	}
	c.groups[gid] = append(c.groups[gid], q)
	q.groups = append(q.groups, gid)
	return nil
}

// Detach undoes Attach.
func (q *QP) Detach(gid roce.GID) error {
	if err := q.owner.Check(q); err != nil {
		return err
	}
	if !slices.Contains(q.groups, gid) {
		return errBadGroup.Because("the QP is not attached to %v", gid)
	}
	q.leave(gid)
	return nil
}

// Groups returns those that q is attached to.
func (q *QP) Groups() []roce.GID { return slices.Clone(q.groups) }

func (q *QP) leave(gid roce.GID) {
	c := q.card
	q.groups = sliceutil.Without(q.groups, gid)
	c.groups[gid] = sliceutil.Without(c.groups[gid], q)
	if len(c.groups[gid]) == 0 {
		delete(c.groups, gid)
		c.network.Leave(c, gid)
	}
}

// InGroup reports whether any of the card's QPs is attached to a group.
func (c *Card) InGroup(gid roce.GID) bool { return c.groups[gid] != nil }

func (c *Card) receiveMulticast(p *roce.Packet, raw []byte) {
	if p.DestQP != roce.MulticastQPN {
		c.drop(p.Opcode.String(), errForNoQP.Because(
			"%v sent it to group %v with remote_qpn %v, not %v", p.Src, p.Dst, p.DestQP, roce.MulticastQPN))
		return
	}
	for _, q := range c.groups[p.Dst] {
		q.Receive(p, raw)
	}
}

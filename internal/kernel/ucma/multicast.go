package ucma

import "github.com/rxed/rxed/internal/kernel/abi"

func joinIP(r *request, cmd *abi.CMJoinIPMcastCmd) error {
	full := abi.CMJoinMcastCmd{Response: cmd.Response, UID: cmd.UID, ID: cmd.ID}
	copy(full.Addr[:], cmd.Addr[:])
	return join(r, &full)
}

// join treats a send-only member as any other: the library does not attach its QP.
func join(r *request, cmd *abi.CMJoinMcastCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		addr, err := r.parseSockaddr(cmd.Addr[:])
		switch {
		case err != nil:
			return err
		case cmd.JoinFlags > abi.CMJoinSendOnly:
			return r.refuse(errMalformed.Because("join_flags is %d, and must be 0 or 1", cmd.JoinFlags))
		case len(r.groups) >= maxGroups:
			return r.refuse(errTooMany.Because("the channel has joined %d groups, the limit", len(r.groups)))
		}
		joined, err := id.Join(addr.Addr())
		if err != nil {
			return err
		}
		g := &group{source: source{handle: r.newHandle(r.channel), uid: cmd.UID}, id: id}
		if err := r.reply(cmd.Response, abi.CMIDResp{ID: g.handle}); err != nil {
			return err
		}
		if id.groups == nil {
			id.groups = map[uint32]*group{}
		}
		r.groups[g.handle], id.groups[g.handle] = g, g
		r.post(&event{Event: joined, id: id, group: g})
		return nil
	})
}

func leave(r *request, cmd *abi.CMDestroyIDCmd) error {
	g := r.groups[cmd.ID]
	if g == nil {
		return r.refuse(errNoSuchID.Because("the channel has no membership %d", cmd.ID))
	}
	return r.core.Execute(r.call(), func() error {
		if g.unread != nil {
			r.take(g.unread)
		}
		delete(r.groups, g.handle)
		delete(g.id.groups, g.handle)
		return r.eventsReported(cmd.Response, &g.source)
	})
}

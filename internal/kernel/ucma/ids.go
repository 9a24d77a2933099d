package ucma

import (
	"maps"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/qp"
)

func createID(r *request, cmd *abi.CMCreateIDCmd) error {
	id, err := r.manager.CreateID(r.proc.PID, cm.PortSpace(cmd.PS), qp.Type(cmd.QPType))
	if err != nil {
		return err
	}
	handle := r.newHandle(r.channel)
	if err := r.reply(cmd.Response, abi.CMIDResp{ID: handle}); err != nil {
		id.Close()
		return err
	}
	r.adopt(id, handle, cmd.UID)
	return nil
}

func destroyID(r *request, cmd *abi.CMDestroyIDCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		if err := id.Destroy(); err != nil {
			return err
		}
		r.disown(id)
		r.awaitAcks(id)
		return r.eventsReported(cmd.Response, &id.source)
	})
}

// migrateID arrives on the new channel. The descriptor of the old one proves
// that the ID is the caller's.
func migrateID(r *request, cmd *abi.CMMigrateIDCmd) error {
	file, err := r.proc.FileID(int(cmd.FD))
	old := r.channels[file]
	if err != nil || old == nil {
		return r.refuse(errMalformed.Because("descriptor %d is not an event channel", cmd.FD))
	}
	return r.withIDOf(old, cmd.ID, func(id *cmID) error {
		return r.core.Execute(r.call(), func() error {
			unread := old.disown(id)
			id.channel, r.ids[id.handle] = r.channel, id
			maps.Copy(r.groups, id.groups)
			for _, e := range unread {
				r.post(e)
			}
			return r.eventsReported(cmd.Response, &id.source)
		})
	})
}

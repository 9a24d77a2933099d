package ibcore

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
)

// What Linux refuses, and rxed only when it is strict.
var (
	errAltPath = &diag.Reason{
		Name: "alternate_path", Errno: syscall.EINVAL, Fix: "leave IBV_QP_ALT_PATH out of attr_mask",
	}
	errDrain = &diag.Reason{
		Name: "sqd_unsupported", Errno: syscall.EINVAL,
		Fix: "to drain the send queue, post a signalled request and wait for its completion",
	}
	errControlledQKey = &diag.Reason{
		Name: "controlled_qkey", Errno: syscall.EPERM, Fix: "choose a qkey below 0x80000000",
	}
	errUnreachable = &diag.Reason{
		Name: "address_unresolved", Errno: syscall.ETIMEDOUT,
		Fix: "check the peer's GID; to reach another rxed or host, give both --udp or --tap",
	}
	errDiskFile = &diag.Reason{
		Name: "file_mapping_not_pinnable", Errno: syscall.EFAULT,
		Fix: "put the file in /dev/shm or a memfd, map it with MAP_PRIVATE, or register it with IBV_ACCESS_ON_DEMAND",
	}
)

// Tolerate decides on a call that Linux refuses and rxed could serve. When strict, it
// returns why. Otherwise it warns that the program would fail on a real host, and returns nil.
func (k *Core) Tolerate(call Call, why *diag.Failure) error {
	if k.Strict {
		return why
	}
	call.Verb = fmt.Sprintf("%s would fail with %s on a real host, as it does with --strict",
		call.Verb, diag.ErrnoName(why.Reason.Errno))
	k.Report(call, diag.Warning, "", why)
	return nil
}

// tolerate is Tolerate for the verb that is running.
func (k *Core) tolerate(why *diag.Failure) error {
	if why == nil {
		return nil
	}
	return k.Tolerate(k.current, why)
}

// whyLinuxRefuses returns what Linux has against a modification that the card could make, or nil.
func (q *QP) whyLinuxRefuses(to qp.State, attr *qp.Attr, mask qp.Mask) *diag.Failure {
	const controlled = 1 << 31
	d := q.ctx.Device
	switch {
	case mask&qp.AttrQKey != 0 && attr.QKey&controlled != 0 && !d.core.current.Caller.Capable(unix.CAP_NET_RAW):
		return errControlledQKey.Because("qkey is %#x, and one with its top bit set takes CAP_NET_RAW", attr.QKey)
	case mask&qp.AttrAltPath != 0:
		return errAltPath.Because("attr_mask has IBV_QP_ALT_PATH, and RoCE has no alternate paths")
	case to == qp.SQD:
		return errDrain.Because("Linux's mlx5 driver has no move to SQD")
	case mask&qp.AttrAddress != 0 && !q.Type.IsDC():
		return d.whyUnreachable(&attr.Address)
	}
	return nil
}

// whyUnreachable returns why no neighbour would answer for a on a fabric with no link, or nil.
// Where there is a link, Resolve has asked that.
func (d *Device) whyUnreachable(a *qp.Address) *diag.Failure {
	if !d.core.Isolated() || !d.isRouted(a) || d.core.CardAt(a.GID) != nil {
		return nil
	}
	return errUnreachable.Because("no device has the dgid %v, and this fabric has no link to others", a.GID)
}

package uverbs

import (
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/quota"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/procfs"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errBadXRCFile = &diag.Reason{Name: "bad_xrc_file", Errno: syscall.EBADF}

type domain struct {
	*ibcore.XRCD
	// inode keeps the file's number from passing to another, which would then
	// share the domain. It is nil for a domain that has no file.
	inode *os.File
	// descriptors is the quota against which inode counts.
	descriptors *quota.Descriptors
}

func (x *domain) forget(*file) any {
	if x.inode != nil {
		x.inode.Close()
		x.inode = nil
		x.descriptors.Return(1)
	}
	return nil
}

func (x *domain) hold(p *task.Process, fd int) (task.FileID, error) {
	if err := p.Descriptors.Take(1); err != nil {
		return task.FileID{}, err
	}
	var ours int
	err := procfs.Retry(p.Mem.ProcDir(), func() (err error) {
		ours, err = unix.Openat(p.Mem.ProcDir(), "fd/"+strconv.Itoa(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		p.Descriptors.Return(1)
		return task.FileID{}, errBadXRCFile.Because("fd is %d, and must be an open file or -1: %v", fd, err)
	}
	x.inode, x.descriptors = os.NewFile(uintptr(ours), "xrcd"), p.Descriptors
	return task.IDOf(x.inode)
}

func openXRCD(r *request) (err error) {
	r.reap()
	cmd := input[abi.OpenXRCD](r, abi.CoreIn)
	x := &domain{}
	var id task.FileID
	if cmd.FD != -1 {
		id, err = x.hold(r.proc, int(cmd.FD))
		r.fail(err)
	}
	err = r.do(func() (err error) {
		x.XRCD, err = r.owner.OpenXRCD(ibcore.FileID(id), cmd.Oflags&unix.O_CREAT != 0, cmd.Oflags&unix.O_EXCL != 0)
		if err != nil {
			return err
		}
		r.output(abi.CoreOut, abi.HandleResp{Handle: uint32(r.add(x))})
		return nil
	})
	if err != nil {
		x.forget(r.file)
	}
	return err
}

func openQP(r *request) error {
	r.reap()
	cmd := input[abi.OpenQP](r, abi.CoreIn)
	x := lookup[*domain](r, "xrcd", cmd.XRCDHandle)
	q := &queuePair{}
	return r.do(func() (err error) {
		if t := qp.Type(cmd.QPType); t != qp.XRCRecv {
			return errBadQP.Because("qp_type is %v, and only an %v QP can be opened", t, qp.XRCRecv)
		}
		q.events = source{channel: r.firstAsyncChannel(), userHandle: cmd.UserHandle}
		if q.QP, err = x.OpenQP(roce.QPN(cmd.QPN), q.events.async); err != nil {
			return err
		}
		r.output(abi.CoreOut, abi.OpenQPResp{QPHandle: uint32(r.add(q)), QPN: cmd.QPN})
		return nil
	})
}

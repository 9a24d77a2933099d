package launch

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
)

// rules returns what is trapped; the first rule that matches serves a call.
// A signal can fail a trapped call with EINTR before we have seen it, so every
// rule is as narrow as a filter can make it.
func (p plan) rules() []rule {
	rules := []rule{
		{unix.SYS_IOCTL, []test{{1, math.MaxUint32, abi.VerbsIoctl, abi.VerbsIoctl}}, (*supervisor).ioctl},
		{unix.SYS_SOCKET, []test{equal(0, unix.AF_NETLINK), equal(2, unix.NETLINK_RDMA)}, (*supervisor).rdmaNetlink},
	}
	for _, r := range p.Reserved {
		ours := test{0, math.MaxUint32, uint32(r.First), uint32(r.Last)}
		emptyPath := func(arg int) test { return test{arg, unix.AT_EMPTY_PATH, unix.AT_EMPTY_PATH, unix.AT_EMPTY_PATH} }
		rules = append(rules,
			rule{unix.SYS_WRITE, []test{ours}, (*supervisor).write},
			rule{unix.SYS_FSTAT, []test{ours}, fstat(1, statOf)},
			rule{unix.SYS_NEWFSTATAT, []test{ours, emptyPath(3)}, fstat(2, statOf)},
			rule{unix.SYS_STATX, []test{ours, emptyPath(2)}, fstat(4, statxOf)},
			rule{unix.SYS_DUP, []test{ours}, dup(0)},
			rule{unix.SYS_FCNTL, []test{ours, equal(1, unix.F_DUPFD)}, dup(0)},
			rule{unix.SYS_FCNTL, []test{ours, equal(1, unix.F_DUPFD_CLOEXEC)}, dup(unix.O_CLOEXEC)})
	}
	for _, c := range append(pathCalls, legacyPathCalls...) {
		var tests []test
		if c.path == 1 {
			// A descriptor of one of our directories is a real one, and needs no help.
			tests = append(tests, equal(0, unix.AT_FDCWD))
		}
		switch {
		case p.Files == Trap:
			rules = append(rules, rule{c.number, tests, c.trapped})
		case c.opens:
			// Every file is real, and only the nodes need us. Little else is opened like this.
			const mask, flags = unix.O_ACCMODE | unix.O_CREAT, unix.O_RDWR
			rules = append(rules, rule{c.number, append(tests, test{c.path + 1, mask, flags, flags}), c.nodeOnly})
		}
	}
	if p.Files == Trap {
		rules = append(rules, rule{unix.SYS_RT_SIGACTION, []test{equal(0, int32(unix.SIGCHLD))}, (*supervisor).restartAfterSIGCHLD})
	}
	return rules
}

// pathCalls are the calls that look at a file by its name.
var pathCalls = []pathCall{
	{number: unix.SYS_OPENAT, path: 1, opens: true, serve: openPath},
	{number: unix.SYS_NEWFSTATAT, path: 1, serve: statPath(2, flagsIn(3), statOf)},
	{number: unix.SYS_STATX, path: 1, serve: statPath(4, flagsIn(2), statxOf)},
	{number: unix.SYS_FACCESSAT, path: 1, serve: accessPath},
	{number: unix.SYS_FACCESSAT2, path: 1, serve: accessPath},
	{number: unix.SYS_READLINKAT, path: 1, serve: readLink},
	{number: unix.SYS_CHDIR, serve: changeDir},
	// ls -l asks for these, and reports any error but their absence.
	{number: unix.SYS_GETXATTR, serve: noAttributes(fail(unix.ENODATA))},
	{number: unix.SYS_LGETXATTR, serve: noAttributes(fail(unix.ENODATA))},
	{number: unix.SYS_LISTXATTR, serve: noAttributes(succeed(0))},
	{number: unix.SYS_LLISTXATTR, serve: noAttributes(succeed(0))},
}

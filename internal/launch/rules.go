package launch

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
)

// rules returns what is trapped; the first rule that matches serves a call.
// A signal can fail a trapped call with EINTR before we have seen it, so every
// rule is as narrow as a filter can make it.
func (p plan) rules() []rule {
	rules := []rule{
		{unix.SYS_IOCTL, []test{masked(1, math.MaxUint32, abi.VerbsIoctl)}, (*supervisor).ioctl},
		{unix.SYS_SOCKET, []test{equal(0, unix.AF_NETLINK), equal(2, unix.NETLINK_RDMA)}, (*supervisor).netlinkSocket},
	}
	for _, s := range p.Reserved.Netlink {
		rules = append(rules, netlinkRules(s)...)
	}
	for _, s := range p.Reserved.Devices {
		rules = append(rules, deviceRules(s)...)
	}
	for _, c := range allPathCalls() {
		if p.IsRank && c.opens {
			rules = append(rules, c.topologyRule(p.Files))
		}
		rules = append(rules, c.rules(p.Files)...)
	}
	if p.Unmaps {
		rules = append(rules, unmapRules()...)
	}
	if p.Files == Trap || p.Unmaps {
		onSIGCHLD := []test{equal(0, int(unix.SIGCHLD))}
		rules = append(rules, rule{unix.SYS_RT_SIGACTION, onSIGCHLD, (*supervisor).restartAfterSIGCHLD})
	}
	return rules
}

// isShortMessage passes a write that could be a netlink request or an rdma_cm command,
// the only ones that our files take. Those are whole words, from 12 bytes to 328 today.
func isShortMessage() []test {
	const word, shortest, longest = 4, 12, 508
	return []test{masked(2, word-1, 0), between(2, shortest, longest)}
}

// netlinkRules traps the calls on descriptors that may be our netlink sockets.
func netlinkRules(s span) []rule {
	ours := between(0, s.First, s.Last)
	return []rule{
		{unix.SYS_BIND, []test{ours, equal(2, unix.SizeofSockaddrNetlink)}, (*supervisor).netlinkBind},
		{unix.SYS_WRITE, append(isShortMessage(), ours), netlinkSend(oneBuffer)},
		{unix.SYS_SENDTO, []test{ours}, netlinkSend(oneBuffer)},
		// MSG_EOR lets the trampoline's report pass, which nobody is yet there to answer.
		{unix.SYS_SENDMSG, []test{ours, masked(2, unix.MSG_EOR, 0)}, netlinkSend(messageBuffers)},
	}
}

// deviceRules traps the calls on descriptors that may be those of devices.
func deviceRules(s span) []rule {
	emptyPath := func(arg int) test { return masked(arg, unix.AT_EMPTY_PATH, unix.AT_EMPTY_PATH) }

	ours := between(0, s.First, s.Last)
	rules := []rule{
		{unix.SYS_WRITE, append(isShortMessage(), ours), (*supervisor).write},
		{unix.SYS_FSTAT, []test{ours}, fstat(1, statOf)},
		{unix.SYS_NEWFSTATAT, []test{ours, emptyPath(3)}, fstat(2, statOf)},
		{unix.SYS_STATX, []test{ours, emptyPath(2)}, fstat(4, statxOf)},
	}
	if s == everyNumber {
		return rules
	}
	for _, number := range append(legacyDupCalls, unix.SYS_DUP3) {
		rules = append(rules, rule{number, []test{ours}, (*supervisor).dupTo})
	}
	return append(rules,
		rule{unix.SYS_DUP, []test{ours}, dup(0)},
		rule{unix.SYS_FCNTL, []test{ours, equal(1, unix.F_DUPFD)}, dup(0)},
		rule{unix.SYS_FCNTL, []test{ours, equal(1, unix.F_DUPFD_CLOEXEC)}, dup(unix.O_CLOEXEC)})
}

// rules traps a call on a path whatever its directory descriptor, which Linux
// ignores if the path is absolute.
func (pc pathCall) rules(files Files) []rule {
	switch {
	case files == Trap && pc.atFlags != 0:
		// With AT_EMPTY_PATH and a descriptor, the call is how libc does fstat.
		return []rule{
			{pc.number, []test{equal(0, unix.AT_FDCWD)}, pc.trapped},
			{pc.number, []test{masked(pc.atFlags, unix.AT_EMPTY_PATH, 0)}, pc.trapped},
		}
	case files == Trap:
		return []rule{{pc.number, nil, pc.trapped}}
	case pc.opens:
		// Every file is real, and only the nodes need us. Little else is opened like this.
		return []rule{{pc.number, []test{masked(pc.path+1, unix.O_ACCMODE|unix.O_CREAT, unix.O_RDWR)}, pc.nodeOnly}}
	}
	return nil
}

func allPathCalls() []pathCall { return slices.Concat(pathCalls, legacyPathCalls) }

// pathCalls are the calls that look at a file by its name.
var pathCalls = []pathCall{
	{number: unix.SYS_OPENAT, path: 1, opens: true, serve: openPath},
	{number: unix.SYS_NEWFSTATAT, path: 1, atFlags: 3, serve: statPath(2, flagsIn(3), statOf)},
	{number: unix.SYS_STATX, path: 1, atFlags: 2, serve: statPath(4, flagsIn(2), statxOf)},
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

// Package procfs gets past the check that Linux makes on those who reach into a
// process, through /proc/PID or a call such as ptrace: their user and group must be
// the process's own. Root is exempt only with CAP_SYS_PTRACE, which Docker withholds.
package procfs

import (
	"errors"
	"io/fs"
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// Retry calls try, which reaches into the process whose /proc/PID is dirFD. If that
// is forbidden and we are root, it tries again as the process's user.
func Retry(dirFD int, try func() error) error {
	err := try()
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	var owner unix.Stat_t
	if unix.Geteuid() != 0 || unix.Fstat(dirFD, &owner) != nil {
		return err
	}
	return asOwner(&owner, try)
}

// RetryPID is Retry for a process or a thread that is known by its ID.
func RetryPID(pid int, try func() error) error {
	err := try()
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	var owner unix.Stat_t
	if unix.Geteuid() != 0 || unix.Stat("/proc/"+strconv.Itoa(pid), &owner) != nil {
		return err
	}
	return asOwner(&owner, try)
}

func asOwner(owner *unix.Stat_t, try func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer restoreDumpable(wasDumpable())

	realGID, effectiveGID, realUID := unix.Getgid(), unix.Getegid(), unix.Getuid()
	setThreadIDs(unix.SYS_SETRESGID, int(owner.Gid), int(owner.Gid))
	defer setThreadIDs(unix.SYS_SETRESGID, realGID, effectiveGID)
	setThreadIDs(unix.SYS_SETRESUID, int(owner.Uid), int(owner.Uid))
	defer setThreadIDs(unix.SYS_SETRESUID, realUID, 0)
	return try()
}

// setThreadIDs changes the real and effective IDs of this thread alone, where
// package unix would change every thread's. The saved ID stays, which lets the
// thread change back and keeps the other user from tracing it. Without CAP_SETUID
// nothing changes, and the caller's attempt then fails as it did before.
func setThreadIDs(call uintptr, realID, effectiveID int) {
	const unchanged = ^uintptr(0)
	unix.RawSyscallNoError(call, uintptr(realID), uintptr(effectiveID), unchanged)
}

// wasDumpable reports whether we were dumpable before any change of user.
var wasDumpable = sync.OnceValue(func() bool {
	dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0) // cannot fail
	return dumpable == 1
})

// restoreDumpable undoes a side effect of a change of user: Linux closes the whole
// process's /proc/PID, through which programs enter our directories.
func restoreDumpable(dumpable bool) {
	if dumpable {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0) // cannot fail
	}
}

package launch

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

// The forerunners of dup3 and the *at calls, which C libraries still make here.
var (
	legacyDupCalls  = []uint32{unix.SYS_DUP2}
	legacyPathCalls = []pathCall{
		{number: unix.SYS_OPEN, opens: true, serve: openPath},
		{number: unix.SYS_STAT, serve: statPath(1, fixedFlags(0), statOf)},
		{number: unix.SYS_LSTAT, serve: statPath(1, fixedFlags(unix.AT_SYMLINK_NOFOLLOW), statOf)},
		{number: unix.SYS_ACCESS, serve: accessPath},
		{number: unix.SYS_READLINK, serve: readLink},
	}
)

func setResult(registers *unix.PtraceRegs, result int64) { registers.Rax = uint64(result) }

package launch

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

// This architecture has only dup3 and the *at calls.
var (
	legacyDupCalls  []uint32
	legacyPathCalls []pathCall
)

func setResult(registers *unix.PtraceRegs, result int64) { registers.Regs[0] = uint64(result) }

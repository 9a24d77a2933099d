//go:build !amd64 && !arm64

package launch

import "golang.org/x/sys/unix"

// checkArchitecture refuses these architectures, so the names only let rxed build.

const nativeArch = 0

var (
	legacyDupCalls  []uint32
	legacyPathCalls []pathCall
)

func setResult(*unix.PtraceRegs, int64) {}

package launch

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
)

// A rule traps the calls of one number that pass all its tests.
type rule struct {
	number uint32
	tests  []test
	serve  func(*supervisor, *call) reply
}

// A test passes if the low half of an argument, masked, is within a range.
type test struct {
	arg             int
	mask, low, high uint32
}

func equal(arg int, value int32) test { return test{arg, math.MaxUint32, uint32(value), uint32(value)} }

func (r rule) matches(c *call) bool {
	if c.number != r.number {
		return false
	}
	for _, t := range r.tests {
		if v := uint32(c.args[t.arg]) & t.mask; v < t.low || v > t.high {
			return false
		}
	}
	return true
}

// nativeArch is the only ABI that is trapped. Programs of another run as ever,
// and see no device.
var nativeArch = map[string]uint32{
	"amd64": unix.AUDIT_ARCH_X86_64,
	"arm64": unix.AUDIT_ARCH_AARCH64,
	"s390x": unix.AUDIT_ARCH_S390X,
}[runtime.GOARCH]

// compile returns the filter. It looks at arguments only after the number has
// matched, which lets the kernel skip it for every other call.
func compile(rules []rule) []bpf.Instruction {
	var data seccompData
	load := func(offset uintptr) bpf.Instruction { return bpf.LoadAbsolute{Off: uint32(offset), Size: 4} }
	lowHalves := unsafe.Offsetof(data.args)
	if cpu.IsBigEndian {
		lowHalves += 4
	}
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}

	program := []bpf.Instruction{load(unsafe.Offsetof(data.arch)), bpf.JumpIf{Cond: bpf.JumpEqual, Val: nativeArch, SkipTrue: 1}, allow}
	for _, r := range rules {
		const testLen = 4
		toNextRule := uint8(len(r.tests)*testLen + 1)
		program = append(program,
			load(unsafe.Offsetof(data.number)),
			bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: r.number, SkipTrue: toNextRule})
		for _, t := range r.tests {
			toNextRule -= testLen
			program = append(program,
				load(lowHalves+uintptr(t.arg)*unsafe.Sizeof(data.args[0])),
				bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: t.mask},
				bpf.JumpIf{Cond: bpf.JumpLessThan, Val: t.low, SkipTrue: toNextRule + 1},
				bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: t.high, SkipTrue: toNextRule})
		}
		program = append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF})
	}
	return append(program, allow)
}

// installFilter filters the calling thread, and returns the listener.
func installFilter(rules []rule) (int, error) {
	raw, err := bpf.Assemble(compile(rules))
	if err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	// Without WAIT_KILLABLE_RECV, a signal could abandon a verb that is half done.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	install := func() (uintptr, unix.Errno) {
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
		return fd, errno
	}
	fd, errno := install()
	// Only the unprivileged must give up setuid programs.
	if errno == unix.EACCES && unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == nil {
		fd, errno = install()
	}
	if errno != 0 {
		return 0, explainFilterFailure(errno)
	}
	return int(fd), nil
}

func explainFilterFailure(errno unix.Errno) error {
	switch errno {
	case unix.EBUSY:
		return advise(errors.New("cannot run inside another `rxed run`, or any sandbox that already listens to seccomp"),
			"Under `rxed run`, start the command directly: it sees that run's devices.")
	case unix.EINVAL, unix.ENOSYS:
		var host unix.Utsname
		_ = unix.Uname(&host) // cannot fail
		return advise(fmt.Errorf("this kernel (%s) lacks the seccomp notifications of Linux 5.19", unix.ByteSliceToString(host.Release[:])),
			"Use a newer kernel, outside any system call emulator such as gVisor or qemu-user.")
	default:
		return advise(fmt.Errorf("cannot install a seccomp filter: %w", errno), "Allow seccomp(2) in the profile of this container or service.")
	}
}

// advise adds a line that says what to do.
func advise(err error, advice string) error { return fmt.Errorf("%w\n%s", err, advice) }

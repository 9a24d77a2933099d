package launch

import (
	"math"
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

func between(arg, low, high int) test { return test{arg, math.MaxUint32, uint32(low), uint32(high)} }
func equal(arg, value int) test       { return between(arg, value, value) }

// masked passes if those bits of an argument that mask selects have the given value.
func masked(arg int, mask, value uint32) test { return test{arg, mask, value, value} }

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

// compile returns the filter. It looks at arguments only after the number has
// matched, which lets the kernel skip it for every other call. Programs of an ABI
// other than nativeArch run as ever, and see no device.
func compile(rules []rule) []bpf.Instruction {
	var data seccompData
	load := func(offset uintptr) bpf.Instruction { return bpf.LoadAbsolute{Off: uint32(offset), Size: 4} }
	lowHalves := unsafe.Offsetof(data.args)
	if cpu.IsBigEndian {
		lowHalves += 4
	}
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}

	program := []bpf.Instruction{
		load(unsafe.Offsetof(data.arch)), bpf.JumpIf{Cond: bpf.JumpEqual, Val: nativeArch, SkipTrue: 1}, allow,
	}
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
func installFilter(rules []rule) (listener int, mode waitMode, err error) {
	raw, err := bpf.Assemble(compile(rules))
	if err != nil {
		return 0, 0, err
	}
	program := &unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	kernel := hostRelease()
	mode = waitKillable
	if kernel.isBefore(6, 18) {
		mode = waitRacy
	}
	listener, errno := setFilter(program, unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errno == unix.EINVAL && !kernel.isBefore(5, 10) {
		mode = waitInterruptible
		listener, errno = setFilter(program, 0)
	}
	if errno != 0 {
		return 0, 0, explainFilterFailure(errno, kernel)
	}
	return listener, mode, nil
}

func setFilter(program *unix.SockFprog, flags uintptr) (listener int, errno unix.Errno) {
	flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	seccomp := func() {
		var fd uintptr
		fd, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
			flags, uintptr(unsafe.Pointer(program)))
		listener = int(fd)
	}
	seccomp()
	// Only the unprivileged must give up setuid programs.
	if errno == unix.EACCES {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // if not, the next try fails too
		seccomp()
	}
	return listener, errno
}

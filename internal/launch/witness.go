package launch

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A witness tells whether a signal went to our whole process group, as those
// from the terminal do. The command then has it already, and would take a second
// as a second Ctrl-C. Go does not say who sent a signal, so the witness is an idle
// member of the group that blocks them all. Without a terminal there is none, and
// a nil witness has seen nothing.
type witness struct {
	pid    int
	socket int
}

func startWitness() *witness {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	unix.Close(terminal)
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(ends[1])

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all, previous := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &previous) // cannot fail
	last := os.Args[len(os.Args)-1]
	args := unsafe.StringData(os.Args[0])
	argsLen := uintptr(unsafe.Pointer(unsafe.StringData(last))) + uintptr(len(last)) - uintptr(unsafe.Pointer(args))
	pid := forkWitness(uintptr(ends[1]), unsafe.Slice(args, argsLen), &witnessName[0])
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil)
	if pid < 0 {
		unix.Close(ends[0])
		return nil
	}
	return &witness{pid: pid, socket: ends[0]}
}

var witnessName = []byte("signal-witness\x00")

// forkWitness returns only in the parent. The child has no runtime, and makes
// nothing but raw system calls. It has no exit signal, which hides it from wait.
//
//go:nosplit
//go:norace
func forkWitness(socket uintptr, args []byte, name *byte) int {
	pid, _, errno := unix.RawSyscall(unix.SYS_CLONE, 0, 0, 0)
	if errno != 0 {
		return -1
	}
	if pid != 0 {
		return int(pid)
	}
	// Whoever signals rxed by name must not hit the witness too.
	for i := range args {
		args[i] = 0
	}
	unix.RawSyscallNoError(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(name)), 0)
	unix.RawSyscallNoError(unix.SYS_CLOSE_RANGE, 0, socket-1, 0)
	unix.RawSyscallNoError(unix.SYS_CLOSE_RANGE, socket+1, uintptr(^uint32(0)), 0)
	var set uint64
	var now unix.Timespec
	for {
		n, _ := unix.RawSyscallNoError(unix.SYS_READ, socket, uintptr(unsafe.Pointer(&set)), sigsetSize)
		if n != sigsetSize {
			unix.RawSyscallNoError(unix.SYS_EXIT_GROUP, 0, 0, 0)
		}
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT,
			uintptr(unsafe.Pointer(&set)), 0, uintptr(unsafe.Pointer(&now)), sigsetSize, 0, 0)
		if errno != 0 {
			set = 0
		}
		unix.RawSyscallNoError(unix.SYS_WRITE, socket, uintptr(unsafe.Pointer(&set)), sigsetSize)
	}
}

// saw reports whether the witness got sig since it was last asked. The kernel
// signals a group's newest members first, so it has it before we do.
func (w *witness) saw(sig unix.Signal) bool {
	set := uint64(1) << (sig - 1)
	if w == nil || unix.Send(w.socket, bytesOf(&set), unix.MSG_NOSIGNAL) != nil {
		return false
	}
	n, _ := unix.Read(w.socket, bytesOf(&set))
	return n == sigsetSize && set != 0
}

func (w *witness) is(pid int) bool { return w != nil && w.pid == pid }

func (w *witness) close() {
	if w != nil {
		unix.Close(w.socket)
		_ = unix.Kill(w.pid, unix.SIGKILL) // it is ours until we reap it
		_, _ = unix.Wait4(w.pid, nil, unix.WCLONE, nil)
	}
}

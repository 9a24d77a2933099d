package launch

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/sysfs"
)

// checkHost says why no command can run here, if that shows without trying.
func checkHost() error {
	if unix.Access(sysfs.SocketFile, unix.F_OK) == nil {
		return advise(errors.New("cannot run inside another `rxed run`"),
			"Under `rxed run`, start the command directly: it sees that run's devices.")
	}
	return checkArchitecture(runtime.GOARCH)
}

// checkArchitecture says why programs of an architecture cannot use a device, if they cannot.
func checkArchitecture(goarch string) error {
	const advice = "Run the program on amd64 or arm64. The Go API and `rxed decode` do work here."
	switch goarch {
	case "amd64", "arm64":
		return nil
	case "s390x":
		return advise(errors.New("on s390x, libmlx5 rings doorbells with PCI instructions, "+
			"which reach only a real card"), advice)
	}
	return advise(fmt.Errorf("rxed cannot trap the system calls of %s", goarch), advice)
}

// A release is a kernel's version, as uname -r prints it.
type release string

func hostRelease() release {
	var host unix.Utsname
	_ = unix.Uname(&host) // cannot fail
	return release(unix.ByteSliceToString(host.Release[:]))
}

func (r release) isBefore(major, minor int) bool {
	var ownMajor, ownMinor int
	_, _ = fmt.Sscanf(string(r), "%d.%d", &ownMajor, &ownMinor) // zeros are the cautious answer
	return ownMajor < major || ownMajor == major && ownMinor < minor
}

// explainFilterFailure says why seccomp(2) refused our filter, and what to do.
func explainFilterFailure(errno unix.Errno, kernel release) error {
	switch errno {
	case unix.EBUSY:
		return explainTakenListener(kernel)
	case unix.EINVAL, unix.ENOSYS:
		return advise(fmt.Errorf("this kernel (%s) lacks the seccomp notifications of Linux 5.10", kernel),
			"Use a newer kernel, outside any system call emulator such as gVisor or qemu-user.")
	}
	return advise(fmt.Errorf("cannot install a seccomp filter: %w", errno),
		"Allow seccomp(2) in the profile of this container or service.")
}

func explainTakenListener(kernel release) error {
	const leaveMirroredMode = "set networkingMode=nat under [wsl2] in .wslconfig, and run `wsl --shutdown`."
	if strings.Contains(string(kernel), "microsoft") {
		return advise(errors.New("WSL listens to this process's seccomp notifications, and Linux allows one listener"),
			"WSL does that unless its networking is NAT: "+leaveMirroredMode)
	}
	return advise(errors.New("another program listens to this process's seccomp notifications, and Linux allows one"),
		"Start rxed outside the sandbox that does. Under WSL 2, "+leaveMirroredMode)
}

// advise adds a line that says what to do.
func advise(err error, advice string) error { return fmt.Errorf("%w\n%s", err, advice) }

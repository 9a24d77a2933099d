package launch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// trampolineName is the argv[0] under which this program runs again, in the
// process that will become the command. Go runs no code between fork and exec.
const trampolineName = "rxed-trampoline"

// An init function runs on the main thread alone. Filters, capabilities and the
// parent-death signal belong to a thread, and must be those of the one that execs.
func init() {
	if len(os.Args) > 1 && os.Args[0] == trampolineName {
		os.Exit(trampoline(os.Args[1], os.Args[2:]))
	}
}

func trampoline(encoded string, args []string) int {
	var p plan
	if json.Unmarshal([]byte(encoded), &p) != nil {
		return ExitFailed
	}
	unix.CloseOnExec(p.Socket)
	if err := p.prepare(); err != nil {
		_ = unix.Send(p.Socket, []byte(err.Error()), unix.MSG_NOSIGNAL) // fails only if nobody is left to tell
		return ExitFailed
	}
	if n, _ := unix.Read(p.Socket, make([]byte, 1)); n != 1 {
		return ExitFailed
	}

	err := execute(args)
	fmt.Fprintf(os.Stderr, "rxed: cannot run %q: %v\n", args[0], err)
	if errors.Is(err, unix.ENOENT) {
		return ExitNotFound
	}
	return ExitCannotExecute
}

func (p plan) prepare() error {
	defer unix.Umask(unix.Umask(filesUmask))
	if p.Files == Namespace {
		m, err := stageMounts(p)
		if err != nil {
			return err
		}
		// The launcher writes the device's files while we mount.
		if err := p.report(m.root, 0); err != nil {
			return err
		}
		if err := m.graft(); err != nil {
			return fmt.Errorf("cannot mount the device's files (%w); use --files trap", err)
		}
	}
	if p.Unmaps {
		reserveHeap()
	}
	listener, mode, err := installFilter(p.rules())
	if err != nil {
		return err
	}
	if p.OwnUsers {
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return os.NewSyscallError("capset", err)
		}
	}
	return p.report(listener, byte(mode))
}

func (p plan) report(fd int, detail byte) error {
	err := unix.Sendmsg(p.Socket, []byte{detail}, unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL|unix.MSG_EOR)
	return os.NewSyscallError("sendmsg", err)
}

// execute is execvp(3), from which exec.LookPath differs: it does not tell a
// file that is missing from one that may not be executed.
func execute(args []string) error {
	if args[0] == "" || strings.Contains(args[0], "/") {
		return executeFile(args[0], args)
	}
	var failure error = unix.ENOENT
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("PATH"), "/bin:/usr/bin")) {
		err := executeFile(cmp.Or(dir, ".")+"/"+args[0], args)
		switch {
		case errors.Is(err, unix.EACCES):
			failure = err
		case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR):
			return err
		}
	}
	return failure
}

func executeFile(path string, args []string) error {
	err := syscall.Exec(path, args, os.Environ())
	if errors.Is(err, unix.ENOEXEC) {
		const shell = "/bin/sh"
		return syscall.Exec(shell, append([]string{shell, path}, args[1:]...), os.Environ())
	}
	return err
}

// Package harness runs unmodified programs on rxed for the black-box tests.
//
// A test makes a Host, a network namespace whose programs run without
// privilege. On it the test opens a Session, which is one `rxed run`, or boots
// a Guest, which has Linux's Soft-RoCE. Each of the three is a Shell that starts
// programs. Every wait has a deadline, whatever still runs when the test ends
// is killed, and a failed test logs all that its programs wrote.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// enteredEnv marks the copy of the test binary that runs in a user namespace.
const enteredEnv = "RXED_TEST_IN_USERNS"

// adminCaps are what making, configuring and pinging in a network namespace takes.
var adminCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW}

// workDir holds the built programs and each Host's directory.
var workDir string

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	run := runTests
	if os.Geteuid() != 0 && os.Getenv(enteredEnv) == "" {
		run = rerunInUserNamespace
	}
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	syscall.Umask(0o022) // programs are built by root and run by nobody
	if workDir, err = os.MkdirTemp("/tmp", "rxed-test-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(workDir)
	if err := errors.Join(os.Chmod(workDir, 0o755), os.Mkdir(binDir(), 0o755)); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// rerunInUserNamespace lets an ordinary user make network namespaces. The
// user's IDs stay the same, and Host keeps the capabilities from its programs.
func rerunInUserNamespace(*testing.M) (int, error) {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), enteredEnv+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: adminCaps,
		Pdeathsig:   syscall.SIGKILL,
	}
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return 0, fmt.Errorf("the tests need root or a user namespace; scripts/test sees to that: %w", err)
	}
	return cmd.ProcessState.ExitCode(), nil
}

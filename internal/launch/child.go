package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/sysfs"
)

// A plan tells the trampoline what to set up.
type plan struct {
	Files    Files
	Devices  int
	Grafts   []string
	Reserved reserved
	// IsRank is set if an MPI process manager outside the run has started it.
	IsRank bool
	// Unmaps traps the calls that take pages away.
	Unmaps bool
	// Socket is the trampoline's end of the line to the launcher.
	Socket int
	// OwnUsers is set in a user namespace of our own making.
	OwnUsers bool
}

func newPlan(files Files, devices []sysfs.Device, anyDescriptor bool) plan {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail
	p := plan{
		Files: files, Devices: len(devices), Grafts: sysfs.Grafts(devices), Reserved: reserveDescriptors(limit.Max),
	}
	if anyDescriptor {
		p.Reserved.Devices = []span{everyNumber}
	}
	return p
}

// child is the launcher's side of the trampoline. The trampoline reports twice,
// each time with a descriptor or the text of an error: in a namespace with the
// directory for the device's files, and then with the seccomp listener and its
// waitMode. It runs the command when it is released.
type child struct {
	plan   plan
	pid    int
	socket int
	root   *os.File
}

// startChild starts the trampoline and settles the way in which files appear.
func startChild(p plan, c Command) (*child, error) {
	if err := checkHost(); err != nil {
		return nil, err
	}
	p.IsRank = isRank(c.Env)
	asked := p.Files
	p.OwnUsers = !mayMount()
	// A user namespace would cost root its power over other users' files.
	if asked == Namespace || asked == Auto && (!p.OwnUsers || os.Geteuid() != 0) {
		p.Files = Namespace
		child, err := spawn(p, c)
		if err == nil {
			return child, nil
		}
		if asked == Namespace {
			return nil, fmt.Errorf("this host allows no private mount namespace (%w); use --files trap", err)
		}
	}
	p.Files, p.OwnUsers = Trap, false
	return spawn(p, c)
}

func mayMount() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
}

func spawn(p plan, c Command) (*child, error) {
	// The far end is inherited under its own number, and so displaces none of
	// the descriptors that we inherited for the command.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(ends[0])
	p.Socket = ends[1]
	encoded, err := json.Marshal(p)
	child := &child{plan: p, socket: ends[0]}
	if err == nil {
		args := append([]string{trampolineName, string(encoded)}, c.Args...)
		child.pid, err = syscall.ForkExec("/proc/self/exe", args,
			&syscall.ProcAttr{Env: c.Env, Files: []uintptr{0, 1, 2}, Sys: p.processAttributes()})
		err = os.NewSyscallError("clone", err)
	}
	unix.Close(ends[1])
	if err == nil && p.Files == Namespace {
		child.root, _, err = child.receive()
	}
	if err != nil {
		child.close()
		return nil, err
	}
	return child, nil
}

func (p plan) processAttributes() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	if p.Files == Namespace {
		attr.Cloneflags = unix.CLONE_NEWNS
	}
	if p.OwnUsers {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	return attr
}

// receive returns the next report. After a failure the child is gone.
func (c *child) receive() (file *os.File, detail byte, err error) {
	text, control := make([]byte, 1024), make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := unix.Recvmsg(c.socket, text, control, unix.MSG_CMSG_CLOEXEC)
	if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "trampoline"), text[0], nil
		}
	}
	switch {
	case err != nil:
		err = os.NewSyscallError("recvmsg", err)
	case n == 0:
		err = errors.New("the command was killed before it could start")
	default:
		err = errors.New(string(text[:n]))
	}
	return nil, 0, errors.Join(err, c.abort())
}

func (c *child) awaitListener() (*listener, error) {
	file, mode, err := c.receive()
	if err != nil {
		return nil, err
	}
	return newListener(file, waitMode(mode)), nil
}

// release lets the command start. Should the child be dead, waiting tells.
func (c *child) release() { _ = unix.Send(c.socket, []byte{0}, unix.MSG_NOSIGNAL) }

// abort ends a child that has not been released.
func (c *child) abort() error {
	if err := unix.Kill(c.pid, unix.SIGKILL); err != nil {
		return os.NewSyscallError("kill", err)
	}
	_, err := unix.Wait4(c.pid, nil, 0, nil)
	return os.NewSyscallError("wait4", err)
}

func (c *child) close() {
	unix.Close(c.socket)
	if c.root != nil {
		c.root.Close()
	}
}

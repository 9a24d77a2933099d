package uverbs

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
)

var errOldLibrary = &diag.Reason{
	Name: "library_too_old", Errno: syscall.EOPNOTSUPP,
	Fix: "use the libibverbs and libmlx5 of rdma-core 30 or later, which Debian 11 and Ubuntu 22.04 have",
}

// oldCommands names the verbs that a library sends as commands only if it is from
// before rdma-core 30. rxed serves them as the methods that replaced those.
var oldCommands = map[abi.Command]string{
	abi.CmdGetContext:                 openDevice,
	abi.CmdCreateQP:                   "ibv_create_qp",
	abi.CmdCreateQP | abi.CmdExtended: "ibv_create_qp",
	abi.CmdCreateSRQ:                  "ibv_create_srq",
	abi.CmdCreateXRCSRQ:               "ibv_create_srq_ex",
}

func unknownCommand(cmd abi.Command) verb {
	if name, isOld := oldCommands[cmd]; isOld {
		return refusal(name, errOldLibrary.Because("the program sent command %#x, as rdma-core did before 30", cmd))
	}
	return refusal("ioctl", errUnsupported.Because("rxed does not know command %#x", cmd))
}

package check

import "golang.org/x/sys/unix"

// legacyWaitCalls are those that newer architectures lack.
var legacyWaitCalls = map[int]string{unix.SYS_POLL: callPoll, unix.SYS_EPOLL_WAIT: callEpoll}

//go:build amd64 || s390x

package launch

import "golang.org/x/sys/unix"

// legacyPathCalls are the forerunners of the *at calls, which musl and older
// versions of glibc still make.
var legacyPathCalls = []pathCall{
	{number: unix.SYS_OPEN, opens: true, serve: openPath},
	{number: unix.SYS_STAT, serve: statPath(1, fixedFlags(0), statOf)},
	{number: unix.SYS_LSTAT, serve: statPath(1, fixedFlags(unix.AT_SYMLINK_NOFOLLOW), statOf)},
	{number: unix.SYS_ACCESS, serve: accessPath},
	{number: unix.SYS_READLINK, serve: readLink},
}

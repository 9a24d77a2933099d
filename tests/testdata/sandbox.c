/*
 * sandbox old_kernel|listening|container COMMAND...
 * Runs a command on which system calls fail as they do in such a place.
 */
#include "verbs.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* refuse fails the calls of one number: those whose argument has one of bits, or all if bits is 0. */
static void refuse(int number, int arg, uint32_t bits, int err)
{
	size_t low_half = offsetof(struct seccomp_data, args[arg]) + (BYTE_ORDER == BIG_ENDIAN ? 4 : 0);
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, low_half),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, bits ? 1 : 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | err),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(code), code }));
}

int main(int argc, char **argv)
{
	CHECK(argc > 2);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	if (!strcmp(argv[1], "old_kernel")) {
		const uint32_t wait_killable_recv = 1 << 5;

		refuse(SYS_seccomp, 1, wait_killable_recv, EINVAL);
	} else if (!strcmp(argv[1], "listening")) {
		/* As WSL does. A listener counts while it is open, so the command inherits it. */
		struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
		int fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
				 &(struct sock_fprog){ 1, &allow });

		CHECK(dup(fd) >= 0);
	} else {
		/* What Docker's default profile keeps from a container with no added capability. */
		refuse(SYS_clone, 0, CLONE_NEWUSER | CLONE_NEWNS, EPERM);
		refuse(SYS_clone3, 0, 0, ENOSYS);
		refuse(SYS_unshare, 0, 0, EPERM);
		refuse(SYS_mount, 0, 0, EPERM);
		refuse(SYS_pidfd_getfd, 0, 0, EPERM);
		refuse(SYS_kcmp, 0, 0, EPERM);
	}
	OK(execvp(argv[2], argv + 2));
}

/*
 * The machine's floor for a card in another process: the Gbit/s at which one
 * thread reads 64 KiB from a process and writes them back to it.
 */
#include "../../testdata/verbs.h"

#include <signal.h>
#include <sys/uio.h>

int main(void)
{
	enum { SIZE = 64 << 10, ROUNDS = 20000 };
	static uint8_t ours[SIZE], source[SIZE], target[SIZE];
	struct iovec local = { ours, SIZE }, from = { source, SIZE }, to = { target, SIZE };

	fill(source, SIZE, 1);
	pid_t child = fork();

	if (child == 0)
		return pause();
	double start = now();

	for (int i = 0; i < ROUNDS; i++) {
		CHECK_EQ(process_vm_readv(child, &local, 1, &from, 1, 0), SIZE);
		CHECK_EQ(process_vm_writev(child, &local, 1, &to, 1, 0), SIZE);
	}
	printf("%f\n", 8e-9 * SIZE * ROUNDS / (now() - start));
	return kill(child, SIGKILL);
}

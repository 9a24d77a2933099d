/*
 * The machine's floor for latency through a card in another process. Two programs
 * poll and never yield, as perftest's do. A third has no protocol at all: at a
 * doorbell it reads a word from one and writes it to the other. Prints the median
 * microseconds of one way, with whichever length of nap serves best.
 */
#include "../../testdata/verbs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MAX_ROUNDS = 2000, NICE = 5 };

static const double longest_trial = 0.2, spin = 4e-6;
static volatile long posted, received; /* each poller has its own */
static struct shared {
	struct { _Alignas(64) atomic_bool rung; } doorbells[2];
	atomic_int rounds;
	double times[MAX_ROUNDS];
} *shared;

static void post(int side, long word)
{
	posted = word;
	shared->doorbells[side].rung = true;
}

static pid_t start_poller(int side)
{
	pid_t pid = fork();

	if (pid)
		return pid;
	alarm(DEADLINE_S);
	CHECK(nice(NICE) != -1);
	for (long round = 1; round <= MAX_ROUNDS; round++) {
		double start = now();

		if (side == 0)
			post(side, round);
		while (received != round)
			;
		if (side == 1) {
			post(side, round);
		} else {
			shared->times[round - 1] = now() - start;
			shared->rounds = round;
		}
	}
	_exit(pause());
}

static bool relay(const int memory[2])
{
	long word;

	for (int side = 0; side < 2; side++)
		if (shared->doorbells[side].rung) {
			shared->doorbells[side].rung = false;
			CHECK_EQ(pread(memory[side], &word, sizeof(word), (off_t)&posted), sizeof(word));
			CHECK_EQ(pwrite(memory[!side], &word, sizeof(word), (off_t)&received), sizeof(word));
			return true;
		}
	return false;
}

static int by_value(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double trial(long nap_us)
{
	pid_t pids[2];
	int memory[2];
	char path[32];

	memset(shared, 0, sizeof(*shared));
	for (int side = 0; side < 2; side++) {
		pids[side] = start_poller(side);
		snprintf(path, sizeof(path), "/proc/%d/mem", pids[side]);
		memory[side] = open(path, O_RDWR);
	}
	for (double end = now() + longest_trial; shared->rounds < MAX_ROUNDS && now() < end;) {
		/* The poller on another core answers at once. The one on ours needs a nap. */
		if (relay(memory))
			for (double until = now() + spin; !relay(memory) && now() < until;)
				;
		usleep(nap_us);
	}
	for (int side = 0; side < 2; side++) {
		OK(kill(pids[side], SIGKILL));
		CHECK_EQ(waitpid(pids[side], NULL, 0), pids[side]);
		OK(close(memory[side]));
	}
	qsort(shared->times, shared->rounds, sizeof(double), by_value);
	/* Too short a nap gives a good median, but most of the time goes in waits for a core. */
	return shared->rounds == MAX_ROUNDS ? shared->times[MAX_ROUNDS / 2] / 2 : longest_trial;
}

int main(void)
{
	double best = longest_trial;

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	OK(prctl(PR_SET_TIMERSLACK, 1));
	for (long nap_us = 2; nap_us <= 24; nap_us += 2) {
		double time = trial(nap_us);

		best = time < best ? time : best;
	}
	CHECK(best < longest_trial);
	printf("%f\n", best * 1e6);
}

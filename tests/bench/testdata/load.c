/* load WHAT N: the workloads that perftest lacks. Each prints one number. */
#include "../../testdata/verbs.h"

#include <sys/wait.h>

/* timed_write returns the seconds from the post of a WRITE to its completion. */
static double timed_write(struct end *a, struct end *b, uint32_t len)
{
	struct ibv_wc wc;
	double start = now();

	POST(a, IBV_WR_RDMA_WRITE, .sge = sge_of(a, 0, len), .to = remote_of(b, 0));
	while (!ibv_poll_cq(a->scq, 1, &wc))
		CHECK(now() < start + DEADLINE_S);
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	return now() - start;
}

/* add_qps connects n more QPs to themselves, and uses each once. */
static void add_qps(struct end e, int n)
{
	e.config.depth = 4;
	while (n--) {
		struct ibv_qp_init_attr attr = qp_init_attr(&e);

		e.qp = CHECK(ibv_create_qp(e.pd, &attr));
		connect_to(&e, address_of(&e));
		timed_write(&e, &e, 8);
	}
}

static int compare(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

/* The median microseconds of a WRITE, beside n idle QPs. */
static double latency(int n)
{
	static double times[5001];
	PAIR();

	add_qps(a, n);
	for (size_t i = 0; i < COUNT(times); i++)
		times[i] = timed_write(&a, &b, 8);
	qsort(times, COUNT(times), sizeof(*times), compare);
	return times[COUNT(times) / 2] * 1e6;
}

/* The longest milliseconds of n WRITEs that each follow a second's rest. */
static double first_post(int n)
{
	double longest = 0;
	PAIR();

	while (n--) {
		usleep(1000000 + n * 700);
		double took = timed_write(&a, &b, 8);

		longest = took > longest ? took : longest;
	}
	return longest * 1e3;
}

/* Holds a device open until it is killed. */
static double idle(int n)
{
	PAIR();

	timed_write(&a, &b, 8);
	fputs("ready\n", stderr);
	return pause();
}

/* The rest give milliseconds. */

static double qps(int n)
{
	struct end e = open_end(0, CONFIG());
	double start = now();

	add_qps(e, n);
	return (now() - start) * 1e3;
}

static double mrs(int n)
{
	PAIR();
	double start = now();

	while (n--)
		b.mr = CHECK(ibv_reg_mr(b.pd, b.buf, PAGE, ALL_ACCESS));
	timed_write(&a, &b, 8);
	return (now() - start) * 1e3;
}

static double message(int n)
{
	PAIR(.size = n, .mtu = IBV_MTU_4096);

	fill(a.buf, n, 1);
	memset(b.buf, 0, n);
	double took = timed_write(&a, &b, n);

	OK(memcmp(a.buf, b.buf, n));
	return took * 1e3;
}

static double clients(int n)
{
	double start = now();
	int all_ready[2], status;
	char none;

	OK(pipe(all_ready));
	for (int i = 0; i < n; i++) {
		if (fork())
			continue;
		PAIR();

		close(all_ready[1]);
		CHECK_EQ(read(all_ready[0], &none, 1), 0);
		/* Clients that polled would measure each other's use of the cores. */
		for (int round = 0; round < 100; round++) {
			struct ibv_cq *cq;
			void *context;

			OK(ibv_req_notify_cq(a.scq, 0));
			POST(&a, IBV_WR_RDMA_READ, .id = round);
			OK(ibv_get_cq_event(a.scq->channel, &cq, &context));
			EXPECT_OK(cq, round);
		}
		exit(0);
	}
	close(all_ready[1]);
	while (wait(&status) > 0)
		OK(status);
	return (now() - start) * 1e3;
}

int main(int argc, char **argv)
{
#define NAMED(run) { #run, run }
	const struct {
		const char *name;
		double (*run)(int);
	} loads[] = { NAMED(latency), NAMED(first_post), NAMED(idle), NAMED(qps), NAMED(mrs), NAMED(message), NAMED(clients) };

	for (size_t i = 0; argc == 3 && i < COUNT(loads); i++)
		if (!strcmp(argv[1], loads[i].name))
			return printf("%f\n", loads[i].run(atoi(argv[2]))) < 0;
	FAIL("usage: load WHAT N");
}

/*
 * Numbered 8-byte messages, posted one by one as fast as the queue allows. The driver then
 * changes its doorbell records while the card reads them, and some processors tear that read.
 */
#include "cases.h"
#include <sched.h>

/* It goes on for both: past the wrap of a 16-bit count, and long enough to meet a torn read. */
enum { DEPTH = 1024, AT_LEAST = 70000 };
static const double AT_LEAST_S = 0.5;

static size_t slot(uint64_t n) { return n % DEPTH * 8; }
static uint64_t *word(struct end *e, uint64_t n) { return (uint64_t *)(e->buf + slot(n)); }

/* take polls the completions that have come, which must be those from *next on. */
static int take(struct ibv_cq *cq, uint64_t *next)
{
	struct ibv_wc wc[16];
	int count = ibv_poll_cq(cq, COUNT(wc), wc);

	CHECK(count >= 0);
	for (int i = 0; i < count; i++) {
		CHECK_EQ(wc[i].status, IBV_WC_SUCCESS);
		CHECK_EQ(wc[i].wr_id, (*next)++);
	}
	return count;
}

static void stream(enum ibv_wr_opcode op)
{
	PAIR(.depth = DEPTH, .cqe = DEPTH, .rnr_retry = 0);
	struct end *from = op == IBV_WR_RDMA_READ ? &b : &a, *to = op == IBV_WR_RDMA_READ ? &a : &b;
	uint64_t posted = 0, sent = 0, received = 0, checked = 0;
	double start = now(), progress = start;

	for (bool more = true; more || checked < posted;) {
		for (; more && posted - checked < DEPTH; posted++) {
			*word(from, posted) = ~posted;
			if (op == IBV_WR_SEND)
				post_recv(&b, posted, sge_of(&b, slot(posted), 8));
			POST(&a, op, .id = posted, .sge = sge_of(&a, slot(posted), 8), .to = remote_of(&b, slot(posted)));
		}
		if (take(a.scq, &sent) + take(b.rcq, &received) > 0)
			progress = now();
		else if (now() > progress + DEADLINE_S)
			FAIL("request %lu of %lu never completed", checked, posted);
		else
			sched_yield();
		for (; checked < sent && (op != IBV_WR_SEND || checked < received); checked++)
			CHECK_EQ(*word(to, checked), ~checked);
		more = posted < AT_LEAST || progress < start + AT_LEAST_S;
	}
}

CASE(writes) { stream(IBV_WR_RDMA_WRITE); }
CASE(sends) { stream(IBV_WR_SEND); }
CASE(reads) { stream(IBV_WR_RDMA_READ); }

/* Checked traffic, for programs whose point lies elsewhere. */
#pragma once
#include "cases.h"

enum { LEN = 5000 };

static void transfer(struct end *a, struct end *b, unsigned seed)
{
	fill(a->buf, LEN, seed);
	post_recv(b, seed, sge_of(b, 0, LEN));
	POST(a, IBV_WR_SEND, .id = seed, .sge = sge_of(a, 0, LEN));
	EXPECT_OK(a->scq, seed);
	EXPECT_OK(b->rcq, seed);
	CHECK_FILLED(b->buf, LEN, seed);
}

static inline void traffic(void)
{
	PAIR(.size = 2 * PAGE);
	transfer(&a, &b, 1);
	close_end(&a);
	close_end(&b);
}

/*
 * TWINS(name, reason) { ... } makes two cases of one block: bug_name, which runs it with
 * `bug` set and first prints the reason that --check must give, and ok_name, which is correct.
 */
#pragma once
#include "cases.h"

#define TWINS(title, reason) \
	static void twins_##title(bool bug); \
	CASE(bug_##title) { puts(#reason); twins_##title(true); } \
	CASE(ok_##title) { twins_##title(false); } \
	static void twins_##title(bool bug)

static inline struct ibv_sge whole(const struct ibv_mr *mr)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr, mr->length, mr->lkey };
}

static inline struct remote remote_in(const struct ibv_mr *mr)
{
	return (struct remote){ (uintptr_t)mr->addr, mr->rkey };
}

/* A finding names this function as the one that registered the memory. */
__attribute__((noinline, unused)) static struct ibv_mr *pin(struct end *e, void *addr, size_t len)
{
	return CHECK(ibv_reg_mr(e->pd, addr, len, ALL_ACCESS | IBV_ACCESS_MW_BIND));
}

static inline void write_from(struct end *a, struct ibv_sge sge, struct remote to)
{
	POST(a, IBV_WR_RDMA_WRITE, .sge = sge, .to = to);
	EXPECT_OK(a->scq, 0);
}

/* Hundreds of QPs fail in the same way at once. Each must say so, and the device must go on. */
#include "many.h"

enum { QPS = 256, SIZE = 64 << 10 };

/* fail_all has every QP post the request that spoil makes of a sound one. */
static void fail_all(enum ibv_wr_opcode op, void (*spoil)(struct end *, struct request *), enum ibv_wc_status status)
{
	PAIR();
	struct end e = open_end(0, CONFIG(.depth = 1, .mtu = IBV_MTU_4096, .rnr_retry = 0));
	struct end *ends = many_ends(&e, QPS);
	struct request r = { op, .sge = sge_of(&e, 0, SIZE), .to = remote_of(&e, SIZE) };

	spoil(&e, &r);
	for (r.id = 0; r.id < QPS; r.id++)
		OK(try_post(&ends[r.id], r));
	expect_each(e.scq, QPS, status);
	transfer(&a, &b, 1);
}

static uint32_t stale_key(struct end *e)
{
	struct ibv_mr *mr = CHECK(ibv_reg_mr(e->pd, e->buf, e->config.size, ALL_ACCESS));
	uint32_t key = mr->lkey;

	OK(ibv_dereg_mr(mr));
	return key;
}

static void use_stale_lkey(struct end *e, struct request *r)
{
	r->sge.lkey = stale_key(e);
}

static void use_stale_rkey(struct end *e, struct request *r)
{
	r->to.rkey = stale_key(e);
}

static void unmap_source(struct end *e, struct request *r)
{
	OK(munmap(e->buf, SIZE));
}

static void post_no_receive(struct end *e, struct request *r)
{
}

CASE(stale_lkey)
{
	fail_all(IBV_WR_RDMA_WRITE, use_stale_lkey, IBV_WC_LOC_PROT_ERR);
}

CASE(unmapped_source)
{
	fail_all(IBV_WR_RDMA_WRITE, unmap_source, IBV_WC_LOC_PROT_ERR);
}

CASE(read_into_stale_lkey)
{
	fail_all(IBV_WR_RDMA_READ, use_stale_lkey, IBV_WC_LOC_PROT_ERR);
}

CASE(stale_rkey)
{
	fail_all(IBV_WR_RDMA_WRITE, use_stale_rkey, IBV_WC_REM_ACCESS_ERR);
}

CASE(no_receive)
{
	fail_all(IBV_WR_SEND, post_no_receive, IBV_WC_RNR_RETRY_EXC_ERR);
}

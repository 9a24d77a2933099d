/* The dynamically connected transport, through mlx5dv_create_qp. */
#include "cases.h"
#include <infiniband/mlx5dv.h>

enum { SIZE = 1 << 16, DEPTH = 64 };
static const uint64_t KEY = 0x1122334455667788;

struct target {
	struct end e;
	struct ibv_srq *srq;
};

struct initiator {
	struct end e;
	struct ibv_qp_ex *ex;
	struct mlx5dv_qp_ex *dv;
	uint16_t stream;
	uint64_t key;
};

static struct target open_target(int device)
{
	struct target t = { open_end(device, CONFIG(.size = SIZE)) };
	struct end *e = &t.e;

	t.srq = CHECK(ibv_create_srq(e->pd, &(struct ibv_srq_init_attr){ .attr = { DEPTH, 1 } }));

	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_DRIVER, .send_cq = e->rcq, .recv_cq = e->rcq, .srq = t.srq,
		.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = e->pd,
	};
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
		.dc_init_attr = { .dc_type = MLX5DV_DCTYPE_DCT, .dct_access_key = KEY },
	};
	struct ibv_qp_attr attr = qp_attr(e, (struct address){}); /* a DCT has no peer */

	replace_qp(e, mlx5dv_create_qp(e->ctx, &init, &dv));
	OK(modify(e, attr, IBV_QPS_INIT, INIT_MASK));
	OK(modify(e, attr, IBV_QPS_RTR, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER));
	CHECK(e->qp->qp_num);
	return t;
}

static void bring_up(struct end *e)
{
	struct ibv_qp_attr attr = qp_attr(e, (struct address){});

	OK(modify(e, attr, IBV_QPS_INIT, INIT_MASK & ~IBV_QP_ACCESS_FLAGS));
	OK(modify(e, attr, IBV_QPS_RTR, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU));
	OK(modify(e, attr, IBV_QPS_RTS, RTS_MASK));
}

/* With log_errored of -1 the DCI has no streams. */
static struct initiator open_initiator(int log_errored)
{
	struct initiator i = { open_end(0, CONFIG(.size = SIZE)), .key = KEY };
	struct end *e = &i.e;
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_DRIVER, .send_cq = e->scq, .recv_cq = e->scq, .sq_sig_all = 1,
		.cap = { .max_send_wr = DEPTH, .max_send_sge = 1 }, .pd = e->pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
				  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	};
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC | (log_errored < 0 ? 0 : MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS),
		.dc_init_attr = { .dc_type = MLX5DV_DCTYPE_DCI, .dci_streams = { 2, log_errored } },
	};

	replace_qp(e, mlx5dv_create_qp(e->ctx, &init, &dv));
	bring_up(e);
	i.ex = ibv_qp_to_qp_ex(e->qp);
	i.dv = mlx5dv_qp_ex_from_ibv_qp_ex(i.ex);
	return i;
}

static void post_to(struct initiator *i, struct target *t, struct request r)
{
	struct address peer = address_of(&t->e);
	struct ibv_ah_attr route = qp_attr(&i->e, peer).ah_attr;
	struct ibv_ah *ah = CHECK(ibv_create_ah(i->e.pd, &route));

	ibv_wr_start(i->ex);
	i->ex->wr_id = r.id;
	i->ex->wr_flags = IBV_SEND_SIGNALED;
	if (r.op == IBV_WR_SEND)
		ibv_wr_send(i->ex);
	else if (r.op == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(i->ex, r.to.rkey, r.to.addr);
	else if (r.op == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(i->ex, r.to.rkey, r.to.addr);
	else
		ibv_wr_atomic_fetch_add(i->ex, r.to.rkey, r.to.addr, r.compare_add);
	mlx5dv_wr_set_dc_addr_stream(i->dv, ah, peer.qpn, i->key, i->stream);
	ibv_wr_set_sge(i->ex, r.sge.lkey, r.sge.addr, r.sge.length);
	OK(ibv_wr_complete(i->ex));
	OK(ibv_destroy_ah(ah));
}
#define POST_TO(i, t, ...) post_to(i, t, (struct request){ __VA_ARGS__ })

static void post_srq(struct target *t, uint64_t id, size_t offset, uint32_t len)
{
	struct ibv_sge sge = sge_of(&t->e, offset, len);
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	OK(ibv_post_srq_recv(t->srq, &wr, &bad));
}

static void write_word(struct initiator *i, struct target *t, uint64_t id, uint32_t rkey)
{
	POST_TO(i, t, IBV_WR_RDMA_WRITE, .id = id, .sge = sge_of(&i->e, 0, 8), .to = { (uintptr_t)t->e.buf, rkey });
}

CASE(one_initiator_reaches_many_targets)
{
	enum { TARGETS = 4, LEN = 5000, BACK = SIZE / 2 };
	struct initiator i = open_initiator(-1);
	struct target t[TARGETS];

	for (int n = 0; n < TARGETS; n++) {
		t[n] = open_target(n);
		post_srq(&t[n], n, LEN, LEN);
		fill(i.e.buf + n * LEN, LEN, n);
	}
	/* Each request names another target than the last. */
	int id = 0;
	for (int n = 0; n < TARGETS; n++)
		POST_TO(&i, &t[n], IBV_WR_RDMA_WRITE, id++, sge_of(&i.e, n * LEN, LEN), .to = remote_of(&t[n].e, 0));
	for (int n = 0; n < TARGETS; n++)
		POST_TO(&i, &t[n], IBV_WR_SEND, id++, sge_of(&i.e, n * LEN, LEN));
	for (int n = 0; n < TARGETS; n++)
		POST_TO(&i, &t[n], IBV_WR_RDMA_READ, id++, sge_of(&i.e, BACK + n * LEN, LEN), .to = remote_of(&t[n].e, 0));
	for (int n = 0; n < id; n++)
		EXPECT_OK(i.e.scq, n);
	for (int n = 0; n < TARGETS; n++) {
		struct ibv_wc wc = EXPECT_OK(t[n].e.rcq, n);

		CHECK_EQ(wc.qp_num, t[n].e.qp->qp_num);
		CHECK_EQ(wc.src_qp, i.e.qp->qp_num);
		CHECK_FILLED(t[n].e.buf + LEN, LEN, n);
		CHECK_FILLED(i.e.buf + BACK + n * LEN, LEN, n);
	}
}

CASE(many_initiators_add_once_each)
{
	enum { INITIATORS = 8, ROUNDS = 32 };
	struct target t = open_target(1);
	struct initiator i[INITIATORS];

	for (int n = 0; n < INITIATORS; n++)
		i[n] = open_initiator(-1);
	for (int round = 0; round < ROUNDS; round++)
		for (int n = 0; n < INITIATORS; n++)
			POST_TO(&i[n], &t, IBV_WR_ATOMIC_FETCH_AND_ADD, round, sge_of(&i[n].e, 0, 8),
				.to = remote_of(&t.e, 0), .compare_add = 1);
	for (int n = 0; n < INITIATORS; n++)
		for (int round = 0; round < ROUNDS; round++)
			EXPECT_OK(i[n].e.scq, round);
	CHECK_EQ(*(uint64_t *)t.e.buf, INITIATORS * ROUNDS);
}

CASE(a_refusal_fails_the_initiator_and_not_the_target)
{
	struct initiator i = open_initiator(-1);
	struct target t = open_target(1);

	fill(i.e.buf, 8, 1);
	for (int wrong_key = 0; wrong_key < 2; wrong_key++) {
		i.key = KEY + wrong_key;
		write_word(&i, &t, 1, t.e.mr->rkey + !wrong_key);
		EXPECT_WC(i.e.scq, 1, IBV_WC_REM_ACCESS_ERR);
		CHECK_EQ(query(&i.e).qp_state, IBV_QPS_ERR);
		CHECK_ZERO(t.e.buf, 8);
		move_to(&i.e, IBV_QPS_RESET);
		bring_up(&i.e);
	}
	i.key = KEY;
	write_word(&i, &t, 2, t.e.mr->rkey);
	EXPECT_OK(i.e.scq, 2);
	CHECK_FILLED(t.e.buf, 8, 1);
	CHECK(!readable(t.e.ctx->async_fd, 0));
}

CASE(an_error_flushes_only_its_stream)
{
	struct initiator i = open_initiator(1);
	struct target t = open_target(1);
	uint32_t good = t.e.mr->rkey, bad = good + 1;
	struct { int stream; uint32_t rkey; int status; } requests[] = {
		{ 1, good, IBV_WC_SUCCESS }, { 1, bad, IBV_WC_REM_ACCESS_ERR }, { 1, good, IBV_WC_WR_FLUSH_ERR },
		{ 2, good, IBV_WC_SUCCESS }, { 1, good, IBV_WC_WR_FLUSH_ERR }, { 3, good, IBV_WC_SUCCESS },
		/* The second stream to fail takes the QP with it. */
		{ 2, bad, IBV_WC_REM_ACCESS_ERR }, { 3, good, IBV_WC_WR_FLUSH_ERR },
	};

	for (size_t n = 0; n < COUNT(requests); n++) {
		i.stream = requests[n].stream;
		write_word(&i, &t, n, requests[n].rkey);
	}
	for (size_t n = 0; n < COUNT(requests); n++)
		EXPECT_WC(i.e.scq, n, requests[n].status);
	CHECK_EQ(query(&i.e).qp_state, IBV_QPS_ERR);
}

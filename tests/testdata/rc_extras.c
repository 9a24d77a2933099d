/* What RC can be combined with: shared receive queues, draining, and memory windows. */
#include "cases.h"

static struct ibv_srq *share_receives(struct end *e, int posted)
{
	struct ibv_srq *srq = CHECK(ibv_create_srq(e->pd, &(struct ibv_srq_init_attr){ .attr = { 16, 1 } }));
	struct ibv_qp_init_attr attr = qp_init_attr(e);

	attr.srq = srq;
	replace_qp(e, ibv_create_qp(e->pd, &attr));
	for (int i = 0; i < posted; i++) {
		struct ibv_sge sge = sge_of(e, i * PAGE, PAGE);
		struct ibv_recv_wr *bad, wr = { .wr_id = i, .sg_list = &sge, .num_sge = 1 };

		OK(ibv_post_srq_recv(srq, &wr, &bad));
	}
	return srq;
}

static void send_into(struct end *a, struct end *b, int receive)
{
	fill(a->buf, 2501, receive);
	POST(a, IBV_WR_SEND, .sge = sge_of(a, 0, 2501));
	EXPECT_OK(a->scq, 0);
	CHECK_EQ(EXPECT_OK(b->rcq, receive).qp_num, b->qp->qp_num);
	CHECK_FILLED(b->buf + receive * PAGE, 2501, receive);
}

CASE(srq_limit_fires_once_below_it)
{
	struct end a = open_end(0, CONFIG()), b = open_end(1, CONFIG());
	struct ibv_srq *srq = share_receives(&b, 5);
	struct ibv_srq_attr attr = { .srq_limit = 3 };

	join(&a, &b);
	OK(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
	for (int i = 0; i < 5; i++) {
		send_into(&a, &b, i);
		if (i == 2)
			CHECK(EXPECT_ASYNC(b.ctx, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == srq);
		ROUND_TRIP(&a);
		CHECK(!readable(b.ctx->async_fd, 0));
	}
	OK(ibv_query_srq(srq, &attr));
	CHECK_EQ(attr.srq_limit, 0);
}

CASE(failed_qp_leaves_the_srq_to_others)
{
	struct end a = open_end(0, CONFIG()), b = open_end(1, CONFIG());
	struct ibv_qp_init_attr attr = qp_init_attr(&b);

	attr.srq = share_receives(&b, 2);
	join(&a, &b);
	send_into(&a, &b, 0);
	move_to(&b, IBV_QPS_ERR);
	CHECK(EXPECT_ASYNC(b.ctx, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == b.qp);
	EXPECT_EMPTY(b.rcq);
	CHECK_EQ(ibv_destroy_srq(attr.srq), EBUSY);

	replace_qp(&b, ibv_create_qp(b.pd, &attr));
	move_to(&a, IBV_QPS_RESET);
	join(&a, &b);
	send_into(&a, &b, 1);
}

CASE(draining_finishes_what_began_and_holds_the_rest)
{
	PAIR();

	POST(&a, IBV_WR_SEND, .id = 1); /* waits for a receive */
	ROUND_TRIP(&b);
	OK(modify(&a, (struct ibv_qp_attr){ .en_sqd_async_notify = 1 }, IBV_QPS_SQD, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	CHECK(query(&a).sq_draining);
	POST(&a, IBV_WR_SEND, .id = 2);
	post_recv(&b, 1, sge_of(&b, 0, 0));
	post_recv(&b, 2, sge_of(&b, 0, 0));
	EXPECT_ASYNC(a.ctx, IBV_EVENT_SQ_DRAINED);
	EXPECT_OK(a.scq, 1);
	CHECK(!query(&a).sq_draining);
	ROUND_TRIP(&b);
	EXPECT_EMPTY(a.scq);
	move_to(&a, IBV_QPS_RTS);
	EXPECT_OK(a.scq, 2);
}

/* open_window lets the peer write the second page of e's buffer. */
static struct ibv_mw *open_window(struct end *e, enum ibv_mw_type type)
{
	struct ibv_mr *mr = CHECK(ibv_reg_mr(e->pd, e->buf, 3 * PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
	struct ibv_mw *mw = CHECK(ibv_alloc_mw(e->pd, type));
	struct ibv_mw_bind_info info = { mr, (uintptr_t)e->buf + PAGE, PAGE, IBV_ACCESS_REMOTE_WRITE };
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED, .bind_mw = { mw, ibv_inc_rkey(mw->rkey), info },
	};

	if (type == IBV_MW_TYPE_1) {
		OK(ibv_bind_mw(e->qp, mw, &(struct ibv_mw_bind){ .send_flags = IBV_SEND_SIGNALED, .bind_info = info }));
	} else {
		OK(ibv_post_send(e->qp, &wr, &bad));
		mw->rkey = wr.bind_mw.rkey;
	}
	CHECK_EQ(EXPECT_OK(e->scq, 0).opcode, IBV_WC_BIND_MW);
	return mw;
}

static enum ibv_wc_status write_through(struct end *a, struct end *b, struct ibv_mw *mw, size_t offset)
{
	fill(a->buf, PAGE, offset);
	POST(a, IBV_WR_RDMA_WRITE, .sge = sge_of(a, 0, PAGE), .to = { (uintptr_t)b->buf + offset, mw->rkey });
	return NEXT_WC(a->scq).status;
}

CASE(window_has_its_own_bounds)
{
	for (int type = IBV_MW_TYPE_1; type <= IBV_MW_TYPE_2; type++) {
		PAIR(.mtu = IBV_MTU_4096);
		struct ibv_mw *mw = open_window(&b, type);

		CHECK_EQ(write_through(&a, &b, mw, PAGE), IBV_WC_SUCCESS);
		CHECK_EQ(write_through(&a, &b, mw, PAGE + 1), IBV_WC_REM_ACCESS_ERR);
		CHECK_FILLED(b.buf + PAGE, PAGE, PAGE);
		CHECK_ZERO(b.buf + 2 * PAGE, PAGE);
	}
}

CASE(invalidation_closes_a_window)
{
	for (int remotely = 0; remotely < 2; remotely++) {
		PAIR();
		struct ibv_mw *mw = open_window(&b, IBV_MW_TYPE_2);
		struct end *closer = remotely ? &a : &b;
		struct ibv_send_wr *bad, wr = {
			.opcode = remotely ? IBV_WR_SEND_WITH_INV : IBV_WR_LOCAL_INV,
			.send_flags = IBV_SEND_SIGNALED, .invalidate_rkey = mw->rkey,
		};

		CHECK_EQ(write_through(&a, &b, mw, PAGE), IBV_WC_SUCCESS);
		post_recv(&b, 1, sge_of(&b, 0, 0));
		OK(ibv_post_send(closer->qp, &wr, &bad));
		EXPECT_OK(closer->scq, 0);
		if (remotely) {
			struct ibv_wc wc = EXPECT_OK(b.rcq, 1);

			CHECK(wc.wc_flags & IBV_WC_WITH_INV);
			CHECK_EQ(wc.invalidated_rkey, mw->rkey);
		}
		CHECK_EQ(write_through(&a, &b, mw, PAGE), IBV_WC_REM_ACCESS_ERR);
	}
}

/* Verbs that Linux refuses, each with its errno, and the overrun of a CQ. */
#include "cases.h"

CASE(register_unmapped_memory)
{
	struct end e = open_end(0, CONFIG());
	uint8_t *pages = map(3 * PAGE, PROT_READ | PROT_WRITE);

	OK(munmap(pages + PAGE, PAGE));
	REFUSED(ibv_reg_mr(e.pd, pages + PAGE, PAGE, 0), EFAULT);
	REFUSED(ibv_reg_mr(e.pd, pages, PAGE + 1, 0), EFAULT);
	REFUSED(ibv_reg_mr(e.pd, pages, 3 * PAGE, ALL_ACCESS), EFAULT);
	REFUSED(ibv_reg_mr(e.pd, NULL, PAGE, ALL_ACCESS), EFAULT);
	REFUSED(ibv_reg_mr(e.pd, map(PAGE, PROT_NONE), PAGE, ALL_ACCESS), EFAULT);
	CHECK(ibv_reg_mr(e.pd, pages, PAGE, ALL_ACCESS));
}

CASE(register_read_only_memory)
{
	struct end e = open_end(0, CONFIG());
	uint8_t *pages = map(2 * PAGE, PROT_READ | PROT_WRITE);

	OK(mprotect(pages + PAGE, PAGE, PROT_READ));
	REFUSED(ibv_reg_mr(e.pd, pages + PAGE, PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	REFUSED(ibv_reg_mr(e.pd, pages, PAGE + 1, ALL_ACCESS), EFAULT);
	CHECK(ibv_reg_mr(e.pd, pages, 2 * PAGE, IBV_ACCESS_REMOTE_READ));
}

CASE(remote_write_needs_local_write)
{
	struct end e = open_end(0, CONFIG());

	REFUSED(ibv_reg_mr(e.pd, e.buf, PAGE, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	REFUSED(ibv_reg_mr(e.pd, e.buf, PAGE, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
}

CASE(destroy_what_is_in_use)
{
	PAIR();

	CHECK_EQ(ibv_destroy_cq(a.scq), EBUSY);
	CHECK_EQ(ibv_destroy_cq(a.rcq), EBUSY);
	CHECK_EQ(ibv_destroy_comp_channel(a.channel), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(a.pd), EBUSY);
	ROUND_TRIP(&a);

	OK(ibv_destroy_qp(a.qp));
	CHECK_EQ(ibv_dealloc_pd(a.pd), EBUSY); /* the MR */
	OK(ibv_dereg_mr(a.mr));
	OK(ibv_dealloc_pd(a.pd));

	OK(ibv_dereg_mr(b.mr));
	CHECK_EQ(ibv_dealloc_pd(b.pd), EBUSY); /* the QP */
	OK(ibv_destroy_qp(b.qp));
	OK(ibv_dealloc_pd(b.pd));
}

static const struct {
	enum ibv_qp_state state;
	int required, optional, forbidden;
} steps[] = {
	{ IBV_QPS_INIT, INIT_MASK, 0, IBV_QP_QKEY | IBV_QP_SQ_PSN | IBV_QP_AV },
	{ IBV_QPS_RTR, RTR_MASK, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX, IBV_QP_PORT | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
	{ IBV_QPS_RTS, RTS_MASK, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER, IBV_QP_RQ_PSN | IBV_QP_PATH_MTU | IBV_QP_AV },
};

CASE(attribute_masks)
{
	struct end e = open_end(0, CONFIG());
	struct ibv_qp_attr attr = qp_attr(&e, address_of(&e));

	for (int i = 0; i < COUNT(steps); i++) {
		for (int bit = IBV_QP_STATE << 1; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
			if (!((steps[i].required | steps[i].forbidden) & bit))
				continue;
			printf("to state %d, bit %#x\n", steps[i].state, bit);
			CHECK_EQ(modify(&e, attr, steps[i].state, steps[i].required ^ bit), EINVAL);
			CHECK_EQ(query(&e).qp_state, i ? steps[i - 1].state : IBV_QPS_RESET);
		}
		OK(modify(&e, attr, steps[i].state, steps[i].required | steps[i].optional));
	}
	ROUND_TRIP(&e);
}

CASE(illegal_transitions)
{
	struct end e = open_end(0, CONFIG());
	struct ibv_qp_attr attr = qp_attr(&e, address_of(&e));

	CHECK_EQ(modify(&e, attr, IBV_QPS_RTR, RTR_MASK), EINVAL);
	CHECK_EQ(modify(&e, attr, IBV_QPS_RTS, RTS_MASK), EINVAL);
	OK(modify(&e, attr, IBV_QPS_INIT, INIT_MASK));
	CHECK_EQ(modify(&e, attr, IBV_QPS_RTS, RTS_MASK), EINVAL);
	OK(modify(&e, attr, IBV_QPS_RTR, RTR_MASK));
	CHECK_EQ(modify(&e, attr, IBV_QPS_RTR, RTR_MASK), EINVAL);
	OK(modify(&e, attr, IBV_QPS_RTS, RTS_MASK));
	CHECK_EQ(modify(&e, attr, IBV_QPS_INIT, INIT_MASK), EINVAL);
	move_to(&e, IBV_QPS_ERR);
	CHECK_EQ(modify(&e, attr, IBV_QPS_RTS, IBV_QP_STATE), EINVAL);
	move_to(&e, IBV_QPS_RESET);
}

CASE(attribute_values)
{
	struct end e = open_end(0, CONFIG());
	struct ibv_qp_attr good = qp_attr(&e, address_of(&e)), bad;

#define REFUSED_WITH(state, assignment) \
	(bad = good, bad.assignment, CHECK_EQ(modify(&e, bad, IBV_QPS_##state, state##_MASK), EINVAL))
	REFUSED_WITH(INIT, port_num = 0);
	REFUSED_WITH(INIT, port_num = 2);
	REFUSED_WITH(INIT, pkey_index = 1);
	OK(modify(&e, good, IBV_QPS_INIT, INIT_MASK));
	REFUSED_WITH(RTR, ah_attr.is_global = 0);
	REFUSED_WITH(RTR, path_mtu = 0);
	REFUSED_WITH(RTR, path_mtu = IBV_MTU_4096 + 1);
	REFUSED_WITH(RTR, max_dest_rd_atomic = 17);
	OK(modify(&e, good, IBV_QPS_RTR, RTR_MASK));
	REFUSED_WITH(RTS, max_rd_atomic = 17);
	OK(modify(&e, good, IBV_QPS_RTS, RTS_MASK));
}

CASE(query_returns_what_was_set)
{
	PAIR(.mtu = IBV_MTU_2048, .psn = 0x7f123456, .rd_atomic = 4, .timeout = 17, .retry = 5, .rnr_retry = 3,
	     .rnr_timer = 12, .access = IBV_ACCESS_REMOTE_READ);
	struct ibv_qp_attr got = query(&a);
	struct address peer = address_of(&b);

	CHECK_EQ(got.qp_state, IBV_QPS_RTS);
	CHECK_EQ(got.path_mtu, IBV_MTU_2048);
	CHECK_EQ(got.sq_psn, 0x123456); /* masked to 24 bits, not refused */
	CHECK_EQ(got.rq_psn, 0x123456);
	CHECK_EQ(got.dest_qp_num, peer.qpn);
	CHECK_EQ(got.max_rd_atomic, 4);
	CHECK_EQ(got.max_dest_rd_atomic, 4);
	CHECK_EQ(got.timeout, 17);
	CHECK_EQ(got.retry_cnt, 5);
	CHECK_EQ(got.rnr_retry, 3);
	CHECK_EQ(got.min_rnr_timer, 12);
	CHECK_EQ(got.qp_access_flags & REMOTE_ACCESS, IBV_ACCESS_REMOTE_READ);
	CHECK_EQ(got.port_num, PORT);
	CHECK_EQ(got.ah_attr.grh.sgid_index, GID_INDEX);
	OK(memcmp(&got.ah_attr.grh.dgid, &peer.gid, sizeof(peer.gid)));
	ROUND_TRIP(&a);
}

CASE(sizes_over_the_limits)
{
	struct end e = open_end(0, CONFIG());
	struct ibv_device_attr limits;
	struct ibv_qp_init_attr attr = qp_init_attr(&e);

	OK(ibv_query_device(e.ctx, &limits));
	REFUSED(ibv_create_cq(e.ctx, limits.max_cqe + 1, NULL, NULL, 0), EINVAL);
	REFUSED(ibv_create_cq(e.ctx, 1, NULL, NULL, e.ctx->num_comp_vectors), EINVAL);
	attr.cap.max_recv_wr = limits.max_qp_wr + 1;
	REFUSED(ibv_create_qp(e.pd, &attr), EINVAL);
	attr.cap.max_recv_wr = limits.max_qp_wr;
	CHECK(ibv_create_qp(e.pd, &attr));
}

CASE(cq_overrun)
{
	PAIR_OF(CONFIG(.timeout = 10), CONFIG(.cqe = 7));
	int room = b.rcq->cqe;

	for (int i = 0; i < 2 * room; i++) {
		post_recv(&b, i, sge_of(&b, 0, 8));
		POST(&a, IBV_WR_SEND, .id = i);
	}
	CHECK(EXPECT_ASYNC(b.ctx, IBV_EVENT_CQ_ERR).element.cq == b.rcq);
	CHECK(EXPECT_ASYNC(b.ctx, IBV_EVENT_QP_FATAL).element.qp == b.qp);
	CHECK_EQ(query(&b).qp_state, IBV_QPS_ERR);
	for (int i = 0; i < room; i++) /* none was overwritten */
		EXPECT_OK(b.rcq, i);
	close_end(&b);
}

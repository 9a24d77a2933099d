/* Results in which Linux changes what a program asked for, or chooses between errnos. */
#include "cases.h"
#include "cm.h"

CASE(read_depths_round_up)
{
	const int depths[][2] = { { 0, 1 }, { 1, 1 }, { 3, 4 }, { 5, 8 }, { 9, 16 }, { 16, 16 } };

	for (size_t i = 0; i < COUNT(depths); i++) {
		PAIR(.rd_atomic = depths[i][0]);
		CHECK_EQ(query(&a).max_rd_atomic, depths[i][1]);
		CHECK_EQ(query(&a).max_dest_rd_atomic, depths[i][1]);
		CHECK_EQ(query(&a).qp_access_flags, depths[i][0] ? REMOTE_ACCESS : IBV_ACCESS_REMOTE_WRITE);
	}
}

CASE(depth_5_serves_8)
{
	PAIR_OF(CONFIG(.rd_atomic = 8), CONFIG(.rd_atomic = 5));
	struct ibv_sge sge = sge_of(&a, 0, a.config.size);
	struct ibv_send_wr wrs[8], *bad;

	for (size_t i = 0; i < COUNT(wrs); i++)
		wrs[i] = (struct ibv_send_wr){
			.wr_id = i, .next = i + 1 < COUNT(wrs) ? &wrs[i + 1] : NULL, .sg_list = &sge, .num_sge = 1,
			.opcode = IBV_WR_RDMA_READ, .send_flags = IBV_SEND_SIGNALED, .wr.rdma = { (uintptr_t)b.buf, b.mr->rkey },
		};
	OK(ibv_post_send(a.qp, wrs, &bad));
	for (size_t i = 0; i < COUNT(wrs); i++)
		EXPECT_OK(a.scq, i);
}

/* The test sets the host's default to 33. */
CASE(hop_limit_is_the_routes)
{
	PAIR();
	CHECK_EQ(query(&a).ah_attr.grh.hop_limit, 33);

	struct rdma_cm_id *listener = listening(new_id(), "127.0.0.1", 1), *client = caller("127.0.0.1", port_of(listener));

	CHECK_EQ(client->route.path_rec->hop_limit, 33);
	CHECK_EQ(attr_of(connect_both(listener, client)->qp).ah_attr.grh.hop_limit, 33);
}

CASE(empty_source_gid)
{
	struct end e = open_end(0, CONFIG());
	struct ibv_qp_attr attr = qp_attr(&e, address_of(&e));

	OK(modify(&e, attr, IBV_QPS_INIT, INIT_MASK));
	attr.ah_attr.grh.sgid_index = 254;
	CHECK_EQ(modify(&e, attr, IBV_QPS_RTR, RTR_MASK), ENODATA);
	attr.ah_attr.grh.sgid_index = 255;
	CHECK_EQ(modify(&e, attr, IBV_QPS_RTR, RTR_MASK), EINVAL);
}

CASE(bad_handles)
{
	struct end e = open_end(0, CONFIG());

	e.mr->handle = 9999;
	CHECK_EQ(ibv_dereg_mr(e.mr), ENOENT);
	e.mr->handle = e.pd->handle;
	CHECK_EQ(ibv_dereg_mr(e.mr), EINVAL);
}

CASE(unknown_attribute)
{
	PAIR();
	CHECK_EQ(modify(&a, (struct ibv_qp_attr){}, IBV_QPS_RTS, IBV_QP_STATE | 1 << 22), EOPNOTSUPP);
}

CASE(solicited_arming_does_not_narrow)
{
	PAIR();
	struct ibv_cq *cq;
	void *context;

	OK(ibv_req_notify_cq(b.rcq, 0));
	ROUND_TRIP(&b);
	OK(ibv_req_notify_cq(b.rcq, 1));
	for (int i = 0; i < 2; i++) {
		post_recv(&b, i, sge_of(&b, 0, 8));
		POST(&a, IBV_WR_SEND, .id = i, .sge = sge_of(&a, 0, 8));
		EXPECT_OK(a.scq, i);
		ROUND_TRIP(&a);
		CHECK_EQ(readable(b.channel->fd, 0), i == 0); /* the event uses up the first arming */
		if (i == 0) {
			OK(ibv_get_cq_event(b.channel, &cq, &context));
			OK(ibv_req_notify_cq(b.rcq, 1));
		}
		EXPECT_OK(b.rcq, i);
	}
}

/* The test has every RTU lost. */
CASE(rejected_when_established)
{
	struct rdma_cm_id *listener = listening(new_id(), "127.0.0.1", 1), *client = caller("127.0.0.1", port_of(listener));

	OK(rdma_connect(client, NULL));
	struct rdma_cm_id *server = with_qp(EXPECT_EVENT(listener, CONNECT_REQUEST).id);

	OK(rdma_accept(server, NULL));
	EXPECT_EVENT(client, ESTABLISHED);
	OK(rdma_destroy_id(server));
	CHECK_EQ(EXPECT_EVENT(client, REJECTED).status, 28);
	CHECK_EQ(attr_of(client->qp).qp_state, IBV_QPS_ERR);
}

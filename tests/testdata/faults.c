/* What a program sees of each fault. A case adds its own rules to the enclosing run. */
#include "cases.h"
#include <rdma/rdma_cma.h>

#define FAULT(format, ...) ({ \
	char command_[128]; \
	snprintf(command_, sizeof(command_), "rxed fault " format " >/dev/null", ##__VA_ARGS__); \
	OK(system(command_)); \
})

static enum ibv_port_state port_state(struct end *e)
{
	struct ibv_port_attr port;

	OK(ibv_query_port(e->ctx, 1, &port));
	return port.state;
}

static void write_to(struct end *e, struct end *peer, uint64_t id)
{
	POST(e, IBV_WR_RDMA_WRITE, .id = id, .sge = sge_of(e, 0, 8), .to = remote_of(peer, 0));
}

CASE(fail)
{
	PAIR();
	FAULT("add fail,verb=reg_mr,nth=2,errno=ENOMEM fail,verb=modify_qp,qp=%#x,errno=ETIMEDOUT", b.qp->qp_num);
	CHECK(ibv_reg_mr(a.pd, a.buf, 8, 0));
	REFUSED(ibv_reg_mr(b.pd, b.buf, 8, 0), ENOMEM);
	CHECK(ibv_reg_mr(b.pd, b.buf, 8, 0));
	CHECK_EQ(modify(&b, (struct ibv_qp_attr){}, IBV_QPS_ERR, IBV_QP_STATE), ETIMEDOUT);
	ROUND_TRIP(&a);
	move_to(&a, IBV_QPS_ERR);
}

/* The libraries try some calls a second way. One firing must still be one failed call. */
CASE(fail_once_for_each_verb)
{
	PAIR();
	struct ibv_qp_init_attr init = qp_init_attr(&a);
	struct ibv_ah_attr path = qp_attr(&a, address_of(&b)).ah_attr;
	struct ibv_port_attr port;
	struct ibv_device_attr device;

#define FAILS_ONCE(verb, fails) ({ \
	FAULT("add fail,verb=" verb ",nth=1,errno=ENOSPC"); \
	CHECK(fails); \
	CHECK_EQ(errno, ENOSPC); \
	CHECK(!(fails)); \
})
	FAILS_ONCE("open_device", !ibv_open_device(a.ctx->device));
	FAILS_ONCE("query_device", errno = ibv_query_device(a.ctx, &device));
	FAILS_ONCE("query_port", errno = ibv_query_port(a.ctx, 1, &port));
	FAILS_ONCE("alloc_pd", !ibv_alloc_pd(a.ctx));
	FAILS_ONCE("alloc_mw", !ibv_alloc_mw(a.pd, IBV_MW_TYPE_2));
	FAILS_ONCE("create_comp_channel", !ibv_create_comp_channel(a.ctx));
	FAILS_ONCE("create_cq", !ibv_create_cq(a.ctx, 1, NULL, NULL, 0));
	FAILS_ONCE("create_qp", !ibv_create_qp(a.pd, &init));
	FAILS_ONCE("create_srq", !ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } }));
	FAILS_ONCE("create_ah", !ibv_create_ah(a.pd, &path));
	FAILS_ONCE("destroy_qp", errno = ibv_destroy_qp(b.qp));
	FAILS_ONCE("destroy_cq", errno = ibv_destroy_cq(b.scq));
	FAILS_ONCE("dereg_mr", errno = ibv_dereg_mr(a.mr));

	struct rdma_cm_id *id;
	struct sockaddr_in any = { .sin_family = AF_INET };

	OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	FAILS_ONCE("rdma_bind_addr", rdma_bind_addr(id, (struct sockaddr *)&any));
	FAILS_ONCE("rdma_listen", rdma_listen(id, 1));
}

CASE(complete)
{
	PAIR();
	FAULT("add complete,status=retry_exc_err,nth=100");
	post_recv(&a, 0, sge_of(&a, 0, 8));
	for (int i = 1; i <= 102; i++)
		write_to(&a, &b, i);
	for (int i = 1; i < 100; i++)
		EXPECT_OK(a.scq, i);
	EXPECT_ERROR(a.scq, 100, IBV_WC_RETRY_EXC_ERR, 0x81);
	EXPECT_WC(a.scq, 101, IBV_WC_WR_FLUSH_ERR);
	EXPECT_WC(a.scq, 102, IBV_WC_WR_FLUSH_ERR);
	EXPECT_WC(a.rcq, 0, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(query(&a).qp_state, IBV_QPS_ERR);
}

CASE(qp_error)
{
	PAIR();
	post_recv(&b, 1, sge_of(&b, 0, 8));
	FAULT("add qp-error,qp=%#x", b.qp->qp_num);
	CHECK(EXPECT_ASYNC(b.ctx, IBV_EVENT_QP_FATAL).element.qp == b.qp);
	EXPECT_WC(b.rcq, 1, IBV_WC_WR_FLUSH_ERR);
	write_to(&a, &b, 2);
	EXPECT_WC(a.scq, 2, IBV_WC_RETRY_EXC_ERR);

	move_to(&a, IBV_QPS_RESET);
	move_to(&b, IBV_QPS_RESET);
	join(&a, &b);
	ROUND_TRIP(&a);
}

CASE(cq_overrun)
{
	PAIR();
	FAULT("add cq-overrun,opcode=recv");
	post_recv(&b, 1, sge_of(&b, 0, 8));
	POST(&a, IBV_WR_SEND, .id = 2);
	CHECK(EXPECT_ASYNC(b.ctx, IBV_EVENT_CQ_ERR).element.cq == b.rcq);
	CHECK(EXPECT_ASYNC(b.ctx, IBV_EVENT_QP_FATAL).element.qp == b.qp);
	CHECK_EQ(query(&b).qp_state, IBV_QPS_ERR);
	close_end(&b);
}

CASE(port_down)
{
	PAIR(.timeout = 31);
	FAULT("add port-down,device=mlx5_1");
	EXPECT_ASYNC(b.ctx, IBV_EVENT_PORT_ERR);
	CHECK_EQ(port_state(&b), IBV_PORT_DOWN);
	CHECK_EQ(port_state(&a), IBV_PORT_ACTIVE);
	UNTIL(!system("grep -q DOWN /sys/class/infiniband/mlx5_1/ports/1/state"));
	write_to(&a, &b, 1);
	CHECK_EQ(query(&a).qp_state, IBV_QPS_RTS);
	EXPECT_EMPTY(a.scq);

	FAULT("remove 1");
	EXPECT_ASYNC(b.ctx, IBV_EVENT_PORT_ACTIVE);
	EXPECT_OK(a.scq, 1);
	UNTIL(!system("grep -qx 1 /sys/class/infiniband/mlx5_1/ports/1/counters/link_downed"));

	FAULT("add port-down,after=2ms,for=5ms");
	EXPECT_ASYNC(a.ctx, IBV_EVENT_PORT_ERR);
	EXPECT_ASYNC(a.ctx, IBV_EVENT_PORT_ACTIVE);
}

CASE(partition)
{
	PAIR();
	FAULT("add partition,device=mlx5_0,peer=mlx5_1");
	write_to(&b, &a, 1);
	EXPECT_WC(b.scq, 1, IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(port_state(&b), IBV_PORT_ACTIVE);
	CHECK(!readable(a.ctx->async_fd, 0));
}

CASE(gid_change)
{
	PAIR();
	FAULT("add gid-change,device=mlx5_1,to=192.0.2.9");
	EXPECT_ASYNC(b.ctx, IBV_EVENT_GID_CHANGE);
	CHECK(!memcmp(address_of(&b).gid.raw + 12, (uint8_t[]){ 192, 0, 2, 9 }, 4));
	write_to(&a, &b, 1);
	EXPECT_WC(a.scq, 1, IBV_WC_RETRY_EXC_ERR);

	move_to(&a, IBV_QPS_RESET);
	move_to(&b, IBV_QPS_RESET);
	join(&a, &b);
	ROUND_TRIP(&a);
}

CASE(device_fatal)
{
	PAIR();
	struct rdma_event_channel *channel = CHECK(rdma_create_event_channel());
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htobe32(INADDR_LOOPBACK) } };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	OK(rdma_bind_addr(id, (struct sockaddr *)&address));
	post_recv(&a, 1, sge_of(&a, 0, 8));
	FAULT("add device-fatal,device=mlx5_0");
	EXPECT_ASYNC(a.ctx, IBV_EVENT_DEVICE_FATAL);
	EXPECT_WC(a.rcq, 1, IBV_WC_WR_FLUSH_ERR);
	OK(rdma_get_cm_event(channel, &event));
	CHECK_EQ(event->event, RDMA_CM_EVENT_DEVICE_REMOVAL);
	REFUSED(ibv_alloc_pd(a.ctx), EIO);
	close_end(&a);
	CHECK(ibv_alloc_pd(b.ctx));
}

/* Programs that stand still, for rxed status and warnings to explain. */
#include "cases.h"
#include "cm.h"
#include <infiniband/mlx5dv.h>

static void stall(void)
{
	puts("stalled");
	pause();
}

CASE(no_receive)
{
	PAIR(.rnr_timer = 20);

	POST(&a, IBV_WR_SEND);
	query(&a); /* the card has sent it, and had its answer */
	stall();
}

CASE(peer_not_ready)
{
	struct end a = open_end(0, CONFIG(.timeout = 0)), b = open_end(0, CONFIG());

	connect_to(&a, address_of(&b));
	POST(&a, IBV_WR_SEND);
	query(&a);
	stall();
}

CASE(no_doorbell)
{
	PAIR();
	struct mlx5dv_qp qp = {};

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { a.qp, &qp } }, MLX5DV_OBJ_QP));
	qp.dbrec[MLX5_SND_DBR] = htobe32(1);
	stall();
}

CASE(unread_event)
{
	PAIR();

	OK(ibv_req_notify_cq(a.scq, 0));
	OK(ibv_req_notify_cq(a.rcq, 0));
	POST(&a, IBV_WR_RDMA_WRITE);
	CHECK(readable(a.channel->fd, DEADLINE_S));
	stall();
}

CASE(late_receives)
{
	PAIR(.rnr_timer = 29);

	for (int i = 0; i < 4; i++) {
		POST(&a, IBV_WR_SEND);
		query(&a);
		post_recv(&b, 0, sge_of(&b, 0, 0));
		EXPECT_OK(a.scq, 0);
	}
}

CASE(connects)
{
	struct rdma_cm_id *listener = listening(new_id(), "127.0.0.1", 3);
	struct rdma_cm_id *client = caller("127.0.0.1", port_of(listener));

	check_traffic(client, connect_both(listener, client));
}

CASE(outlives_a_reset)
{
	int count;
	struct ibv_device *device = *CHECK(ibv_get_device_list(&count));
	struct ibv_context *old = CHECK(ibv_open_device(device)), *fresh;

	puts("stalled");
	EXPECT_ASYNC(old, IBV_EVENT_DEVICE_FATAL);
	UNTIL((usleep(10000), fresh = ibv_open_device(device)));
	CHECK(ibv_alloc_pd(fresh));
	REFUSED(ibv_alloc_pd(old), EIO);
}

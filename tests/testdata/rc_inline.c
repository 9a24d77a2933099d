/* Inline data comes from the WQE: no key, no registration, and free for reuse once posted. */
#include "cases.h"
#include <infiniband/mlx5dv.h>

enum { MAX_WQE = 1024 };

static int post_inline(struct end *a, struct end *b, enum ibv_wr_opcode op, uint32_t len, unsigned seed)
{
	uint8_t unregistered[MAX_WQE + 1];
	struct ibv_sge halves[] = {
		{ (uintptr_t)unregistered, len / 2, 0xbad },
		{ (uintptr_t)unregistered + len / 2, len - len / 2, 0xbad },
	};

	fill(unregistered, len, seed);
	int err = TRY_POST(a, op, .list = halves, .count = 2, .to = remote_of(b, 0), .flags = IBV_SEND_INLINE);

	explicit_bzero(unregistered, len);
	return err;
}

static void move_inline(struct end *a, struct end *b, enum ibv_wr_opcode op, uint32_t len)
{
	static unsigned seed;

	memset(b->buf, 0, len + 1);
	OK(post_inline(a, b, op, len, ++seed));
	if (op == IBV_WR_SEND) { /* late, so that the card may have to send it again */
		post_recv(b, 0, sge_of(b, 0, MAX_WQE));
		CHECK_EQ(EXPECT_OK(b->rcq, 0).byte_len, len);
	}
	EXPECT_OK(a->scq, 0);
	CHECK_FILLED(b->buf, len, seed);
	CHECK_ZERO(b->buf + len, 1);
}

/* SMC-R asks for 44 bytes and sends 44. */
CASE(forty_four_bytes)
{
	PAIR(.max_inline = 44, .sge = 2);

	move_inline(&a, &b, IBV_WR_SEND, 44);
}

CASE(up_to_the_grant_and_no_more)
{
	PAIR(.max_inline = 44, .sge = 2);
	uint32_t grant = a.cap.max_inline_data;

	CHECK(grant >= 44);
	for (uint32_t len = 0; len <= grant; len++) {
		move_inline(&a, &b, IBV_WR_SEND, len);
		move_inline(&a, &b, IBV_WR_RDMA_WRITE, len);
	}
	CHECK_EQ(post_inline(&a, &b, IBV_WR_SEND, grant + 1, 0), ENOMEM);
	move_inline(&a, &b, IBV_WR_SEND, grant);
}

/* A WQE's size field has six bits, so 63 units of 16 bytes is the most that it can say. */
CASE(largest_wqe_wraps_the_ring)
{
	PAIR(.max_inline = 828, .sge = 2, .depth = 4, .mtu = IBV_MTU_256);
	uint32_t grant = a.cap.max_inline_data;
	struct mlx5dv_qp ring = {};

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { a.qp, &ring } }, MLX5DV_OBJ_QP));
	CHECK(grant >= 828);

	/* With a one-block WQE after each, the long one starts at every block of the ring. */
	int blocks = (sizeof(struct mlx5_wqe_ctrl_seg) + 4 + grant + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB;

	for (int i = 0; i < ring.sq.wqe_cnt; i++) {
		move_inline(&a, &b, IBV_WR_SEND, grant);
		if (blocks % 2 == 0)
			ROUND_TRIP(&a);
	}
}

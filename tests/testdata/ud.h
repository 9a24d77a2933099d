/* Unreliable datagrams, for the programs that test them and partitions. */
#pragma once
#include "verbs.h"

enum { QKEY = 0x11111111, GRH = sizeof(struct ibv_grh), MULTICAST_QPN = 0xffffff };

static inline void start_ud(struct end *e)
{
	struct ibv_qp_attr attr = { .port_num = PORT, .pkey_index = e->config.pkey_index, .qkey = QKEY };

	OK(modify(e, attr, IBV_QPS_INIT, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	move_to(e, IBV_QPS_RTR);
	OK(modify(e, attr, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN));
}

#define OPEN_UD(device, ...) ({ \
	struct end end_ = open_end(device, CONFIG(.type = IBV_QPT_UD, __VA_ARGS__)); \
	start_ud(&end_); \
	end_; \
})

struct destination {
	struct ibv_ah *ah;
	uint32_t qpn, qkey;
};

static inline struct destination destination_at(struct end *from, struct address to)
{
	struct ibv_ah_attr attr = qp_attr(from, to).ah_attr;

	return (struct destination){ CHECK(ibv_create_ah(from->pd, &attr)), to.qpn, QKEY };
}

static inline struct destination destination_of(struct end *from, struct end *to)
{
	return destination_at(from, address_of(to));
}

static inline void post_datagram(struct end *e, enum ibv_wr_opcode op, struct destination to, uint32_t len)
{
	struct ibv_sge sge = sge_of(e, e->config.size / 2, len);
	struct ibv_send_wr *bad, wr = {
		.wr_id = len, .opcode = op, .sg_list = &sge, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { to.ah, to.qpn, to.qkey },
	};

	fill((uint8_t *)sge.addr, len, len);
	OK(ibv_post_send(e->qp, &wr, &bad));
}

/* A datagram's length is also the seed of its pattern, and so tells it from others. */
static inline void send_datagram(struct end *e, struct destination to, uint32_t len)
{
	post_datagram(e, IBV_WR_SEND, to, len);
	EXPECT_OK(e->scq, len);
}

static inline void await_datagram(struct end *e)
{
	post_recv(e, 0, sge_of(e, 0, GRH + 4096));
}

#define EXPECT_DATAGRAM(e, len) ({ \
	struct ibv_wc got_wc_ = EXPECT_OK((e)->rcq, 0); \
	CHECK_EQ(got_wc_.byte_len, GRH + (len)); \
	CHECK_FILLED((e)->buf + GRH, len, len); \
	got_wc_; \
})

static inline struct ibv_port_attr port_attr_of(struct end *e)
{
	struct ibv_port_attr attr;

	OK(ibv_query_port(e->ctx, PORT, &attr));
	return attr;
}

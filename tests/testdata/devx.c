/* Firmware commands through DEVX, on the queues of examples/gpu. */
#include "cases.h"
#include <fcntl.h>
#include <sys/eventfd.h>

#include "../../examples/gpu/kernel.h"

enum {
	QUERY_HCA_CAP = 0x100, DESTROY_CQ = 0x401, QUERY_CQ = 0x402, TO_ERR_QP = 0x507, TO_RST_QP = 0x50a, QUERY_QP = 0x50b,
	CREATE_DCT = 0x710, QUERY_DCT = 0x713, CREATE_TIS = 0x912, CREATE_RMP = 0x90c, QUERY_RMP = 0x90f,

	BAD_OPCODE = 2, BAD_PARAMETER = 3, BAD_RESOURCE = 5, BAD_QP_STATE = 0x10, BAD_INPUT_LENGTH = 0x50,
	COMPLETION = 0, PORT_CHANGE = 9, ACCESS_ERROR = 0x11, LAST_WQE = 0x13,
	STATE_RTS = 3, STATE_ERR = 6,
	WQ = 0x280, DCTC = 0x80,
};

static const struct field
	QP_STATE = { QPC, 4 }, QP_SRQN = { QPC + 0x568, 24 }, QP_FETCHED = { QPC + 0x5a0, 16 },
	CQ_PRODUCED = { CQC + 0x168, 24 },
	WQ_CYCLIC = { WQ, 4 }, WQ_PD = { WQ + 0x48, 24 }, WQ_DBR_OFFSET = { WQ + 0x80, 64 }, WQ_TAKEN = { WQ + 0xc0, 32 },
	WQ_LOG_STRIDE = { WQ + 0x10c, 4 }, WQ_LOG_SIZE = { WQ + 0x11b, 5 }, WQ_DBR_UMEM = { WQ + 0x140, 32 },
	WQ_UMEM = { WQ + 0x160, 32 },
	DCT_CQN = { DCTC + 0x48, 24 }, DCT_SRQN = { DCTC + 0xa8, 24 }, DCT_PD = { DCTC + 0xc8, 24 },
	DCT_KEY = { DCTC + 0x100, 64 }, DCT_MTU = { DCTC + 0x145, 3 }, DCT_PORT = { DCTC + 0x148, 8 },
	DCT_GID_INDEX = { DCTC + 0x168, 8 };

/* A DEVX queue and a verbs QP, connected, in one context. */
static struct end verbs;
static struct queue q;

static void connect_both(void)
{
	struct address far = address_of(&verbs);

	queue_connect(&q, far.gid, far.qpn);
	connect_to(&verbs, (struct address){ far.gid, q.qpn });
}

static void set_up(void)
{
	verbs = open_end(0, CONFIG(.psn = 0));
	q = queue_create(verbs.pd);
}

static struct mailbox with(struct mailbox m, struct field f, uint64_t value)
{
	set(&m, f, value);
	return m;
}

static uint64_t ask(struct mlx5dv_devx_obj *obj, struct mailbox in, struct field f)
{
	struct mailbox out;

	OK(mlx5dv_devx_obj_query(obj, &in, sizeof(in), &out, sizeof(out)));
	return get(&out, f);
}

/* refusal returns the status with which firmware refuses to create something. */
static int refusal(struct ibv_context *ctx, struct mailbox in)
{
	struct mailbox out = {};

	REFUSED(mlx5dv_devx_obj_create(ctx, &in, sizeof(in), &out, sizeof(out)), EREMOTEIO);
	CHECK(get(&out, SYNDROME));
	return get(&out, STATUS);
}

static void add_one(struct sender *s, uint32_t rkey)
{
	add_signal(s, (struct buffer){ verbs.buf, rkey }, 1, (struct buffer){ verbs.buf + 8, verbs.mr->lkey });
	ring(s);
	UNTIL(be16toh(*(volatile __be16 *)&q.shared->cqe.wqe_counter) == s->posted - 1);
}

/* ---- A cyclic RMP of four entries, and a QP that takes from it ---- */

enum { RMP_SIZE = 4 };

static struct pool {
	struct {
		struct mlx5_wqe_srq_next_seg link; /* all zeros, which would loop in a list */
		struct mlx5_wqe_data_seg data;
	} entries[RMP_SIZE];
	__be32 record[2];
} *pool;
static uint32_t rmpn;

static struct mlx5dv_devx_obj *create_rmp(void)
{
	pool = (void *)map(PAGE, PROT_READ | PROT_WRITE);
	uint32_t umem = CHECK(mlx5dv_devx_umem_reg(verbs.ctx, pool, sizeof(*pool), 0))->umem_id;
	struct mailbox in = command(CREATE_RMP, 0);

	set(&in, WQ_CYCLIC, 1);
	set(&in, WQ_PD, pd_number(verbs.pd));
	set(&in, WQ_LOG_SIZE, 2);
	set(&in, WQ_LOG_STRIDE, 5);
	set(&in, WQ_UMEM, umem);
	set(&in, WQ_DBR_UMEM, umem);
	set(&in, WQ_DBR_OFFSET, offsetof(struct pool, record));
	return create(verbs.ctx, in, &rmpn);
}

static struct mlx5dv_devx_obj *set_up_with_rmp(void)
{
	set_up();
	struct mlx5dv_devx_obj *rmp = create_rmp();

	OK(mlx5dv_devx_obj_destroy(q.qp));
	q.qp = create(verbs.ctx, with(with(qp_command(&q), QP_RQ_TYPE, 1), QP_SRQN, rmpn), &q.qpn);
	connect_both();
	return rmp;
}

CASE(cyclic_rmp)
{
	struct mlx5dv_devx_obj *rmp = set_up_with_rmp();

	for (int i = 0; i < 3 * RMP_SIZE; i++) {
		uint8_t *landing = verbs.buf + (i + 1) * PAGE;

		mlx5dv_set_data_seg(&pool->entries[i % RMP_SIZE].data, PAGE, verbs.mr->lkey, (uintptr_t)landing);
		__atomic_store_n(&pool->record[0], htobe32(i + 1), __ATOMIC_RELEASE);
		fill(verbs.buf, 100, i);
		POST(&verbs, IBV_WR_SEND, .sge = sge_of(&verbs, 0, 100));
		EXPECT_OK(verbs.scq, 0);
		CHECK_FILLED(landing, 100, i);
		CHECK_EQ(be16toh(q.shared->cqe.wqe_counter), i); /* a count, not an index */
	}
	CHECK_EQ(ask(rmp, command(QUERY_RMP, rmpn), WQ_TAKEN), 3 * RMP_SIZE);
	CHECK_EQ(ask(q.cq, command(QUERY_CQ, q.cqn), CQ_PRODUCED), 3 * RMP_SIZE);
}

CASE(dct)
{
	const uint64_t key = 0x1122334455667788;
	struct mailbox in = command(CREATE_DCT, 0);
	uint32_t dctn;

	set_up_with_rmp();
	set(&in, DCT_PD, pd_number(verbs.pd));
	set(&in, DCT_CQN, q.cqn);
	set(&in, DCT_SRQN, rmpn);
	set(&in, DCT_KEY, key);
	set(&in, DCT_MTU, IBV_MTU_1024);
	set(&in, DCT_PORT, PORT);
	CHECK_EQ(refusal(verbs.ctx, with(in, DCT_GID_INDEX, 200)), BAD_PARAMETER);

	struct mlx5dv_devx_obj *dct = create(verbs.ctx, with(in, DCT_GID_INDEX, GID_INDEX), &dctn);

	CHECK_EQ(ask(dct, command(QUERY_DCT, dctn), DCT_KEY), key);
	CHECK_EQ(ask(dct, command(QUERY_DCT, dctn), DCT_CQN), q.cqn);
	OK(mlx5dv_devx_obj_destroy(dct));
}

/* ---- Events ---- */

struct event {
	uint64_t cookie;
	uint8_t eqe[64];
};

static struct mlx5dv_devx_event_channel *new_channel(int flags)
{
	return CHECK(mlx5dv_devx_create_event_channel(verbs.ctx, flags));
}

static int subscribe(struct mlx5dv_devx_event_channel *channel, struct mlx5dv_devx_obj *obj, uint16_t type, uint64_t cookie)
{
	return mlx5dv_devx_subscribe_devx_event(channel, obj, sizeof(type), &type, cookie);
}

/* next_event offers room for two, and must get one. */
static struct event next_event(struct mlx5dv_devx_event_channel *channel, size_t size)
{
	struct event two[2];

	CHECK(readable(channel->fd, DEADLINE_S));
	CHECK_EQ(mlx5dv_devx_get_event(channel, (void *)two, sizeof(two)), size);
	return two[0];
}

CASE(events)
{
	enum { MANY = 100 }; /* more than a pipe holds */

	set_up_with_rmp();
	struct mlx5dv_devx_event_channel *channel = new_channel(0), *closed = new_channel(0);
	int counter = eventfd(0, 0);
	eventfd_t count;

	for (int i = 0; i < MANY; i++)
		OK(subscribe(channel, q.qp, LAST_WQE, i));
	OK(subscribe(channel, q.cq, LAST_WQE, 777)); /* which a CQ never has */
	OK(subscribe(closed, q.qp, LAST_WQE, 0));
	mlx5dv_devx_destroy_event_channel(closed);
	OK(mlx5dv_devx_subscribe_devx_event_fd(channel, counter, q.qp, LAST_WQE));

	change(q.qp, command(TO_ERR_QP, q.qpn));
	for (int i = 0; i < MANY; i++) {
		struct event e = next_event(channel, sizeof(e));

		CHECK_EQ(e.cookie, i);
		CHECK_EQ(e.eqe[1], LAST_WQE);
		CHECK_EQ(be32toh(*(uint32_t *)&e.eqe[56]), q.qpn);
	}
	CHECK(readable(counter, DEADLINE_S));
	OK(eventfd_read(counter, &count));
	CHECK_EQ(count, 1);
	CHECK(!readable(channel->fd, 0) && !readable(verbs.ctx->async_fd, 0));
}

static void arm(int sequence, int polled)
{
	uint32_t word = sequence << 28 | polled;

	q.shared->cq_record[1] = htobe32(word);
	__atomic_store_n((uint64_t *)((char *)q.uar->base_addr + 0x20), htobe64((uint64_t)word << 32 | q.cqn), __ATOMIC_SEQ_CST);
}

/* A cookie that is unread stands for later events too. */
CASE(cookies_only)
{
	set_up();
	connect_both();
	struct mlx5dv_devx_event_channel *whole = new_channel(0);
	struct mlx5dv_devx_event_channel *cookies = new_channel(MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA);
	struct sender s = sender_of(&q);

	OK(subscribe(cookies, q.cq, COMPLETION, 42));
	OK(subscribe(whole, q.cq, COMPLETION, 0));
	for (int i = 0; i < 4; i++) {
		arm(i, i);
		add_one(&s, verbs.mr->rkey);
		CHECK_EQ(be32toh(*(uint32_t *)&next_event(whole, sizeof(struct event)).eqe[56]), q.cqn);
		if (i % 2) {
			CHECK_EQ(next_event(cookies, 8).cookie, 42);
			CHECK(!readable(cookies->fd, 0));
		}
	}
}

CASE(port_event)
{
	enum { DOWN = 1 };

	set_up();
	struct mlx5dv_devx_event_channel *channel = new_channel(0);

	OK(subscribe(channel, NULL, PORT_CHANGE, 5));
	OK(system("rxed fault add port-down"));
	struct event e = next_event(channel, sizeof(e));

	CHECK(e.cookie == 5 && e.eqe[1] == PORT_CHANGE && e.eqe[3] == DOWN && e.eqe[40] >> 4 == PORT);
}

CASE(bad_subscriptions)
{
	uint16_t seventeen[17] = {};

	set_up();
	struct mlx5dv_devx_event_channel *channel = new_channel(0);

	CHECK_EQ(subscribe(channel, q.qp, 0x99, 0), EINVAL);
	CHECK_EQ(subscribe(channel, NULL, LAST_WQE, 0), EINVAL);
	CHECK_EQ(mlx5dv_devx_subscribe_devx_event(channel, q.cq, sizeof(seventeen), seventeen, 0), EINVAL);
	CHECK_EQ(mlx5dv_devx_subscribe_devx_event_fd(channel, channel->fd, q.qp, LAST_WQE), EBADF);
	REFUSED(mlx5dv_devx_create_event_channel(verbs.ctx, 2), EINVAL);
}

CASE(async_queries)
{
	struct { uint64_t id; struct mailbox out; } results[2];
	int posted = 0, error;

	set_up();
	connect_both();
	struct mlx5dv_devx_cmd_comp *comp = CHECK(mlx5dv_devx_create_cmd_comp(verbs.ctx));
	struct mailbox in = command(QUERY_QP, q.qpn);

	while (!(error = mlx5dv_devx_obj_query_async(q.qp, &in, 16, 4000, posted, comp)))
		posted++;
	CHECK_EQ(error, EAGAIN);
	CHECK_EQ(posted, (1 << 20) / 4008);
	for (int i = 0; i < posted; i++) {
		static uint8_t room[8192];

		OK(mlx5dv_devx_get_async_cmd_comp(comp, (void *)room, sizeof(room)));
		memcpy(results, room, sizeof(*results));
		CHECK(results[0].id == i && get(&results[0].out, QP_STATE) == STATE_RTS);
	}
	OK(mlx5dv_devx_obj_query_async(q.qp, &in, 16, 16, 7, comp)); /* too little room */
	OK(mlx5dv_devx_get_async_cmd_comp(comp, (void *)results, sizeof(results)));
	CHECK(results[0].id == 7 && get(&results[0].out, STATUS) == 0x51);
}

/* ---- Commands ---- */

CASE(verbs_objects)
{
	set_up();
	connect_both();
	struct mailbox out, in = command(QUERY_QP, verbs.qp->qp_num);

	OK(mlx5dv_modify_qp_udp_sport(verbs.qp, 0xc123));
	ROUND_TRIP(&verbs);
	OK(mlx5dv_devx_qp_query(verbs.qp, &in, sizeof(in), &out, sizeof(out)));
	CHECK_EQ(get(&out, QP_STATE), STATE_RTS);
	CHECK_EQ(get(&out, QP_REMOTE_QPN), q.qpn);
	CHECK_EQ(get(&out, PATH_UDP_SPORT), 0xc123);
	CHECK_EQ(get(&out, QP_FETCHED), 1);

	post_recv(&verbs, 9, sge_of(&verbs, 0, 8));
	in = command(TO_ERR_QP, verbs.qp->qp_num);
	OK(mlx5dv_devx_qp_modify(verbs.qp, &in, sizeof(in), &out, sizeof(out)));
	EXPECT_WC(verbs.rcq, 9, IBV_WC_WR_FLUSH_ERR);
}

/* A QP fails, is reset, and works again from the start of its ring. */
CASE(recovery)
{
	set_up();
	connect_both();
	struct sender s = sender_of(&q);

	add_one(&s, verbs.mr->rkey);
	add_one(&s, verbs.mr->rkey + 0x100000);
	CHECK_EQ(((struct mlx5_err_cqe *)&q.shared->cqe)->syndrome, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	CHECK_EQ(ask(q.qp, command(QUERY_QP, q.qpn), QP_STATE), STATE_ERR);

	change(q.qp, command(TO_RST_QP, q.qpn));
	q.shared->qp_record[MLX5_SND_DBR] = 0;
	move_to(&verbs, IBV_QPS_RESET);
	connect_both();
	s = sender_of(&q);
	add_one(&s, verbs.mr->rkey);
	CHECK_EQ(*(uint32_t *)verbs.buf, 2);
}

CASE(bad_fields)
{
	set_up();
	CHECK_EQ(refusal(verbs.ctx, with(cq_command(&q), CQ_LOG_SIZE, 23)), BAD_PARAMETER);
	CHECK_EQ(refusal(verbs.ctx, with(cq_command(&q), CQ_UMEM_OFFSET, -64ull)), BAD_PARAMETER);
	CHECK_EQ(refusal(verbs.ctx, with(cq_command(&q), CQ_EQN, 0)), BAD_RESOURCE);
	CHECK_EQ(refusal(verbs.ctx, with(qp_command(&q), QP_LOG_SQ_SIZE, LOG_SQ_SIZE + 1)), BAD_PARAMETER);
	CHECK_EQ(refusal(verbs.ctx, with(qp_command(&q), QP_DBR_OFFSET, 4)), BAD_PARAMETER);
	CHECK_EQ(refusal(verbs.ctx, command(CREATE_TIS, 0)), BAD_OPCODE);
}

CASE(bad_calls)
{
	set_up();
	struct mailbox out = {}, in = command(RTR2RTS_QP, q.qpn);

	CHECK_EQ(mlx5dv_devx_obj_modify(q.qp, &in, sizeof(in), &out, sizeof(out)), EREMOTEIO);
	CHECK_EQ(get(&out, STATUS), BAD_QP_STATE);
	CHECK_EQ(mlx5dv_devx_obj_modify(q.qp, &in, 16, &out, sizeof(out)), EREMOTEIO);
	CHECK_EQ(get(&out, STATUS), BAD_INPUT_LENGTH);
	CHECK_EQ(mlx5dv_devx_obj_modify(q.qp, &in, 15, &out, sizeof(out)), EINVAL);
	CHECK_EQ(mlx5dv_devx_obj_query(q.qp, &in, sizeof(in), &out, sizeof(out)), EINVAL);
	CHECK_EQ(mlx5dv_devx_obj_modify(q.cq, &in, sizeof(in), &out, sizeof(out)), EINVAL);
	in = command(DESTROY_CQ, q.cqn);
	CHECK_EQ(mlx5dv_devx_general_cmd(verbs.ctx, &in, sizeof(in), &out, sizeof(out)), EINVAL);

	CHECK_EQ(mlx5dv_devx_obj_destroy(q.cq), EBUSY);
	CHECK_EQ(mlx5dv_devx_umem_dereg(q.umem), EBUSY);
	REFUSED(mlx5dv_devx_umem_reg(verbs.ctx, map(PAGE, PROT_READ), PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	REFUSED(mlx5dv_devx_umem_reg(verbs.ctx, verbs.buf, PAGE, ALL_ACCESS), EINVAL);
	queue_destroy(&q);
}

/* Numbers are the card's, but each context can use only its own. */
CASE(other_context)
{
	set_up();
	struct queue own = queue_create(CHECK(ibv_alloc_pd(open_device(0))));
	struct ibv_context *ctx = own.pd->context;
	struct mailbox out, in = command(TO_RST_QP, q.qpn);

	CHECK_EQ(refusal(ctx, with(qp_command(&own), QP_PD, pd_number(q.pd))), BAD_RESOURCE);
	CHECK_EQ(refusal(ctx, with(qp_command(&own), QP_SEND_CQN, q.cqn)), BAD_RESOURCE);
	CHECK_EQ(refusal(ctx, with(qp_command(&own), QP_UAR, q.uar->page_id)), BAD_RESOURCE);
	CHECK_EQ(refusal(ctx, with(qp_command(&own), QP_UMEM, q.umem->umem_id)), BAD_RESOURCE);
	CHECK_EQ(mlx5dv_devx_obj_modify(own.qp, &in, sizeof(in), &out, sizeof(out)), EINVAL);
}

/* Linux gives a process 65,530 mappings. */
CASE(thousand_contexts)
{
	struct ibv_device *device = open_device(0)->device;
	int mappings = 0;

	for (int i = 1; i < 1000; i++)
		CHECK(ibv_open_device(device));
	FILE *maps = CHECK(fopen("/proc/self/maps", "r"));

	for (int c; (c = getc(maps)) != EOF;)
		mappings += c == '\n';
	CHECK(mappings < 10000);
}

/* For tests that look from outside: it leaves all to be cleaned up. */
CASE(linger)
{
	set_up_with_rmp();
	printf("ready %u\n", q.qpn);
	if (getenv("LINGER"))
		pause();
}

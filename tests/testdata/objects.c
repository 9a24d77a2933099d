/* What the kernel keeps for a context, where rdma-core's own suite looks no further than success. */
#include "cases.h"

#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <sys/wait.h>

enum { LEN = 3000 };

static void write_and_check(struct end *a, struct end *b, unsigned seed)
{
	fill(a->buf, LEN, seed);
	POST(a, IBV_WR_RDMA_WRITE, .id = seed, .sge = sge_of(a, 0, LEN), .to = remote_of(b, 0));
	EXPECT_OK(a->scq, seed);
	CHECK_FILLED(b->buf, LEN, seed);
}

/* with_qp returns e with a new QP in pd, whose send completions go to cq. */
static struct end with_qp(struct end e, struct ibv_pd *pd, struct ibv_cq *cq)
{
	e.scq = cq;

	struct ibv_qp_init_attr init = qp_init_attr(&e);

	e.qp = CHECK(ibv_create_qp(pd, &init));
	return e;
}

static void take_event(struct end *e, struct ibv_cq *want)
{
	struct ibv_cq *cq;
	void *context;

	CHECK(readable(e->channel->fd, DEADLINE_S));
	OK(ibv_get_cq_event(e->channel, &cq, &context));
	CHECK(cq == want);
	ibv_ack_cq_events(cq, 1);
}

/* Both kinds of doorbell must be heard: the QP's and the CQ's. */
static void write_with_event(struct end *a, struct end *b, unsigned seed)
{
	OK(ibv_req_notify_cq(a->scq, 0));
	write_and_check(a, b, seed);
	take_event(a, a->scq);
}

CASE(a_handle_means_nothing_in_another_context)
{
	struct end owner = open_end(0, CONFIG());
	struct ibv_context *stranger = open_device(0);
	struct ibv_pd stolen = { stranger, owner.pd->handle };

	REFUSED(ibv_import_pd(stranger, owner.pd->handle), ENOENT);
	REFUSED(ibv_alloc_mw(&stolen, IBV_MW_TYPE_1), ENOENT);
	REFUSED(ibv_import_pd(owner.ctx, owner.mr->handle), EINVAL);
	close_end(&owner);
}

CASE(doorbells_without_blueflame)
{
	OK(setenv("MLX5_SHUT_UP_BF", "1", 1));
	PAIR();
	write_with_event(&a, &b, 1);
}

CASE(every_register_is_watched)
{
	PAIR(.depth = 1);
	for (int i = 0; i < 1100; i++) {
		struct end self = with_qp(a, a.pd, a.scq);

		connect_to(&self, address_of(&self));
		if (i % 16 == 0)
			ROUND_TRIP(&self);
	}
}

CASE(thread_domains)
{
	enum { MOST = 2 * (1024 - 2) }; /* two to a UAR; the CQs and the QP have taken two UARs */
	PAIR();
	for (int i = 0; i < MOST; i++) {
		struct ibv_td *td = CHECK(ibv_alloc_td(a.ctx, &(struct ibv_td_init_attr){}));

		if (i > 2 && i < MOST - 2)
			continue;

		struct ibv_pd *pd = CHECK(ibv_alloc_parent_domain(a.ctx, &(struct ibv_parent_domain_init_attr){ a.pd, td }));
		struct end a2 = with_qp(a, pd, a.scq), b2 = with_qp(b, b.pd, b.scq);

		join(&a2, &b2);
		write_and_check(&a2, &b2, 2 * i);
		write_and_check(&a2, &b2, 2 * i + 1);
	}
	REFUSED(ibv_alloc_td(a.ctx, &(struct ibv_td_init_attr){}), ENOMEM);
}

/* The child has its own rings, and its own events, but its parent's PD and MR. */
CASE(import_into_another_process)
{
	PAIR();
	fill(a.buf, LEN, 1);
	if (!fork()) {
		struct end c = { a.config, CHECK(ibv_import_device(a.ctx->cmd_fd)), .buf = a.buf };

		memset(a.buf, 0, LEN);
		c.pd = CHECK(ibv_import_pd(c.ctx, a.pd->handle));
		c.mr = CHECK(ibv_import_mr(c.pd, a.mr->handle));
		CHECK_EQ(c.mr->length, a.mr->length);
		c.channel = CHECK(ibv_create_comp_channel(c.ctx));
		c.rcq = CHECK(ibv_create_cq(c.ctx, 8, NULL, c.channel, 0));
		c = with_qp(c, c.pd, c.rcq);

		struct end d = open_end(0, CONFIG());

		join(&c, &d);
		OK(ibv_req_notify_cq(c.scq, 0));
		POST(&c, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&c, 0, LEN), .to = remote_of(&d, 0));
		take_event(&c, c.scq);
		EXPECT_OK(c.scq, 1);
		CHECK_FILLED(d.buf, LEN, 1);

		POST(&d, IBV_WR_RDMA_WRITE, .id = 2, .sge = sge_of(&d, 0, LEN), .to = { 0, c.mr->rkey });
		EXPECT_ASYNC(c.ctx, IBV_EVENT_QP_ACCESS_ERR);
		exit(0);
	}
	int status;

	CHECK(wait(&status) > 0);
	OK(status);
	CHECK(!readable(a.ctx->async_fd, 0));
	write_and_check(&a, &b, 2);
}

/* The card would see such rings overlap. */
CASE(rings_mapped_from_the_device_are_refused)
{
	struct ibv_context *ctx = open_device(0);

	OK(setenv("MLX_CQ_ALLOC_TYPE", "CONTIG", 1));
	REFUSED(ibv_create_cq(ctx, 8, NULL, NULL, 0), EINVAL);
	OK(unsetenv("MLX_CQ_ALLOC_TYPE"));
	CHECK(ibv_create_cq(ctx, 8, NULL, NULL, 0));
}

CASE(destroy_with_events_unread)
{
	PAIR();
	OK(ibv_req_notify_cq(b.rcq, 0));
	post_recv(&b, 1, sge_of(&b, 0, LEN));
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, LEN), .to = { 0, b.mr->rkey });
	CHECK(readable(b.ctx->async_fd, DEADLINE_S));
	CHECK(readable(b.channel->fd, DEADLINE_S));
	OK(ibv_destroy_qp(b.qp));
	OK(ibv_destroy_cq(b.rcq));
	CHECK(!readable(b.ctx->async_fd, 0));
	CHECK(!readable(b.channel->fd, 0));
}

CASE(iova_and_the_null_region)
{
	enum { IOVA = 0x7000000 };
	PAIR();
	struct ibv_mr *moved = CHECK(ibv_reg_mr_iova(b.pd, b.buf + PAGE, LEN, IOVA, ALL_ACCESS));
	struct ibv_mr *null = CHECK(ibv_alloc_null_mr(a.pd));

	fill(a.buf, LEN, 1);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, LEN), .to = { IOVA, moved->rkey });
	EXPECT_OK(a.scq, 1);
	CHECK_FILLED(b.buf + PAGE, LEN, 1);

	struct ibv_sge nowhere = { (uintptr_t)a.buf, LEN, null->lkey };

	POST(&a, IBV_WR_RDMA_READ, .id = 2, .sge = nowhere, .to = remote_of(&b, 0));
	POST(&a, IBV_WR_RDMA_WRITE, .id = 3, .sge = nowhere, .to = { IOVA, moved->rkey });
	EXPECT_OK(a.scq, 2);
	EXPECT_OK(a.scq, 3);
	CHECK_FILLED(a.buf, LEN, 1);
	CHECK_ZERO(b.buf + PAGE, LEN);
}

static int prefetch(struct ibv_pd *pd, struct ibv_mr *mr, void *addr)
{
	return ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
			     &(struct ibv_sge){ (uintptr_t)addr, PAGE, mr->lkey }, 1);
}

/* The memory need not exist until it is used, and must then. */
CASE(on_demand_paging)
{
	PAIR();
	uint8_t *later = map(2 * PAGE, PROT_NONE);
	struct ibv_mr *mr = CHECK(ibv_reg_mr(b.pd, later, 2 * PAGE, ALL_ACCESS | IBV_ACCESS_ON_DEMAND));

	CHECK_EQ(prefetch(b.pd, mr, later), EFAULT);
	OK(mprotect(later, PAGE, PROT_READ | PROT_WRITE));
	OK(prefetch(b.pd, mr, later));
	CHECK_EQ(prefetch(b.pd, mr, later - 1), EFAULT);
	CHECK_EQ(prefetch(b.pd, b.mr, b.buf), EINVAL);
	CHECK_EQ(prefetch(CHECK(ibv_alloc_pd(b.ctx)), mr, later), EPERM);

	POST(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 1, .sge = sge_of(&a, 0, 8), .to = { (uintptr_t)later, mr->rkey }, .compare_add = 5);
	EXPECT_OK(a.scq, 1);
	CHECK_EQ(*(uint64_t *)later, 5);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 2, .sge = sge_of(&a, 0, 8), .to = { (uintptr_t)later + PAGE, mr->rkey });
	EXPECT_WC(a.scq, 2, IBV_WC_REM_ACCESS_ERR);
}

CASE(device_memory)
{
	PAIR();
	struct ibv_device_attr_ex attr;

	OK(ibv_query_device_ex(b.ctx, NULL, &attr));
	struct ibv_dm *first = CHECK(ibv_alloc_dm(b.ctx, &(struct ibv_alloc_dm_attr){ LEN }));
	struct ibv_dm *dm = CHECK(ibv_alloc_dm(b.ctx, &(struct ibv_alloc_dm_attr){ LEN }));
	struct ibv_mr *mr = CHECK(ibv_reg_dm_mr(b.pd, dm, 0, LEN, ALL_ACCESS | IBV_ACCESS_ZERO_BASED));

	fill(a.buf, LEN, 1);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, LEN), .to = { 0, mr->rkey });
	EXPECT_OK(a.scq, 1);
	OK(ibv_memcpy_from_dm(b.buf, dm, 0, LEN));
	CHECK_FILLED(b.buf, LEN, 1);
	OK(ibv_memcpy_from_dm(b.buf, first, 0, LEN));
	CHECK_ZERO(b.buf, LEN);
	CHECK_EQ(ibv_free_dm(dm), EBUSY);

	/* The device has only so much, and a closed context's is free at once. */
	struct ibv_alloc_dm_attr all = { attr.max_dm_size };

	CHECK(!ibv_alloc_dm(b.ctx, &all));
	OK(ibv_dereg_mr(mr));
	OK(ibv_free_dm(dm));
	OK(ibv_free_dm(first));
	for (int i = 0; i < 20; i++) {
		if (!fork())
			exit(!ibv_alloc_dm(open_device(1), &all));
		int status;

		CHECK(wait(&status) > 0);
		OK(status);
	}
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *ctx, int fd, int oflags)
{
	return ibv_open_xrcd(ctx, &(struct ibv_xrcd_init_attr){ IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, oflags });
}

static struct ibv_qp *open_qp(struct ibv_xrcd *xrcd, uint32_t qpn)
{
	return ibv_open_qp(xrcd->context, &(struct ibv_qp_open_attr){
		IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE, qpn, xrcd, .qp_type = IBV_QPT_XRC_RECV });
}

CASE(xrc_domain_shared_through_a_file)
{
	struct ibv_context *one = open_device(0), *two = open_device(0);
	int fd = fileno(CHECK(tmpfile()));

	REFUSED(open_xrcd(one, fd, 0), EAGAIN);
	struct ibv_xrcd *first = CHECK(open_xrcd(one, fd, O_CREAT | O_EXCL));

	REFUSED(open_xrcd(two, fd, O_CREAT | O_EXCL), EINVAL);
	struct ibv_xrcd *second = CHECK(open_xrcd(two, dup(fd), 0)), *other = CHECK(open_xrcd(two, -1, O_CREAT));
	struct ibv_qp *made = CHECK(ibv_create_qp_ex(one, &(struct ibv_qp_init_attr_ex){
		.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = first }));
	uint32_t qpn = made->qp_num;

	REFUSED(open_qp(other, qpn), EINVAL);
	struct end opened = { .qp = CHECK(open_qp(second, qpn)) };

	CHECK_EQ(ibv_close_xrcd(second), EBUSY);

	/* The QP outlives the context that made it, and ends with its last user. */
	OK(ibv_destroy_qp(made)); /* or libmlx5 keeps its doorbell mapped, and so the context open */
	OK(ibv_close_device(one));
	OK(modify(&opened, (struct ibv_qp_attr){ .port_num = PORT }, IBV_QPS_INIT, INIT_MASK));
	CHECK_EQ(query(&opened).qp_state, IBV_QPS_INIT);

	/* libmlx5 crashes if it destroys a QP that it did not create. */
	struct ibv_context *three = open_device(0);
	struct ibv_xrcd *third = CHECK(open_xrcd(three, fd, 0));

	OK(ibv_close_device(two));
	REFUSED(open_qp(third, qpn), EINVAL);
	OK(ibv_close_xrcd(third));
	REFUSED(open_xrcd(three, fd, 0), EAGAIN);
}

CASE(resize_a_cq_that_holds_completions)
{
	PAIR(.cqe = 15);
	int sizes[] = { 100, 15, 31 }, id = 0;

	for (int i = 0; i < COUNT(sizes); i++) {
		for (int n = 0; n < 11; n++) {
			post_recv(&b, id + n, (struct ibv_sge){});
			POST(&a, IBV_WR_SEND, .unsignalled = true);
		}
		ROUND_TRIP(&a);
		OK(ibv_resize_cq(b.rcq, sizes[i]));
		CHECK(b.rcq->cqe >= sizes[i]);
		for (int n = 0; n < 11; n++)
			EXPECT_OK(b.rcq, id + n);
		EXPECT_EMPTY(b.rcq);
		id += 11;
	}
}

CASE(moderation_delays_a_lone_event)
{
	enum { PERIOD_US = 4000 };
	PAIR();
	OK(ibv_modify_cq(a.scq, &(struct ibv_modify_cq_attr){ IBV_CQ_ATTR_MODERATE, { 100, PERIOD_US } }));

	double start = now();

	write_with_event(&a, &b, 1);
	CHECK(now() - start >= PERIOD_US / 1e6 * 0.9);
}

static uint64_t wall_ns(void)
{
	struct timespec t;

	clock_gettime(CLOCK_REALTIME, &t);
	return t.tv_sec * 1000000000ull + t.tv_nsec;
}

static uint64_t device_clock(struct ibv_context *ctx)
{
	struct ibv_values_ex values = { IBV_VALUES_MASK_RAW_CLOCK };

	OK(ibv_query_rt_values_ex(ctx, &values));
	return values.raw_clock.tv_nsec;
}

CASE(the_clock_runs_in_an_idle_context)
{
	struct ibv_context *ctx = open_device(0);
	uint64_t start = device_clock(ctx);

	UNTIL(device_clock(ctx) > start);
}

CASE(timestamps_tell_the_time)
{
	const uint64_t slack = 1000000000;
	PAIR();
	struct ibv_cq_ex *cq = CHECK(ibv_create_cq_ex(a.ctx, &(struct ibv_cq_init_attr_ex){
		.cqe = 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK }));
	struct end self = with_qp(a, a.pd, ibv_cq_ex_to_cq(cq));

	connect_to(&self, address_of(&self));

	uint64_t before = wall_ns(), ticks = device_clock(a.ctx);

	POST(&self, IBV_WR_RDMA_WRITE);
	UNTIL(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));

	uint64_t stamp = ibv_wc_read_completion_ts(cq), wall = ibv_wc_read_completion_wallclock_ns(cq);

	ibv_end_poll(cq);
	CHECK(ticks > 0 && stamp >= ticks);
	CHECK(wall > before - slack && wall < wall_ns() + slack);
	UNTIL(device_clock(a.ctx) > stamp + 10000000);
}

CASE(direct_verbs_queries_tell_the_truth)
{
	struct end e = open_end(0, CONFIG());
	struct mlx5dv_context dv = { .comp_mask = MLX5DV_CONTEXT_MASK_CQE_COMPRESION | MLX5DV_CONTEXT_MASK_DYN_BFREGS };
	struct mlx5dv_port port = { .flags = -1 };

	OK(mlx5dv_query_device(e.ctx, &dv));
	/* Later libraries add flags of their own. */
	CHECK_EQ(dv.flags & (2 * MLX5DV_CONTEXT_FLAGS_REAL_TIME_TS - 1), MLX5DV_CONTEXT_FLAGS_CQE_V1 | MLX5DV_CONTEXT_FLAGS_CQE_128B_PAD);
	CHECK_EQ(dv.cqe_comp_caps.max_num, 0);
	CHECK(dv.max_dynamic_bfregs > 0);
	OK(mlx5dv_query_port(e.ctx, PORT, &port));
	CHECK_EQ(port.flags, 0);
	CHECK_EQ(mlx5dv_query_port(e.ctx, PORT + 1, &port), EINVAL);
}

CASE(what_rxed_lacks_is_refused)
{
	struct end e = open_end(0, CONFIG());

	REFUSED(mlx5dv_create_mkey(&(struct mlx5dv_mkey_init_attr){ e.pd, MLX5DV_MKEY_INIT_ATTR_FLAGS_CRYPTO, 4 }), EOPNOTSUPP);
	REFUSED(mlx5dv_alloc_var(e.ctx, 0), EOPNOTSUPP);
	REFUSED(ibv_create_counters(e.ctx, &(struct ibv_counters_init_attr){}), EOPNOTSUPP);
	REFUSED(ibv_reg_dmabuf_mr(e.pd, 0, PAGE, 0, STDIN_FILENO, 0), EOPNOTSUPP);
	REFUSED(ibv_create_flow(e.qp, &(struct ibv_flow_attr){ .size = sizeof(struct ibv_flow_attr), .port = PORT }), EOPNOTSUPP);
	REFUSED(ibv_create_wq(e.ctx, &(struct ibv_wq_init_attr){ .max_wr = 4, .max_sge = 1, .pd = e.pd, .cq = e.rcq }), EOPNOTSUPP);
	CHECK_EQ(ibv_modify_qp(e.qp, &(struct ibv_qp_attr){ .rate_limit = 1000 }, IBV_QP_RATE_LIMIT), EOPNOTSUPP);

	struct ibv_cq_init_attr_ex small = { .cqe = 8 };
	struct ibv_cq *extended = ibv_cq_ex_to_cq(CHECK(ibv_create_cq_ex(e.ctx, &small)));

	REFUSED(mlx5dv_create_cq(e.ctx, &small, &(struct mlx5dv_cq_init_attr){
		MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE, MLX5DV_CQE_RES_FORMAT_HASH }), EINVAL);
	REFUSED(ibv_create_srq_ex(e.ctx, &(struct ibv_srq_init_attr_ex){
		.attr = { 4, 1 }, .srq_type = IBV_SRQT_TM, .pd = e.pd, .cq = extended, .tm_cap = { 4, 4 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM }), EOPNOTSUPP);

	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RAW_PACKET, .send_cq = e.scq, .recv_cq = e.rcq, .cap = { 1, 0, 1 },
		.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = e.pd,
	};

	REFUSED(ibv_create_qp_ex(e.ctx, &init), EOPNOTSUPP);
}

/* How work requests fail on a ConnectX: status, vendor_err, flushes, and what the responder sees. */
#include "cases.h"
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum vendor_err {
	NO_LOCAL_WRITE = 0x33,
	UNKNOWN_LKEY = 0x52,
	BEYOND_THE_MR = 0x53,
	SILENCE = 0x81,
	RNR = 0x87,
	REMOTE_ACCESS_NAK = 0x88,
	REMOTE_OPERATION_NAK = 0x89,
	INVALID_REQUEST_NAK = 0x8a,
	FIRST_FLUSH = 0xf5,
	FLUSH = 0xf9,
};

enum { BAD_KEY = 0x7bad00, QUICK_TIMEOUT = 10 /* 4 ms */ };

static struct ibv_mr *register_again(struct end *e, struct ibv_pd *pd, int access)
{
	return CHECK(ibv_reg_mr(pd, e->buf, e->config.size, access));
}

static struct ibv_mr *register_in_another_pd(struct end *e)
{
	return register_again(e, CHECK(ibv_alloc_pd(e->ctx)), ALL_ACCESS);
}

static uint32_t deregistered_key(struct end *e)
{
	struct ibv_mr *mr = register_again(e, e->pd, ALL_ACCESS);
	uint32_t key = mr->rkey;

	OK(ibv_dereg_mr(mr));
	register_again(e, e->pd, ALL_ACCESS); /* may take the slot, but not the key */
	return key;
}

/* expect_broken checks that the QP is in error, where whatever is posted is flushed. */
static void expect_broken(struct end *e)
{
	CHECK_EQ(query(e).qp_state, IBV_QPS_ERR);
	POST(e, IBV_WR_SEND, .id = 91, .unsignalled = true);
	EXPECT_ERROR(e->scq, 91, IBV_WC_WR_FLUSH_ERR, FLUSH);
	post_recv(e, 92, sge_of(e, 0, 8));
	EXPECT_ERROR(e->rcq, 92, IBV_WC_WR_FLUSH_ERR, FLUSH);
}

static void expect_untouched(struct end *e)
{
	CHECK_EQ(query(e).qp_state, IBV_QPS_RTS);
	CHECK(!readable(e->ctx->async_fd, 0));
	EXPECT_EMPTY(e->rcq);
	CHECK_ZERO(e->buf, e->config.size);
}

/* ---- Errors that the requester finds ---- */

static uint32_t fail_locally(struct end *a, struct end *b, struct ibv_sge sge)
{
	fill(a->buf, a->config.size, 1);
	POST(a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge, .to = remote_of(b, 0), .unsignalled = true);
	struct ibv_wc wc = EXPECT_WC(a->scq, 1, IBV_WC_LOC_PROT_ERR);

	CHECK_EQ(wc.qp_num, a->qp->qp_num);
	expect_broken(a);
	expect_untouched(b);
	return wc.vendor_err;
}

CASE(unknown_lkey)
{
	PAIR();
	CHECK_EQ(fail_locally(&a, &b, (struct ibv_sge){ (uintptr_t)a.buf, 8, BAD_KEY }), UNKNOWN_LKEY);
}

CASE(deregistered_lkey)
{
	PAIR();
	CHECK_EQ(fail_locally(&a, &b, (struct ibv_sge){ (uintptr_t)a.buf, 8, deregistered_key(&a) }), UNKNOWN_LKEY);
}

CASE(lkey_of_another_pd)
{
	PAIR();
	fail_locally(&a, &b, (struct ibv_sge){ (uintptr_t)a.buf, 8, register_in_another_pd(&a)->lkey });
}

CASE(sge_past_the_end)
{
	PAIR();
	CHECK_EQ(fail_locally(&a, &b, sge_of(&a, a.config.size - 7, 8)), BEYOND_THE_MR);
}

CASE(sge_before_the_start)
{
	PAIR();
	CHECK_EQ(fail_locally(&a, &b, sge_of(&a, -1, 8)), BEYOND_THE_MR);
}

CASE(read_without_local_write)
{
	PAIR();
	struct ibv_sge sge = { (uintptr_t)a.buf, 8, register_again(&a, a.pd, 0)->lkey };

	fill(b.buf, 8, 1);
	POST(&a, IBV_WR_RDMA_READ, .sge = sge, .to = remote_of(&b, 0));
	EXPECT_ERROR(a.scq, 0, IBV_WC_LOC_PROT_ERR, NO_LOCAL_WRITE);
	CHECK_ZERO(a.buf, 8);
	expect_broken(&a);
}

CASE(message_over_the_port_limit)
{
	PAIR(.size = (1 << 30) + 1);

	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, 0, a.config.size), .to = remote_of(&b, 0));
	EXPECT_WC(a.scq, 0, IBV_WC_LOC_LEN_ERR);
	expect_broken(&a);
}

/* ---- Errors that the responder finds ---- */

/* The NAK breaks both QPs, and nothing is placed or read. */
static void fail_remotely(struct end *a, struct end *b, enum ibv_wr_opcode op, struct remote to,
			  enum ibv_wc_status status)
{
	bool access = status == IBV_WC_REM_ACCESS_ERR;

	fill(a->buf, 8, 1);
	post_recv(b, 2, sge_of(b, 0, 8));
	POST(a, op, .id = 1, .sge = sge_of(a, 0, 8), .to = to, .compare_add = 1);
	EXPECT_ERROR(a->scq, 1, status, access ? REMOTE_ACCESS_NAK : INVALID_REQUEST_NAK);
	CHECK(EXPECT_ASYNC(b->ctx, access ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR).element.qp == b->qp);
	EXPECT_WC(b->rcq, 2, IBV_WC_WR_FLUSH_ERR);
	CHECK_FILLED(a->buf, 8, 1);
	CHECK_ZERO(b->buf, b->config.size);
	CHECK(!readable(a->ctx->async_fd, 0));
	expect_broken(a);
	expect_broken(b);
}

static const struct {
	enum ibv_wr_opcode op;
	int right;
} remote_ops[] = {
	{ IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
	{ IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, IBV_ACCESS_REMOTE_ATOMIC },
};

/* The arguments after the name make a struct remote; they may use b, the responder, and right. */
#define ACCESS_ERROR_CASE(name, ...) \
	CASE(name) \
	{ \
		for (int i = 0; i < COUNT(remote_ops); i++) { \
			PAIR(); \
			__attribute__((unused)) int right = remote_ops[i].right; \
			printf("opcode %d\n", remote_ops[i].op); \
			fail_remotely(&a, &b, remote_ops[i].op, (struct remote){ __VA_ARGS__ }, IBV_WC_REM_ACCESS_ERR); \
		} \
	}

ACCESS_ERROR_CASE(unknown_rkey, (uintptr_t)b.buf, BAD_KEY)
ACCESS_ERROR_CASE(deregistered_rkey, (uintptr_t)b.buf, deregistered_key(&b))
ACCESS_ERROR_CASE(rkey_of_another_pd, (uintptr_t)b.buf, register_in_another_pd(&b)->rkey)
ACCESS_ERROR_CASE(mr_lacks_the_right, (uintptr_t)b.buf, register_again(&b, b.pd, ALL_ACCESS & ~right)->rkey)
ACCESS_ERROR_CASE(remote_past_the_end, (uintptr_t)b.buf + b.config.size, b.mr->rkey)
ACCESS_ERROR_CASE(remote_before_the_start, (uintptr_t)b.buf - 8, b.mr->rkey)
ACCESS_ERROR_CASE(remote_range_overflows, -8ull, b.mr->rkey)

CASE(qp_lacks_the_right)
{
	for (int i = 0; i < COUNT(remote_ops); i++) {
		PAIR(.access = REMOTE_ACCESS & ~remote_ops[i].right);

		fail_remotely(&a, &b, remote_ops[i].op, remote_of(&b, 0), IBV_WC_REM_INV_REQ_ERR);
	}
}

CASE(responder_has_no_read_resources)
{
	PAIR_OF(CONFIG(), CONFIG(.rd_atomic = 0));
	fail_remotely(&a, &b, IBV_WR_RDMA_READ, remote_of(&b, 0), IBV_WC_REM_INV_REQ_ERR);
}

CASE(unaligned_atomic)
{
	PAIR();
	fail_remotely(&a, &b, IBV_WR_ATOMIC_FETCH_AND_ADD, remote_of(&b, 4), IBV_WC_REM_INV_REQ_ERR);
}

CASE(write_off_the_end_places_whole_packets)
{
	enum { MTU = 1024, ROOM = 2 * MTU + 100 };
	PAIR(.mtu = IBV_MTU_1024);
	struct ibv_mr *small = CHECK(ibv_reg_mr(b.pd, b.buf, ROOM, ALL_ACCESS));

	fill(a.buf, 4 * MTU, 1);
	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, 0, 4 * MTU), .to = { (uintptr_t)b.buf, small->rkey });
	EXPECT_ERROR(a.scq, 0, IBV_WC_REM_ACCESS_ERR, REMOTE_ACCESS_NAK);
	CHECK_FILLED(b.buf, 2 * MTU, 1);
	CHECK_ZERO(b.buf + 2 * MTU, 2 * MTU);
}

CASE(receive_too_small)
{
	for (uint32_t room = 10; room < 4000; room += 2000) { /* in the first packet, and in a later one */
		PAIR();

		fill(a.buf, room + 1, 1);
		post_recv(&b, 1, sge_of(&b, 0, room));
		post_recv(&b, 2, sge_of(&b, PAGE, PAGE));
		POST(&a, IBV_WR_SEND, .sge = sge_of(&a, 0, room + 1));
		EXPECT_ERROR(a.scq, 0, IBV_WC_REM_INV_REQ_ERR, INVALID_REQUEST_NAK);
		EXPECT_WC(b.rcq, 1, IBV_WC_LOC_LEN_ERR);
		EXPECT_ERROR(b.rcq, 2, IBV_WC_WR_FLUSH_ERR, FLUSH);
		CHECK_ZERO(b.buf + room, 2 * PAGE);
		expect_broken(&a);
		expect_broken(&b);
	}
}

/* The message is too long to be scattered to the CQE, which would check no key. */
CASE(receive_with_a_bad_lkey)
{
	for (int known = 0; known <= 1; known++) {
		PAIR();
		uint32_t lkey = known ? register_again(&b, b.pd, 0)->lkey : BAD_KEY;

		fill(a.buf, 200, 1);
		post_recv(&b, 1, (struct ibv_sge){ (uintptr_t)b.buf, 200, lkey });
		POST(&a, IBV_WR_SEND, .sge = sge_of(&a, 0, 200));
		EXPECT_ERROR(a.scq, 0, IBV_WC_REM_OP_ERR, REMOTE_OPERATION_NAK);
		EXPECT_WC(b.rcq, 1, IBV_WC_LOC_PROT_ERR);
		CHECK_ZERO(b.buf, 200);
		expect_broken(&a);
		expect_broken(&b);
	}
}

CASE(path_mtus_differ)
{
	for (int mtu = IBV_MTU_512; mtu <= IBV_MTU_2048; mtu += 2) {
		PAIR_OF(CONFIG(.mtu = mtu), CONFIG(.mtu = IBV_MTU_1024));

		POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, 512), .to = remote_of(&b, 0));
		POST(&a, IBV_WR_RDMA_WRITE, .id = 2, .sge = sge_of(&a, 0, 8192), .to = remote_of(&b, 0));
		EXPECT_OK(a.scq, 1);
		EXPECT_ERROR(a.scq, 2, IBV_WC_REM_INV_REQ_ERR, INVALID_REQUEST_NAK);
	}
}

/* ---- Retries ---- */

CASE(rnr_retries_run_out)
{
	enum ibv_wr_opcode takes_a_receive[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };

	for (int i = 0; i < COUNT(takes_a_receive); i++) {
		PAIR(.rnr_retry = i * 6);

		POST(&a, takes_a_receive[i], .sge = sge_of(&a, 0, 8), .to = remote_of(&b, 0));
		EXPECT_ERROR(a.scq, 0, IBV_WC_RNR_RETRY_EXC_ERR, RNR);
		expect_broken(&a);
		expect_untouched(&b);
	}
}

CASE(rnr_waits_for_the_responders_timer)
{
	PAIR_OF(CONFIG(.rnr_retry = 3), CONFIG(.rnr_timer = 22 /* 20.48 ms */));
	double start = now();

	POST(&a, IBV_WR_SEND);
	EXPECT_ERROR(a.scq, 0, IBV_WC_RNR_RETRY_EXC_ERR, RNR);
	CHECK(now() - start >= 3 * 0.02048);
}

static void expect_silence(struct end *a)
{
	double start = now();

	POST(a, IBV_WR_SEND, .id = 1);
	POST(a, IBV_WR_SEND, .id = 2);
	EXPECT_ERROR(a->scq, 1, IBV_WC_RETRY_EXC_ERR, SILENCE);
	CHECK(now() - start >= a->config.retry * 4.096e-6 * (1 << a->config.timeout));
	EXPECT_ERROR(a->scq, 2, IBV_WC_WR_FLUSH_ERR, FLUSH);
	expect_broken(a);
}

CASE(peer_destroyed)
{
	PAIR(.timeout = QUICK_TIMEOUT);

	OK(ibv_destroy_qp(b.qp));
	expect_silence(&a);
}

CASE(peer_in_error)
{
	PAIR(.timeout = QUICK_TIMEOUT);

	move_to(&b, IBV_QPS_ERR);
	expect_silence(&a);
}

CASE(peer_not_ready)
{
	struct end a = open_end(0, CONFIG(.timeout = QUICK_TIMEOUT)), b = open_end(1, CONFIG());

	connect_to(&a, address_of(&b));
	OK(modify(&b, qp_attr(&b, address_of(&a)), IBV_QPS_INIT, INIT_MASK));
	post_recv(&b, 0, sge_of(&b, 0, 8));
	expect_silence(&a);
	EXPECT_EMPTY(b.rcq);
}

CASE(peer_expects_another_psn)
{
	struct end a = open_end(0, CONFIG(.timeout = QUICK_TIMEOUT, .psn = 1000)), b = open_end(1, CONFIG());
	struct address wrong = address_of(&a);

	wrong.psn = 900;
	connect_to(&a, address_of(&b));
	connect_to(&b, wrong);
	post_recv(&b, 0, sge_of(&b, 0, 8));
	POST(&a, IBV_WR_SEND);
	EXPECT_ERROR(a.scq, 0, IBV_WC_RETRY_EXC_ERR, SILENCE);
	expect_untouched(&b);
}

CASE(peer_killed)
{
	struct hello {
		struct address address;
		struct remote buffer;
	} mine, theirs;
	int sockets[2];

	OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	pid_t child = fork();
	int link = sockets[child == 0];
	struct end e = open_end(child == 0, CONFIG(.timeout = 12));

	close(sockets[child != 0]);
	mine = (struct hello){ address_of(&e), remote_of(&e, 0) };
	CHECK_EQ(write(link, &mine, sizeof(mine)), sizeof(mine));
	CHECK_EQ(read(link, &theirs, sizeof(theirs)), sizeof(theirs));
	connect_to(&e, theirs.address);
	if (child == 0) {
		CHECK_EQ(write(link, "", 1), 1);
		exit(read(link, &theirs, 1));
	}
	CHECK_EQ(read(link, &mine, 1), 1);

	struct request write = { IBV_WR_RDMA_WRITE, .sge = sge_of(&e, 0, 5000), .to = theirs.buffer };
	struct ibv_wc wc;

	OK(try_post(&e, write));
	EXPECT_OK(e.scq, 0);
	OK(kill(child, SIGKILL));
	CHECK_EQ(waitpid(child, NULL, 0), child);
	UNTIL((OK(try_post(&e, write)), wc = NEXT_WC(e.scq)).status != IBV_WC_SUCCESS);
	/* A card gives either, by whether the QP or the MR goes first. */
	if (wc.status != IBV_WC_REM_ACCESS_ERR)
		CHECK_EQ(wc.status, IBV_WC_RETRY_EXC_ERR);
}

/* ---- Flushing ---- */

CASE(successes_then_the_cause_then_flushes)
{
	for (int local = 0; local <= 1; local++) {
		PAIR();

		fill(a.buf, 10, 1);
		post_recv(&a, 20, sge_of(&a, PAGE, 8));
		for (int i = 0; i < 10; i++) {
			struct request r = { IBV_WR_RDMA_WRITE, i, sge_of(&a, i, 1), .to = remote_of(&b, i), .unsignalled = i % 2 };

			if (i == 5)
				*(local ? &r.sge.lkey : &r.to.rkey) = BAD_KEY;
			OK(try_post(&a, r));
		}
		for (int i = 0; i < 5; i += 2)
			EXPECT_OK(a.scq, i);
		EXPECT_WC(a.scq, 5, local ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR);
		for (int i = 6; i < 10; i++)
			EXPECT_ERROR(a.scq, i, IBV_WC_WR_FLUSH_ERR, FLUSH);
		EXPECT_ERROR(a.rcq, 20, IBV_WC_WR_FLUSH_ERR, FLUSH);
		expect_broken(&a);
		CHECK_FILLED(b.buf, 5, 1);
		CHECK_ZERO(b.buf + 5, 5);
	}
}

CASE(move_to_error_flushes_sends)
{
	PAIR();

	for (int i = 0; i < 6; i++) /* they wait, as the peer has no receive */
		POST(&a, IBV_WR_SEND, .id = i, .unsignalled = i % 2);
	move_to(&a, IBV_QPS_ERR);
	for (int i = 0; i < 6; i++)
		EXPECT_ERROR(a.scq, i, IBV_WC_WR_FLUSH_ERR, i ? FLUSH : FIRST_FLUSH);
	CHECK(!readable(a.ctx->async_fd, 0));
}

CASE(move_to_error_flushes_receives)
{
	PAIR();

	for (int i = 0; i < a.cap.max_recv_wr; i++)
		post_recv(&a, i, sge_of(&a, 0, 8));
	move_to(&a, IBV_QPS_ERR);
	for (int i = 0; i < a.cap.max_recv_wr; i++)
		EXPECT_WC(a.rcq, i, IBV_WC_WR_FLUSH_ERR);
	EXPECT_EMPTY(a.rcq);
}

CASE(reset_revives_a_qp)
{
	PAIR();

	for (int round = 1; round <= 3; round++) {
		fill(a.buf, 3000, round);
		post_recv(&b, round, sge_of(&b, 0, 3000));
		POST(&a, IBV_WR_SEND, .id = round, .sge = sge_of(&a, 0, 3000));
		EXPECT_OK(a.scq, round);
		EXPECT_OK(b.rcq, round);
		CHECK_FILLED(b.buf, 3000, round);

		post_recv(&b, 99, sge_of(&b, 0, 8)); /* the reset discards it */
		POST(&a, IBV_WR_SEND, .sge = { (uintptr_t)a.buf, 8, BAD_KEY });
		EXPECT_WC(a.scq, 0, IBV_WC_LOC_PROT_ERR);
		move_to(&a, IBV_QPS_RESET);
		move_to(&b, IBV_QPS_RESET);
		join(&a, &b);
	}
}

CASE(an_error_stops_only_its_own_qp)
{
	PAIR();
	struct end c = a, d = b;
	struct ibv_qp_init_attr attr_c = qp_init_attr(&c), attr_d = qp_init_attr(&d);

	c.qp = CHECK(ibv_create_qp(c.pd, &attr_c));
	d.qp = CHECK(ibv_create_qp(d.pd, &attr_d));
	join(&c, &d);
	fail_remotely(&a, &b, IBV_WR_RDMA_WRITE, (struct remote){ 0, BAD_KEY }, IBV_WC_REM_ACCESS_ERR);
	POST(&c, IBV_WR_RDMA_WRITE, .sge = sge_of(&c, 0, 8), .to = remote_of(&d, 0));
	CHECK_EQ(EXPECT_OK(c.scq, 0).qp_num, c.qp->qp_num);
	CHECK_FILLED(d.buf, 8, 1);
}

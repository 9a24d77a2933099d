/*
 * What the C test programs share: checks that say what they saw, connected
 * queue pairs, and waits with a deadline.
 */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PORT = 1, GID_INDEX = 3, DEADLINE_S = 30, PAGE = 4096 };

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#define FAIL(format, ...) \
	(fprintf(stderr, "%s:%d: " format "\n", __FILE__, __LINE__, ##__VA_ARGS__), exit(1))

/* CHECK yields its argument, so that it can wrap a call that returns a pointer. */
#define CHECK(value) ({ \
	__auto_type value_ = (value); \
	if (!value_) \
		FAIL("%s failed (errno: %m)", #value); \
	value_; \
})

#define CHECK_EQ(got, want) ({ \
	long long got_ = (got), want_ = (want); \
	if (got_ != want_) \
		FAIL("%s is %lld (%#llx), want %s, %lld (%#llx)", #got, got_, got_, #want, want_, want_); \
})

#define OK(call) CHECK_EQ(call, 0)

/* REFUSED checks the errno of a call that returns a pointer. */
#define REFUSED(call, want) ({ \
	if (call) \
		FAIL("%s succeeded, want %s", #call, #want); \
	CHECK_EQ(errno, want); \
})

/* ---- Payloads ---- */

/* The pattern has no short period, so a packet in the wrong place shows. It is never 0. */
static inline uint8_t pattern(size_t i, unsigned seed)
{
	uint32_t x = (i + seed * 0x9e3779b9u) * 0x85ebca6bu;

	return ((x ^ x >> 15) * 0xc2b2ae35u) >> 24 | 1;
}

static inline void fill(uint8_t *buf, size_t len, unsigned seed)
{
	for (size_t i = 0; i < len; i++)
		buf[i] = pattern(i, seed);
}

#define CHECK_BYTES(buf, len, byte_at_i) ({ \
	const uint8_t *buf_ = (buf); \
	for (size_t i = 0, len_ = (len); i < len_; i++) \
		if (buf_[i] != (byte_at_i)) \
			FAIL("byte %zu of %zu at %s is %#x, want %#x", i, len_, #buf, buf_[i], (byte_at_i)); \
})
#define CHECK_FILLED(buf, len, seed) ({ unsigned seed_ = (seed); CHECK_BYTES(buf, len, pattern(i, seed_)); })
#define CHECK_ZERO(buf, len) CHECK_BYTES(buf, len, 0)

static inline uint8_t *map(size_t len, int prot)
{
	void *p = mmap(NULL, len, prot, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(p != MAP_FAILED);
	return p;
}

/* ---- Endpoints ---- */

enum {
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
	ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,

	INIT_MASK = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	RTR_MASK = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	RTS_MASK = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		   IBV_QP_MAX_QP_RD_ATOMIC,
	RELIABLE_ONLY = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | (RTS_MASK & ~(IBV_QP_STATE | IBV_QP_SQ_PSN)),
};

struct config {
	size_t size; /* of the registered buffer */
	int type, cqe, depth, sge, max_inline, sig_all;
	int pkey_index, access, mtu, psn, rd_atomic, timeout, retry, rnr_retry, rnr_timer;
};

/* CONFIG(.field = value, ...) is the defaults with some changed. The first PSN is just short of the wrap. */
#define CONFIG(...) ((struct config){ \
	.size = 1 << 20, .type = IBV_QPT_RC, .cqe = 511, .depth = 128, .sge = 1, .access = REMOTE_ACCESS, \
	.mtu = IBV_MTU_1024, .psn = 0xfffffd, .rd_atomic = 16, .timeout = 14, .retry = 7, \
	.rnr_retry = 7, .rnr_timer = 1, __VA_ARGS__ })

/* An end of a connection has a context of its own, and so its own asynchronous events. */
struct end {
	struct config config;
	struct ibv_context *ctx;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *scq, *rcq;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap;
	struct ibv_mr *mr;
	uint8_t *buf;
};

/* What an end tells its peer. */
struct address {
	union ibv_gid gid;
	uint32_t qpn, psn;
};

/* Device numbers wrap, so a pair spans two devices where there are two. */
static inline struct ibv_context *open_device(int number)
{
	int count;
	struct ibv_device **devices = CHECK(ibv_get_device_list(&count));

	CHECK(count > 0);
	struct ibv_context *ctx = CHECK(ibv_open_device(devices[number % count]));

	ibv_free_device_list(devices);
	return ctx;
}

static inline struct ibv_qp_init_attr qp_init_attr(const struct end *e)
{
	const struct config *c = &e->config;

	return (struct ibv_qp_init_attr){
		.qp_type = c->type, .send_cq = e->scq, .recv_cq = e->rcq, .sq_sig_all = c->sig_all,
		.cap = { c->depth, c->depth, c->sge, c->sge, c->max_inline },
	};
}

/* open_end leaves the QP in RESET. */
static inline struct end open_end(int device, struct config config)
{
	struct end e = { .config = config, .ctx = open_device(device) };

	e.pd = CHECK(ibv_alloc_pd(e.ctx));
	e.channel = CHECK(ibv_create_comp_channel(e.ctx));
	e.scq = CHECK(ibv_create_cq(e.ctx, config.cqe, NULL, e.channel, 0));
	e.rcq = CHECK(ibv_create_cq(e.ctx, config.cqe, NULL, e.channel, 0));
	e.buf = map(config.size, PROT_READ | PROT_WRITE);
	e.mr = CHECK(ibv_reg_mr(e.pd, e.buf, config.size, ALL_ACCESS));

	struct ibv_qp_init_attr attr = qp_init_attr(&e);

	e.qp = CHECK(ibv_create_qp(e.pd, &attr));
	e.cap = attr.cap;
	return e;
}

/* replace_qp gives e a QP, in RESET, that open_end cannot make. */
static inline void replace_qp(struct end *e, struct ibv_qp *qp)
{
	OK(ibv_destroy_qp(e->qp));
	e->qp = CHECK(qp);
}

static inline void close_end(struct end *e)
{
	OK(ibv_destroy_qp(e->qp));
	OK(ibv_dereg_mr(e->mr));
	OK(ibv_destroy_cq(e->scq));
	OK(ibv_destroy_cq(e->rcq));
	OK(ibv_destroy_comp_channel(e->channel));
	OK(ibv_dealloc_pd(e->pd));
	OK(ibv_close_device(e->ctx));
	OK(munmap(e->buf, e->config.size));
}

static inline struct address address_of(const struct end *e)
{
	struct address address = { .qpn = e->qp->qp_num, .psn = e->config.psn };

	OK(ibv_query_gid(e->ctx, PORT, GID_INDEX, &address.gid));
	return address;
}

/* qp_attr holds what all three transitions need; the mask chooses. */
static inline struct ibv_qp_attr qp_attr(const struct end *e, struct address peer)
{
	const struct config *c = &e->config;

	return (struct ibv_qp_attr){
		.port_num = PORT, .pkey_index = c->pkey_index, .qp_access_flags = c->access, .path_mtu = c->mtu,
		.dest_qp_num = peer.qpn, .rq_psn = peer.psn, .sq_psn = c->psn,
		.max_rd_atomic = c->rd_atomic, .max_dest_rd_atomic = c->rd_atomic,
		.timeout = c->timeout, .retry_cnt = c->retry,
		.rnr_retry = c->rnr_retry, .min_rnr_timer = c->rnr_timer,
		.ah_attr = { .is_global = 1, .port_num = PORT,
			     .grh = { .dgid = peer.gid, .sgid_index = GID_INDEX, .hop_limit = 64 } },
	};
}

static inline int modify(struct end *e, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask)
{
	attr.qp_state = state;
	return ibv_modify_qp(e->qp, &attr, mask);
}

static inline void move_to(struct end *e, enum ibv_qp_state state)
{
	OK(modify(e, (struct ibv_qp_attr){}, state, IBV_QP_STATE));
}

static inline void connect_to(struct end *e, struct address peer)
{
	struct ibv_qp_attr attr = qp_attr(e, peer);
	int unwanted = e->config.type == IBV_QPT_UC ? RELIABLE_ONLY : 0;

	OK(modify(e, attr, IBV_QPS_INIT, INIT_MASK));
	OK(modify(e, attr, IBV_QPS_RTR, RTR_MASK & ~unwanted));
	OK(modify(e, attr, IBV_QPS_RTS, RTS_MASK & ~unwanted));
}

static inline void join(struct end *a, struct end *b)
{
	connect_to(a, address_of(b));
	connect_to(b, address_of(a));
}

/* PAIR(.field = value, ...) declares a and b, two connected ends. */
#define PAIR(...) PAIR_OF(CONFIG(__VA_ARGS__), CONFIG(__VA_ARGS__))
#define PAIR_OF(config_a, config_b) \
	struct end a = open_end(0, config_a), b = open_end(1, config_b); \
	join(&a, &b)

static inline struct ibv_qp_attr query(const struct end *e)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;

	OK(ibv_query_qp(e->qp, &attr, INIT_MASK | RTR_MASK | RTS_MASK, &init));
	return attr;
}

/* ---- Work requests ---- */

static inline struct ibv_sge sge_of(const struct end *e, size_t offset, uint32_t len)
{
	return (struct ibv_sge){ (uintptr_t)e->buf + offset, len, e->mr->lkey };
}

struct remote {
	uint64_t addr;
	uint32_t rkey;
};

static inline struct remote remote_of(const struct end *e, size_t offset)
{
	return (struct remote){ (uintptr_t)e->buf + offset, e->mr->rkey };
}

struct request {
	enum ibv_wr_opcode op;
	uint64_t id;
	struct ibv_sge sge;
	struct ibv_sge *list; /* in place of sge, with count */
	int count;
	struct remote to;
	int flags;
	bool unsignalled;
	uint32_t imm;
	uint64_t compare_add, swap;
};

static inline int try_post(struct end *e, struct request r)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = r.id, .opcode = r.op, .imm_data = htobe32(r.imm),
		.sg_list = r.list ?: &r.sge, .num_sge = r.list ? r.count : r.sge.length > 0,
		.send_flags = r.flags | (r.unsignalled ? 0 : IBV_SEND_SIGNALED),
	};

	if (r.op == IBV_WR_ATOMIC_CMP_AND_SWP || r.op == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic = (typeof(wr.wr.atomic)){ r.to.addr, r.compare_add, r.swap, r.to.rkey };
	else
		wr.wr.rdma = (typeof(wr.wr.rdma)){ r.to.addr, r.to.rkey };
	return ibv_post_send(e->qp, &wr, &bad);
}

/* POST(&a, IBV_WR_SEND, .sge = ..., ...) posts one request, signalled unless it says otherwise. */
#define TRY_POST(e, ...) try_post(e, (struct request){ __VA_ARGS__ })
#define POST(e, ...) OK(TRY_POST(e, __VA_ARGS__))

static inline void post_recv_list(struct end *e, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = list, .num_sge = count };

	OK(ibv_post_recv(e->qp, &wr, &bad));
}

static inline void post_recv(struct end *e, uint64_t id, struct ibv_sge sge)
{
	post_recv_list(e, id, &sge, sge.length > 0);
}

/* ---- Waiting ---- */

static inline double now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

#define UNTIL(condition) ({ \
	for (double deadline_ = now() + DEADLINE_S; !(condition); usleep(20)) \
		if (now() > deadline_) \
			FAIL("waited %d s for %s", DEADLINE_S, #condition); \
})

#define NEXT_WC(cq) ({ \
	struct ibv_wc next_; \
	int polled_; \
	UNTIL((polled_ = ibv_poll_cq(cq, 1, &next_))); \
	CHECK_EQ(polled_, 1); \
	next_; \
})

/* EXPECT_WC yields the next completion, which must have this ID and status. */
#define EXPECT_WC(cq, id, want_status) ({ \
	struct ibv_wc wc_ = NEXT_WC(cq); \
	if (wc_.wr_id != (id) || wc_.status != (want_status)) \
		FAIL("%s: request %lu completed with \"%s\" (vendor_err %#x), want request %lu with \"%s\"", #cq, \
		     wc_.wr_id, ibv_wc_status_str(wc_.status), wc_.vendor_err, \
		     (uint64_t)(id), ibv_wc_status_str(want_status)); \
	wc_; \
})
#define EXPECT_OK(cq, id) EXPECT_WC(cq, id, IBV_WC_SUCCESS)
#define EXPECT_ERROR(cq, id, status, vendor) CHECK_EQ(EXPECT_WC(cq, id, status).vendor_err, vendor)
#define EXPECT_EMPTY(cq) CHECK_EQ(ibv_poll_cq(cq, 1, &(struct ibv_wc){}), 0)

static inline bool readable(int fd, int seconds)
{
	return poll(&(struct pollfd){ fd, POLLIN }, 1, seconds * 1000) == 1;
}

#define EXPECT_ASYNC(ctx, type) ({ \
	struct ibv_async_event event_; \
	CHECK(readable((ctx)->async_fd, DEADLINE_S)); \
	OK(ibv_get_async_event(ctx, &event_)); \
	ibv_ack_async_event(&event_); \
	CHECK_EQ(event_.event_type, type); \
	event_; \
})

/*
 * round_trip returns once the card has finished with all that e posted before.
 * After it, a test can check that something has not happened, without a sleep.
 */
#define ROUND_TRIP(e) ({ \
	POST(e, IBV_WR_RDMA_READ, .id = 0x7007); \
	EXPECT_OK((e)->scq, 0x7007); \
})

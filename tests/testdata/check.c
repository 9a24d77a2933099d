/* Bugs that pass by luck, each beside a correct twin, and correct programs that look like bugs. */
#include "twins.h"
#include <sys/shm.h>

enum { RW = PROT_READ | PROT_WRITE, ANON = MAP_PRIVATE | MAP_ANONYMOUS };

/* ---- Stale registrations ---- */

static void map_at(void *addr, size_t len)
{
	CHECK(mmap(addr, len, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0) == addr);
}

/* The correct twin keeps the old region, as a cache may, but uses a new one. */
static void use_again(struct end *a, struct end *b, struct ibv_mr *cached, bool bug)
{
	write_from(a, whole(bug ? cached : pin(a, cached->addr, cached->length)), remote_of(b, 0));
}

TWINS(munmap, stale_registration)
{
	PAIR();
	struct ibv_mr *mr = pin(&a, map(PAGE, RW), PAGE);

	OK(munmap(mr->addr, PAGE));
	map_at(mr->addr, PAGE);
	use_again(&a, &b, mr, bug);
}

TWINS(mmap_over, stale_registration)
{
	PAIR();
	struct ibv_mr *mr = pin(&a, map(PAGE, RW), PAGE);

	CHECK(mmap(mr->addr, PAGE, RW, ANON | MAP_FIXED, -1, 0) == mr->addr);
	use_again(&a, &b, mr, bug);
}

/* With room behind it, a mapping grows where it is and keeps its pages. */
TWINS(mremap, stale_registration)
{
	PAIR();
	uint8_t *p = map(2 * PAGE, RW);
	struct ibv_mr *mr = pin(&a, p, PAGE);

	if (!bug)
		OK(munmap(p + PAGE, PAGE));
	CHECK_EQ(mremap(p, PAGE, 2 * PAGE, MREMAP_MAYMOVE) != p, bug);
	if (bug)
		map_at(p, PAGE);
	write_from(&a, whole(mr), remote_of(&b, 0));
}

TWINS(brk, stale_registration)
{
	PAIR();
	uint8_t *top = sbrk(0);

	OK(brk(top + 3 * PAGE));
	struct ibv_mr *mr = pin(&a, top + PAGE, PAGE);

	OK(brk(bug ? top : top + 2 * PAGE));
	OK(brk(top + 3 * PAGE));
	write_from(&a, whole(mr), remote_of(&b, 0));
}

/* Shared memory gets the same pages back. */
TWINS(dontneed_under_a_peer, stale_registration)
{
	PAIR();
	void *p = mmap(NULL, PAGE, RW, MAP_ANONYMOUS | (bug ? MAP_PRIVATE : MAP_SHARED), -1, 0);
	struct ibv_mr *mr = pin(&b, p, PAGE);

	OK(madvise(p, PAGE, MADV_DONTNEED));
	write_from(&a, sge_of(&a, 0, PAGE), remote_in(mr));
}

TWINS(shmdt, stale_registration)
{
	PAIR();
	int id = shmget(IPC_PRIVATE, PAGE, 0600);
	void *keeps = shmat(id, NULL, 0), *p = shmat(id, NULL, 0);
	struct ibv_mr *mr = pin(&a, p, PAGE);

	CHECK(keeps != MAP_FAILED);
	OK(shmctl(id, IPC_RMID, NULL));
	OK(shmdt(p));
	if (bug)
		map_at(p, PAGE);
	else
		CHECK(shmat(id, p, 0) == p);
	write_from(&a, whole(mr), remote_of(&b, 0));
}

TWINS(hole_in_a_region, stale_registration)
{
	PAIR();

	OK(madvise(a.buf + PAGE, PAGE, MADV_DONTNEED));
	write_from(&a, sge_of(&a, 0, PAGE + bug), remote_of(&b, 0));
}

TWINS(window_on_old_pages, stale_registration)
{
	PAIR();
	struct ibv_mr *mr = pin(&b, map(PAGE, RW), PAGE);
	struct ibv_mw *mw = CHECK(ibv_alloc_mw(b.pd, IBV_MW_TYPE_1));

	OK(madvise(mr->addr, PAGE, MADV_DONTNEED));
	if (!bug)
		mr = pin(&b, mr->addr, PAGE);
	OK(ibv_bind_mw(b.qp, mw, &(struct ibv_mw_bind){
		.send_flags = IBV_SEND_SIGNALED, .bind_info = { mr, (uintptr_t)mr->addr, PAGE, IBV_ACCESS_REMOTE_WRITE } }));
	EXPECT_OK(b.scq, 0);
	write_from(&a, sge_of(&a, 0, PAGE), (struct remote){ (uintptr_t)mr->addr, mw->rkey });
}

CASE(ok_on_demand)
{
	PAIR();
	struct ibv_mr *mr = CHECK(ibv_reg_mr(a.pd, map(PAGE, RW), PAGE, IBV_ACCESS_ON_DEMAND));

	OK(munmap(mr->addr, PAGE));
	map_at(mr->addr, PAGE);
	write_from(&a, whole(mr), remote_of(&b, 0));
}

/* ---- Buffers ---- */

/* The change must fall between the card's first look and the completion, so it is tried often. */
TWINS(buffer_reused, send_buffer_changed)
{
	PAIR();

	for (int i = 1; i < 20; i++) {
		POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, 0, PAGE), .to = remote_of(&b, 0));
		usleep(100 * i);
		if (bug)
			a.buf[99] = i;
		EXPECT_OK(a.scq, 0);
		a.buf[99] = -i;
	}
}

TWINS(unsignalled_buffer_reused, send_buffer_changed)
{
	PAIR();

	a.buf[0] = 1;
	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, 0, 64), .to = remote_of(&b, 0), .unsignalled = true);
	UNTIL(((volatile uint8_t *)b.buf)[0]);
	if (bug)
		a.buf[0] = 2;
	write_from(&a, sge_of(&a, PAGE, 64), remote_of(&b, PAGE));
	a.buf[0] = 3;
}

/* The twin only marks the last of a stream of like messages, as ucx_perftest does. */
TWINS(streamed_buffer_changed, send_buffer_changed)
{
	PAIR();
	struct ibv_sge sge = sge_of(&a, 0, 64);

	a.buf[0] = 1;
	for (int i = 0; i < 8; i++) {
		struct ibv_send_wr *bad, second = {
			.opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED,
			.wr.rdma = { (uintptr_t)b.buf, b.mr->rkey },
		}, first = second;

		first.send_flags = 0, first.next = &second;
		OK(ibv_post_send(a.qp, &first, &bad));
		EXPECT_OK(a.scq, 0);
	}
	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge, .to = remote_of(&b, PAGE), .unsignalled = true);
	UNTIL(((volatile uint8_t *)b.buf)[PAGE]);
	memset(a.buf, 2, bug ? 9 : 8);
	write_from(&a, sge, remote_of(&b, 0));
}

/* The card ends each request before the next is posted, but only the buggy one knows that. */
TWINS(slow_stream_marked, send_buffer_changed)
{
	enum { STREAM = 4 };
	PAIR();
	struct ibv_sge sge = sge_of(&a, 0, 64);

	a.buf[0] = 1;
	for (int i = 0; i < STREAM; i++) {
		POST(&a, IBV_WR_RDMA_WRITE, .sge = sge, .to = remote_of(&b, 0));
		usleep(40 * 1000);
		if (bug)
			EXPECT_OK(a.scq, 0);
	}
	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge, .to = remote_of(&b, PAGE), .unsignalled = true);
	UNTIL(((volatile uint8_t *)b.buf)[PAGE]);
	a.buf[0] = 2;
	for (int i = 0; i < STREAM && !bug; i++)
		EXPECT_OK(a.scq, 0);
	write_from(&a, sge, remote_of(&b, 0));
}

CASE(ok_inline_buffer_reused)
{
	PAIR(.max_inline = 64);

	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, 0, 64), .to = remote_of(&b, 0), .flags = IBV_SEND_INLINE);
	usleep(5000);
	a.buf[0] = 1;
	EXPECT_OK(a.scq, 0);
}

/* A reply proves that the request has arrived. It also lands in the buffer that was sent. */
CASE(ok_buffer_reused_after_a_reply)
{
	PAIR();

	for (int i = 1; i < 10; i++) {
		post_recv(&a, 0, sge_of(&a, 0, PAGE));
		post_recv(&b, 0, sge_of(&b, 0, PAGE));
		fill(a.buf, PAGE, i);
		POST(&a, IBV_WR_SEND, .sge = sge_of(&a, 0, PAGE), .unsignalled = true);
		EXPECT_OK(b.rcq, 0);
		fill(b.buf, PAGE, -i);
		POST(&b, IBV_WR_SEND, .sge = sge_of(&b, 0, PAGE), .unsignalled = true);
		EXPECT_OK(a.rcq, 0);
	}
}

/* after_read posts a READ of b's first page into a's, and then another request, under one doorbell. */
static void after_read(enum ibv_wr_opcode op, size_t local, size_t remote, int flags)
{
	PAIR();
	struct ibv_sge first = sge_of(&a, 0, PAGE), second = sge_of(&a, local, PAGE);
	struct ibv_send_wr *bad, later = {
		.opcode = op, .sg_list = &second, .num_sge = 1, .send_flags = flags | IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)b.buf + remote, b.mr->rkey },
	}, read = {
		.opcode = IBV_WR_RDMA_READ, .sg_list = &first, .num_sge = 1, .next = &later,
		.wr.rdma = { (uintptr_t)b.buf, b.mr->rkey },
	};

	OK(ibv_post_send(a.qp, &read, &bad));
	EXPECT_OK(a.scq, 0);
}

TWINS(forwards_a_read, missing_fence)
{
	after_read(IBV_WR_RDMA_WRITE, 0, PAGE, bug ? 0 : IBV_SEND_FENCE);
}

TWINS(overwrites_what_is_read, missing_fence)
{
	after_read(IBV_WR_RDMA_WRITE, PAGE, bug ? PAGE - 1 : PAGE, 0);
}

TWINS(reads_overlap, buffers_overlap)
{
	after_read(IBV_WR_RDMA_READ, bug ? PAGE - 1 : 0, PAGE, 0);
}

CASE(ok_reads_bring_the_same_bytes)
{
	after_read(IBV_WR_RDMA_READ, 100, 100, 0);
}

static void send_one(struct end *a, struct end *b)
{
	POST(a, IBV_WR_SEND, .sge = sge_of(a, 0, 100));
	EXPECT_OK(a->scq, 0);
	EXPECT_OK(b->rcq, 0);
}

/* The twin's receives overlap too, but are never posted together. */
TWINS(receives_overlap, buffers_overlap)
{
	PAIR();

	post_recv(&b, 0, sge_of(&b, 0, PAGE));
	if (!bug)
		send_one(&a, &b);
	post_recv(&b, 0, sge_of(&b, PAGE / 2, PAGE));
	if (bug)
		send_one(&a, &b);
	send_one(&a, &b);
}

/* ---- Lifetimes ---- */

/* The twin deregisters under a receive too, but only on its way out. */
TWINS(deregistered_under_a_receive, deregistered_in_use)
{
	PAIR();
	struct ibv_mr *mr = pin(&b, b.buf, PAGE);

	post_recv(&b, 0, whole(mr));
	OK(ibv_dereg_mr(mr));
	if (bug)
		ROUND_TRIP(&b);
	close_end(&b);
}

TWINS(deregistered_under_a_send, deregistered_in_use)
{
	PAIR(.rnr_timer = 12);
	struct ibv_mr *mr = pin(&a, a.buf, PAGE);

	post_recv(&a, 0, sge_of(&a, 0, PAGE));
	if (!bug)
		post_recv(&b, 0, sge_of(&b, 0, PAGE));
	/* An empty SEND that finds no receive keeps the READ behind it waiting. */
	POST(&a, IBV_WR_SEND, .unsignalled = true);
	POST(&a, IBV_WR_RDMA_READ, .sge = whole(mr), .to = remote_of(&b, 0));
	if (!bug)
		EXPECT_OK(a.scq, 0);
	OK(ibv_dereg_mr(mr));
	POST(&b, IBV_WR_SEND);
	EXPECT_OK(b.scq, 0);
}

/* ---- Sizes ---- */

TWINS(receives_exceed_the_cq, cq_too_small)
{
	PAIR(.cqe = 15, .depth = 1024);

	for (int i = 0; i < (bug ? 64 : 15); i++)
		post_recv(&b, 0, sge_of(&b, 0, PAGE));
	send_one(&a, &b);
}

TWINS(sends_exceed_the_cq, cq_too_small)
{
	PAIR(.cqe = 15, .rnr_timer = 12);
	struct ibv_send_wr sends[64], *bad;

	/* One doorbell, since the card fetches no more once the first has drawn an RNR NAK. */
	for (int i = 0; i < COUNT(sends); i++)
		sends[i] = (struct ibv_send_wr){
			.opcode = IBV_WR_SEND, .send_flags = bug || i % 8 == 0 ? IBV_SEND_SIGNALED : 0,
			.next = i + 1 < COUNT(sends) ? &sends[i + 1] : NULL,
		};
	OK(ibv_post_send(a.qp, sends, &bad));
	query(&a); /* the card has fetched them by now */
}

TWINS(never_signals, unsignalled_run)
{
	PAIR(.depth = 16);

	for (unsigned i = 1; i <= a.cap.max_send_wr; i++)
		POST(&a, IBV_WR_RDMA_WRITE, .to = remote_of(&b, 0), .unsignalled = bug || i < a.cap.max_send_wr);
	query(&a);
}

/* ---- For --fail-on ---- */

CASE(ok_tidy)
{
	PAIR();

	ROUND_TRIP(&a);
	close_end(&a);
	close_end(&b);
}

CASE(ignores_a_failure)
{
	PAIR();

	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, 0, 64), .to = remote_of(&b, b.config.size));
	NEXT_WC(a.scq);
}

/* Every RC operation, with whole payloads compared. Nothing here is an error. */
#include "cases.h"

enum { GUARD = 64, IMM = 0x12345678 };

/* move sends len bytes from a to b, or reads them, between odd addresses, and checks both ends. */
static void move(struct end *a, struct end *b, enum ibv_wr_opcode op, uint32_t len)
{
	static unsigned seed;
	bool reads = op == IBV_WR_RDMA_READ;
	bool sends = op == IBV_WR_SEND || op == IBV_WR_SEND_WITH_IMM;
	bool has_imm = op == IBV_WR_SEND_WITH_IMM || op == IBV_WR_RDMA_WRITE_WITH_IMM;
	size_t at_a = GUARD + 3, at_b = GUARD + 5;
	uint8_t *from = reads ? b->buf + at_b : a->buf + at_a, *to = reads ? a->buf + at_a : b->buf + at_b;

	printf("opcode %d, %u bytes, MTU %d\n", op, len, 128 << a->config.mtu);
	fill(from, len + GUARD, ++seed);
	memset(to - GUARD, 0, len + 2 * GUARD);
	if (sends || has_imm)
		post_recv(b, seed, sge_of(b, at_b, sends ? len + GUARD : 0));
	POST(a, op, .id = seed, .sge = sge_of(a, at_a, len), .to = remote_of(b, at_b), .imm = IMM + len);

	struct ibv_wc wc = EXPECT_OK(a->scq, seed);

	CHECK_EQ(wc.qp_num, a->qp->qp_num);
	CHECK_EQ(wc.opcode, reads ? IBV_WC_RDMA_READ : sends ? IBV_WC_SEND : IBV_WC_RDMA_WRITE);
	if (reads)
		CHECK_EQ(wc.byte_len, len);
	if (sends || has_imm) {
		wc = EXPECT_OK(b->rcq, seed);
		CHECK_EQ(wc.qp_num, b->qp->qp_num);
		CHECK_EQ(wc.opcode, sends ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
		CHECK_EQ(wc.byte_len, len);
		CHECK_EQ(wc.wc_flags & IBV_WC_WITH_IMM, has_imm ? IBV_WC_WITH_IMM : 0);
		if (has_imm)
			CHECK_EQ(be32toh(wc.imm_data), IMM + len);
	}
	CHECK_ZERO(to - GUARD, GUARD);
	CHECK_FILLED(to, len, seed);
	CHECK_ZERO(to + len, GUARD);
	EXPECT_EMPTY(b->rcq);
}

static void every_size_and_mtu(enum ibv_wr_opcode op)
{
	for (int mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++) {
		PAIR(.mtu = mtu);
		uint32_t m = 128 << mtu;
		uint32_t sizes[] = { 0, 1, 2, 3, 4, 31, 32, 33, 64, 65, m - 1, m, m + 1, 2 * m, 3 * m + 2, 70 * m + 1 };

		for (int i = 0; i < COUNT(sizes); i++)
			move(&a, &b, op, sizes[i]);
		close_end(&a);
		close_end(&b);
	}
}

CASE(send) { every_size_and_mtu(IBV_WR_SEND); }
CASE(send_with_imm) { every_size_and_mtu(IBV_WR_SEND_WITH_IMM); }
CASE(write) { every_size_and_mtu(IBV_WR_RDMA_WRITE); }
CASE(write_with_imm) { every_size_and_mtu(IBV_WR_RDMA_WRITE_WITH_IMM); }
CASE(read) { every_size_and_mtu(IBV_WR_RDMA_READ); }

/* Short enough for the tests of captures. It ends with an atomic's acknowledgement. */
CASE(one_of_each_packet)
{
	PAIR(.mtu = IBV_MTU_256);

	for (int op = IBV_WR_RDMA_WRITE; op <= IBV_WR_RDMA_READ; op++) {
		move(&a, &b, op, 0);
		move(&a, &b, op, 101);
		move(&a, &b, op, 602);
	}
	for (int op = IBV_WR_ATOMIC_CMP_AND_SWP; op <= IBV_WR_ATOMIC_FETCH_AND_ADD; op++) {
		POST(&a, op, .sge = sge_of(&a, 0, 8), .to = remote_of(&b, 0));
		EXPECT_OK(a.scq, 0);
	}
}

enum { SGES = 30, STRIDE = 2 * PAGE };

/* scatter lays SGES pieces of uneven lengths backwards through the buffer, and returns their total. */
static uint32_t scatter(struct end *e, struct ibv_sge *list, uint32_t unit)
{
	uint32_t total = 0;

	memset(e->buf, 0, e->config.size);
	for (int i = 0; i < SGES; i++) {
		list[i] = sge_of(e, (SGES - i) * STRIDE + i, 1 + i * unit % 1500);
		total += list[i].length;
	}
	return total;
}

/* gather checks that the pieces hold len bytes of the pattern, and that the rest of the buffer is untouched. */
static void gather(struct end *e, struct ibv_sge *list, uint32_t len, unsigned seed)
{
	static uint8_t joined[SGES * STRIDE];

	for (uint32_t i = 0, at = 0; at < len; at += list[i++].length) {
		uint32_t n = list[i].length < len - at ? list[i].length : len - at;

		memcpy(joined + at, (void *)list[i].addr, n);
		memset((void *)list[i].addr, 0, n);
	}
	CHECK_FILLED(joined, len, seed);
	CHECK_ZERO(e->buf, e->config.size);
}

CASE(thirty_sges)
{
	PAIR(.sge = SGES);
	struct ibv_sge local[SGES], receive[SGES];
	uint32_t len = scatter(&a, local, 67);

	CHECK(scatter(&b, receive, 211) > len);
	for (uint32_t i = 0, at = 0; i < SGES; i++)
		for (uint32_t j = 0; j < local[i].length; j++)
			((uint8_t *)local[i].addr)[j] = pattern(at++, 1);

	post_recv_list(&b, 1, receive, SGES);
	POST(&a, IBV_WR_SEND, .id = 1, .list = local, .count = SGES);
	EXPECT_OK(a.scq, 1);
	CHECK_EQ(EXPECT_OK(b.rcq, 1).byte_len, len);
	gather(&b, receive, len, 1);

	POST(&a, IBV_WR_RDMA_WRITE, .id = 2, .list = local, .count = SGES, .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 2);
	CHECK_FILLED(b.buf, len, 1);

	scatter(&a, local, 67);
	POST(&a, IBV_WR_RDMA_READ, .id = 3, .list = local, .count = SGES, .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 3);
	gather(&a, local, len, 1);
}

CASE(zero_length_checks_no_key)
{
	PAIR();
	struct remote nowhere = { 0xdead0000, 0xbad00 };

	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .to = nowhere);
	POST(&a, IBV_WR_RDMA_READ, .id = 2, .to = nowhere);
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(a.scq, 2);
}

CASE(last_byte_of_a_region)
{
	PAIR(.size = PAGE);

	a.buf[PAGE - 1] = 7;
	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, PAGE - 1, 1), .to = remote_of(&b, PAGE - 1));
	EXPECT_OK(a.scq, 0);
	CHECK_EQ(b.buf[PAGE - 1], 7);
}

CASE(compare_and_swap)
{
	PAIR();
	uint64_t *found = (uint64_t *)a.buf, *target = (uint64_t *)b.buf + 1;
	const uint64_t old = 0x0102030405060708, new = 0xf1f2f3f4f5f6f7f8;

	*target = old;
	for (int matches = 0; matches <= 1; matches++) {
		*found = 0;
		POST(&a, IBV_WR_ATOMIC_CMP_AND_SWP, .sge = sge_of(&a, 0, 8), .to = remote_of(&b, 8),
		     .compare_add = matches ? old : old ^ 1ull << 63, .swap = new);
		struct ibv_wc wc = EXPECT_OK(a.scq, 0);

		CHECK_EQ(wc.opcode, IBV_WC_COMP_SWAP);
		CHECK_EQ(wc.byte_len, 8);
		CHECK_EQ(*found, old);
		CHECK_EQ(*target, matches ? new : old);
	}
	CHECK_EQ(target[-1] | target[1], 0);
}

/* On a lossy link this also shows that a repeated atomic does not run twice. */
CASE(fetch_and_add_runs_once)
{
	enum { ADDS = 120 };
	PAIR(.rd_atomic = 4);
	uint64_t *found = (uint64_t *)a.buf, *target = (uint64_t *)b.buf;
	const uint64_t start = -0x2000000000ull, step = 0x80000001;

	*target = start;
	for (int i = 0; i < ADDS; i++)
		POST(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = i, .sge = sge_of(&a, 8 * i, 8), .to = remote_of(&b, 0),
		     .compare_add = step);
	for (int i = 0; i < ADDS; i++) {
		CHECK_EQ(EXPECT_OK(a.scq, i).opcode, IBV_WC_FETCH_ADD);
		CHECK_EQ(found[i], start + i * step);
	}
	CHECK_EQ(*target, start + ADDS * step);
}

CASE(more_reads_than_the_depth)
{
	enum { READS = 100, LEN = 2500 };

	for (int depth = 1; depth <= 16; depth *= 4) {
		PAIR(.rd_atomic = depth);

		fill(b.buf, READS * LEN, depth);
		for (int i = 0; i < READS; i++)
			POST(&a, IBV_WR_RDMA_READ, .id = i, .sge = sge_of(&a, i * LEN, LEN), .to = remote_of(&b, i * LEN));
		for (int i = 0; i < READS; i++)
			EXPECT_OK(a.scq, i);
		CHECK_FILLED(a.buf, READS * LEN, depth);
	}
}

CASE(read_sees_the_write_before_it)
{
	enum { LEN = 100000 };
	PAIR();

	fill(a.buf, LEN, 1);
	POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, 0, LEN), .to = remote_of(&b, 0), .unsignalled = true);
	POST(&a, IBV_WR_RDMA_READ, .id = 1, .sge = sge_of(&a, LEN, LEN), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	CHECK_FILLED(a.buf + LEN, LEN, 1);
}

CASE(fence_waits_for_a_read)
{
	enum { LEN = 300000 };
	PAIR();

	fill(b.buf, LEN, 1);
	POST(&a, IBV_WR_RDMA_READ, .sge = sge_of(&a, 0, LEN), .to = remote_of(&b, 0), .unsignalled = true);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, LEN - 8, 8), .to = remote_of(&b, LEN),
	     .flags = IBV_SEND_FENCE);
	EXPECT_OK(a.scq, 1);
	OK(memcmp(b.buf + LEN, b.buf + LEN - 8, 8));
}

CASE(only_signalled_requests_complete)
{
	for (int all = 0; all <= 1; all++) {
		PAIR(.sig_all = all);

		fill(a.buf, 20, 1);
		for (int i = 0; i < 20; i++)
			POST(&a, IBV_WR_RDMA_WRITE, .id = i, .sge = sge_of(&a, i, 1), .to = remote_of(&b, i),
			     .unsignalled = i % 5 != 4);
		for (int i = 0; i < 20; i++)
			if (all || i % 5 == 4)
				EXPECT_OK(a.scq, i);
		CHECK_FILLED(b.buf, 20, 1);
		ROUND_TRIP(&a);
	}
}

CASE(both_directions_at_once)
{
	enum { MESSAGES = 100, SLOT = 5000, INBOX = MESSAGES * SLOT };
	PAIR();
	struct end *ends[] = { &a, &b };

	for (int i = 0; i < MESSAGES; i++)
		for (int side = 0; side < 2; side++) {
			post_recv(ends[!side], i, sge_of(ends[!side], INBOX + i * SLOT, SLOT));
			fill(ends[side]->buf + i * SLOT, i * 50, 2 * i + side);
			POST(ends[side], IBV_WR_SEND, .id = i, .sge = sge_of(ends[side], i * SLOT, i * 50));
		}
	for (int i = 0; i < MESSAGES; i++)
		for (int side = 0; side < 2; side++) {
			EXPECT_OK(ends[side]->scq, i);
			CHECK_EQ(EXPECT_OK(ends[!side]->rcq, i).byte_len, i * 50);
			CHECK_FILLED(ends[!side]->buf + INBOX + i * SLOT, i * 50, 2 * i + side);
		}
}

CASE(connected_to_itself)
{
	struct end e = open_end(0, CONFIG());

	connect_to(&e, address_of(&e));
	fill(e.buf, 5000, 1);
	post_recv(&e, 1, sge_of(&e, 5000, 5000));
	POST(&e, IBV_WR_SEND, .id = 2, .sge = sge_of(&e, 0, 5000));
	EXPECT_OK(e.rcq, 1);
	EXPECT_OK(e.scq, 2);
	CHECK_FILLED(e.buf + 5000, 5000, 1);
}

CASE(rnr_retry_of_seven_is_for_ever)
{
	PAIR(.rnr_retry = 7, .rnr_timer = 1);

	fill(a.buf, 3000, 1);
	POST(&a, IBV_WR_SEND, .id = 1, .sge = sge_of(&a, 0, 3000));
	for (int i = 0; i < 50; i++) /* time for far more than seven tries */
		ROUND_TRIP(&b);
	EXPECT_EMPTY(a.scq);
	post_recv(&b, 2, sge_of(&b, 0, 3000));
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(b.rcq, 2);
	CHECK_FILLED(b.buf, 3000, 1);
}

CASE(responder_works_in_rtr)
{
	struct end a = open_end(0, CONFIG()), b = open_end(1, CONFIG());
	struct ibv_qp_attr attr = qp_attr(&b, address_of(&a));

	OK(modify(&b, attr, IBV_QPS_INIT, INIT_MASK));
	post_recv(&b, 1, sge_of(&b, 0, 100));
	OK(modify(&b, attr, IBV_QPS_RTR, RTR_MASK));
	connect_to(&a, address_of(&b));
	fill(a.buf, 100, 1);
	POST(&a, IBV_WR_SEND, .sge = sge_of(&a, 0, 100));
	EXPECT_OK(a.scq, 0);
	EXPECT_OK(b.rcq, 1);
	CHECK_FILLED(b.buf, 100, 1);
	CHECK(EXPECT_ASYNC(b.ctx, IBV_EVENT_COMM_EST).element.qp == b.qp);
}

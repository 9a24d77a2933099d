/* The cases that move too much to repeat on every link. */
#include "cases.h"

CASE(wqe_counters_wrap)
{
	enum { BATCH = 100, MESSAGES = 70000 };
	PAIR(.cqe = 127);
	uint32_t *sent = (uint32_t *)a.buf, *received = (uint32_t *)b.buf;

	for (uint32_t first = 0; first < MESSAGES; first += BATCH) {
		for (int i = 0; i < BATCH; i++) {
			sent[i] = first + i;
			post_recv(&b, first + i, sge_of(&b, 4 * i, 4));
			POST(&a, IBV_WR_SEND, .id = first + i, .sge = sge_of(&a, 4 * i, 4));
		}
		for (int i = 0; i < BATCH; i++) {
			EXPECT_OK(a.scq, first + i);
			EXPECT_OK(b.rcq, first + i);
			CHECK_EQ(received[i], first + i);
		}
	}
}

/* The source is one piece sent many times over, which halves the memory that this takes. */
CASE(largest_message)
{
	enum { PIECES = 16 };
	struct ibv_port_attr port;

	OK(ibv_query_port(open_device(0), PORT, &port));
	size_t piece = port.max_msg_sz / PIECES;
	PAIR_OF(CONFIG(.size = piece, .sge = PIECES, .mtu = IBV_MTU_4096),
		CONFIG(.size = port.max_msg_sz, .mtu = IBV_MTU_4096));
	struct ibv_sge list[PIECES];

	CHECK_EQ(port.max_msg_sz, 1 << 30);
	fill(a.buf, piece, 1);
	for (int i = 0; i < PIECES; i++)
		list[i] = sge_of(&a, 0, piece);
	post_recv(&b, 0, sge_of(&b, 0, port.max_msg_sz));
	POST(&a, IBV_WR_SEND, .list = list, .count = PIECES);
	EXPECT_OK(a.scq, 0);
	CHECK_EQ(EXPECT_OK(b.rcq, 0).byte_len, port.max_msg_sz);
	for (int i = 0; i < PIECES; i++)
		OK(memcmp(b.buf + i * piece, a.buf, piece));
}

/* P_Keys, on two devices whose table is 0x8001, 0x0001 and 0x8002. */
#include "cases.h"
#include "ud.h"

enum pkey_index { FULL, LIMITED, OTHER, PKEYS };

CASE(table_is_in_the_order_given)
{
	const uint16_t want[PKEYS] = { 0x8001, 0x0001, 0x8002 };

	for (int device = 0; device < 2; device++) {
		struct end e = open_end(device, CONFIG(.pkey_index = PKEYS));

		CHECK_EQ(port_attr_of(&e).pkey_tbl_len, PKEYS);
		for (int i = 0; i < PKEYS; i++) {
			__be16 key;

			OK(ibv_query_pkey(e.ctx, PORT, i, &key));
			CHECK_EQ(be16toh(key), want[i]);
			CHECK_EQ(ibv_get_pkey_index(e.ctx, PORT, key), i);
		}
		CHECK_EQ(modify(&e, qp_attr(&e, address_of(&e)), IBV_QPS_INIT, INIT_MASK), EINVAL);
	}
}

CASE(datagrams_need_one_partition_and_a_full_member)
{
	const bool passes[PKEYS][PKEYS] = { [FULL] = { true, true }, [LIMITED][FULL] = true, [OTHER][OTHER] = true };
	int violations = 0;

	for (int from = 0; from < PKEYS; from++) {
		for (int to = 0; to < PKEYS; to++) {
			struct end a = OPEN_UD(0, .pkey_index = from), b = OPEN_UD(1, .pkey_index = to);

			printf("from index %d to index %d\n", from, to);
			await_datagram(&b);
			send_datagram(&a, destination_of(&a, &b), 10);
			if (passes[from][to])
				EXPECT_DATAGRAM(&b, 10);
			else
				violations++;
			UNTIL(port_attr_of(&b).bad_pkey_cntr == violations);
			EXPECT_EMPTY(b.rcq);
		}
	}
}

CASE(limited_member_reaches_a_full_one)
{
	PAIR_OF(CONFIG(.pkey_index = LIMITED), CONFIG(.pkey_index = FULL));

	ROUND_TRIP(&a);
	ROUND_TRIP(&b);
}

CASE(limited_members_time_out)
{
	PAIR(.pkey_index = LIMITED, .timeout = 10, .retry = 0);

	fill(a.buf, 8, 1);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, 8), .to = remote_of(&b, 0));
	EXPECT_WC(a.scq, 1, IBV_WC_RETRY_EXC_ERR);
	CHECK_ZERO(b.buf, 8);
	CHECK_EQ(port_attr_of(&b).bad_pkey_cntr, 1);
}

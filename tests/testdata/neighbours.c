/* Address resolution on a TAP link at 192.0.2.3/24, whose only neighbour is 192.0.2.1. */
#include "cases.h"

static int move_to_rtr(struct end *e, uint8_t host)
{
	struct address peer = { .gid.raw = { [10] = 0xff, 0xff, 192, 0, 2, host }, .qpn = 0x11 };

	return modify(e, qp_attr(e, peer), IBV_QPS_RTR, RTR_MASK);
}

CASE(silent_address_fails_rtr)
{
	struct end e = open_end(0, CONFIG());

	OK(modify(&e, qp_attr(&e, address_of(&e)), IBV_QPS_INIT, INIT_MASK));
	CHECK_EQ(move_to_rtr(&e, 99), ETIMEDOUT);
	CHECK_EQ(query(&e).qp_state, IBV_QPS_INIT);
	OK(move_to_rtr(&e, 1));
}

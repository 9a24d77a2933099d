/* UD, multicast and UC, on two devices. Packets keep their order, so a later one shows that an earlier was dropped. */
#include "cases.h"
#include "ud.h"
#include <netinet/ip.h>

CASE(ipv4_header_ends_the_grh)
{
	struct end a = OPEN_UD(0), b = OPEN_UD(1);
	struct ibv_ah_attr attr = qp_attr(&a, address_of(&b)).ah_attr;

	attr.grh.traffic_class = 0x68;
	attr.grh.hop_limit = 17;
	await_datagram(&b);
	send_datagram(&a, (struct destination){ CHECK(ibv_create_ah(a.pd, &attr)), b.qp->qp_num, QKEY }, 1001);

	struct ibv_wc wc = EXPECT_DATAGRAM(&b, 1001);
	struct iphdr *ip = (struct iphdr *)(b.buf + GRH) - 1;
	struct address from = address_of(&a), to = address_of(&b);

	CHECK_EQ(wc.src_qp, a.qp->qp_num);
	CHECK(wc.wc_flags & IBV_WC_GRH);
	CHECK_EQ(ip->version, 4);
	CHECK_EQ(ip->tos, 0x68);
	CHECK_EQ(ip->ttl, 17);
	OK(memcmp(&ip->saddr, from.gid.raw + 12, 4));
	OK(memcmp(&ip->daddr, to.gid.raw + 12, 4));
}

CASE(reply_from_the_completion)
{
	for (int gid = 1; gid <= 3; gid += 2) { /* IPv6, then IPv4 */
		struct end a = OPEN_UD(0), b = OPEN_UD(1);
		struct ibv_ah_attr attr = { .is_global = 1, .port_num = PORT, .grh = { .sgid_index = gid, .hop_limit = 1 } };

		OK(ibv_query_gid(b.ctx, PORT, gid, &attr.grh.dgid));
		await_datagram(&a);
		await_datagram(&b);
		send_datagram(&a, (struct destination){ CHECK(ibv_create_ah(a.pd, &attr)), b.qp->qp_num, QKEY }, 4096);

		struct ibv_wc wc = EXPECT_DATAGRAM(&b, 4096);
		struct ibv_ah *back = CHECK(ibv_create_ah_from_wc(b.pd, &wc, (struct ibv_grh *)b.buf, PORT));

		send_datagram(&b, (struct destination){ back, wc.src_qp, QKEY }, 3);
		EXPECT_DATAGRAM(&a, 3);
	}
}

CASE(wrong_qkey_is_dropped_and_counted)
{
	struct end a = OPEN_UD(0), b = OPEN_UD(1);
	struct destination to = destination_of(&a, &b);

	await_datagram(&b);
	to.qkey = QKEY + 1;
	send_datagram(&a, to, 10);
	to.qkey = 1u << 31; /* stands for the sending QP's own */
	send_datagram(&a, to, 20);
	EXPECT_DATAGRAM(&b, 20);
	CHECK_EQ(port_attr_of(&b).qkey_viol_cntr, 1);
	CHECK_EQ(port_attr_of(&a).qkey_viol_cntr, 0);
}

CASE(datagram_over_the_mtu)
{
	struct end a = OPEN_UD(0), b = OPEN_UD(1);

	post_datagram(&a, IBV_WR_SEND, destination_of(&a, &b), 4097);
	EXPECT_WC(a.scq, 4097, IBV_WC_LOC_LEN_ERR);
}

CASE(write_is_never_sent_as_a_datagram)
{
	struct end a = OPEN_UD(0), b = OPEN_UD(1), c = OPEN_UD(0);

	await_datagram(&b);
	post_datagram(&a, IBV_WR_RDMA_WRITE, destination_of(&a, &b), 10);
	EXPECT_WC(a.scq, 10, IBV_WC_LOC_QP_OP_ERR);
	send_datagram(&c, destination_of(&c, &b), 20);
	EXPECT_DATAGRAM(&b, 20);
}

CASE(receive_has_no_room_for_the_grh)
{
	struct end a = OPEN_UD(0), b = OPEN_UD(1);

	post_recv(&b, 1, sge_of(&b, 0, GRH + 99));
	send_datagram(&a, destination_of(&a, &b), 100);
	EXPECT_WC(b.rcq, 1, IBV_WC_LOC_LEN_ERR);
	CHECK_ZERO(b.buf + GRH + 99, PAGE);
}

static const struct address group = { .gid.raw = { [10] = 0xff, 0xff, 233, 252, 0, 1 }, .qpn = MULTICAST_QPN };

CASE(each_member_hears_a_group_once)
{
	struct end members[] = { OPEN_UD(0), OPEN_UD(0), OPEN_UD(1), OPEN_UD(1) }, *sender = members, *leaver = &members[3];

	for (int i = 0; i < COUNT(members); i++) {
		OK(ibv_attach_mcast(members[i].qp, &group.gid, 0));
		OK(ibv_attach_mcast(members[i].qp, &group.gid, 0));
		await_datagram(&members[i]);
		await_datagram(&members[i]);
	}
	OK(ibv_detach_mcast(leaver->qp, &group.gid, 0));
	send_datagram(sender, destination_at(sender, group), 10);
	for (struct end *e = members; e <= leaver; e++) {
		if (e != leaver)
			EXPECT_DATAGRAM(e, 10);
		send_datagram(sender, destination_of(sender, e), 20);
		EXPECT_DATAGRAM(e, 20);
	}
	CHECK_EQ(ibv_destroy_qp(sender->qp), EBUSY);
}

CASE(own_multicast_can_be_blocked)
{
	struct end a = OPEN_UD(0), b = OPEN_UD(0);

	replace_qp(&a, ibv_create_qp_ex(a.ctx, &(struct ibv_qp_init_attr_ex){
		.qp_type = IBV_QPT_UD, .send_cq = a.scq, .recv_cq = a.rcq, .cap = { 4, 4, 1, 1 }, .pd = a.pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
		.create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB,
	}));
	start_ud(&a);
	OK(ibv_attach_mcast(a.qp, &group.gid, 0));
	OK(ibv_attach_mcast(b.qp, &group.gid, 0));
	await_datagram(&a);
	await_datagram(&b);
	send_datagram(&a, destination_at(&a, group), 10);
	EXPECT_DATAGRAM(&b, 10);
	send_datagram(&b, destination_at(&b, group), 20);
	EXPECT_DATAGRAM(&a, 20);
}

CASE(uc_drops_only_the_message_at_fault)
{
	PAIR(.type = IBV_QPT_UC, .access = IBV_ACCESS_REMOTE_WRITE);

	fill(a.buf, 5000, 1);
	post_recv(&b, 1, sge_of(&b, 0, 0));
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, 5000), .to = { (uintptr_t)b.buf, 0x7bad00 });
	POST(&a, IBV_WR_RDMA_WRITE_WITH_IMM, .id = 2, .sge = sge_of(&a, 0, 5000), .to = remote_of(&b, 2 * PAGE));
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(a.scq, 2);
	CHECK_EQ(EXPECT_OK(b.rcq, 1).byte_len, 5000);
	CHECK_ZERO(b.buf, 2 * PAGE);
	CHECK_FILLED(b.buf + 2 * PAGE, 5000, 1);
}

CASE(uc_cannot_read)
{
	PAIR(.type = IBV_QPT_UC, .access = IBV_ACCESS_REMOTE_WRITE);

	POST(&a, IBV_WR_RDMA_READ, .id = 1, .sge = sge_of(&a, 0, 8), .to = remote_of(&b, 0));
	EXPECT_WC(a.scq, 1, IBV_WC_LOC_QP_OP_ERR);
}

/*
 * The mistakes that RDMA programmers make most. Each case makes one, checks that
 * the program sees what it would on a card, and prints what rxed must say of it.
 */
#include "cases.h"
#include "cm.h"
#include "ud.h"
#include <arpa/inet.h>
#include <infiniband/mlx5dv.h>
#include <signal.h>
#include <sys/wait.h>

/* TELLS prints the first line of an explanation, and SAYS a part of those below it. */
#define TELLS(format, ...) printf("rxed: pid %d" format "\n", getpid(), ##__VA_ARGS__)
#define QP_TELLS(e, format, ...) TELLS("%s QP %#x: " format, other_device(e), (e)->qp->qp_num, ##__VA_ARGS__)
#define SAYS(format, ...) printf("  " format "\n", ##__VA_ARGS__)

static const char *other_device(const struct end *e)
{
	return strcmp(e->ctx->device->name, "mlx5_0") ? " mlx5_1" : "";
}

/* Two tries of 4 ms. */
#define HASTY(...) CONFIG(.timeout = 10, .retry = 1, __VA_ARGS__)
#define HASTY_PAIR(...) PAIR_OF(HASTY(__VA_ARGS__), HASTY(__VA_ARGS__))
#define HASTY_ENDS struct end a = open_end(0, HASTY()), b = open_end(1, HASTY())

static union ibv_gid gid_of(const char *ipv6)
{
	union ibv_gid gid;

	CHECK(inet_pton(AF_INET6, ipv6, &gid));
	return gid;
}

static void post_write(struct end *e, struct remote to, uint32_t len)
{
	POST(e, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(e, 0, len), .to = to);
}

/* ---- Nobody answers: status 12 ---- */

static void time_out(struct end *e)
{
	POST(e, IBV_WR_SEND, .id = 1, .sge = sge_of(e, 0, 8));
	EXPECT_ERROR(e->scq, 1, IBV_WC_RETRY_EXC_ERR, 0x81);
	QP_TELLS(e, "SEND failed with transport retry counter exceeded (12)");
}

#define NO_NEIGHBOUR "warning: ibv_modify_qp would fail with ETIMEDOUT on a real host, as it does with --strict"

CASE(no_such_address)
{
	HASTY_ENDS;
	struct address peer = address_of(&b);

	peer.gid = gid_of("::ffff:198.51.100.7");
	connect_to(&a, peer);
	QP_TELLS(&a, NO_NEIGHBOUR);
	time_out(&a);
	SAYS("no device has the address 198.51.100.7");
	SAYS("--udp");
}

CASE(no_such_qp)
{
	HASTY_ENDS;
	struct address peer = address_of(&b);

	peer.qpn = htobe16(peer.qpn) + 0x4000;
	connect_to(&a, peer);
	time_out(&a);
	SAYS("mlx5_1 has no QP %#x", peer.qpn);
}

CASE(qp_is_on_another_device)
{
	HASTY_ENDS;
	struct address peer = address_of(&a);

	peer.qpn = b.qp->qp_num;
	connect_to(&a, peer);
	time_out(&a);
	SAYS("mlx5_0 has no QP %#x, though mlx5_1 has", peer.qpn);
}

CASE(peer_not_ready)
{
	HASTY_ENDS;

	connect_to(&a, address_of(&b));
	OK(modify(&b, qp_attr(&b, address_of(&a)), IBV_QPS_INIT, INIT_MASK));
	time_out(&a);
	SAYS("QP %#x of pid %d on mlx5_1, is in state INIT", b.qp->qp_num, getpid());
	SAYS("fix: move both QPs to RTR");
}

CASE(peer_moved_to_error)
{
	HASTY_PAIR();

	move_to(&b, IBV_QPS_ERR);
	time_out(&a);
	SAYS("QP %#x of pid %d on mlx5_1, went into the error state", b.qp->qp_num, getpid());
	SAYS("its program moved it there");
}

CASE(peer_failed_first)
{
	HASTY_PAIR();

	POST(&b, IBV_WR_SEND, .id = 1, .sge = { (uintptr_t)b.buf, 8, 0xbad00 });
	EXPECT_WC(b.scq, 1, IBV_WC_LOC_PROT_ERR);
	QP_TELLS(&b, "SEND failed with local protection error (4)");
	time_out(&a);
	SAYS("went into the error state");
	SAYS("lkey 0xbad00");
}

CASE(peer_destroyed)
{
	HASTY_PAIR();
	uint32_t qpn = b.qp->qp_num;

	OK(ibv_destroy_qp(b.qp));
	time_out(&a);
	SAYS("QP %#x on mlx5_1 was destroyed", qpn);
	SAYS("s ago by pid %d", getpid());
}

CASE(peer_process_gone)
{
	struct end a = open_end(0, HASTY());
	struct address ours = address_of(&a), theirs;
	int line[2];

	OK(pipe(line));
	pid_t peer = fork();

	if (!peer) {
		struct end b = open_end(1, HASTY());

		connect_to(&b, ours);
		theirs = address_of(&b);
		CHECK_EQ(write(line[1], &theirs, sizeof(theirs)), sizeof(theirs));
		raise(SIGKILL);
	}
	CHECK_EQ(read(line[0], &theirs, sizeof(theirs)), sizeof(theirs));
	CHECK_EQ(waitpid(peer, NULL, 0), peer);
	connect_to(&a, theirs);
	time_out(&a);
	SAYS("QP %#x", theirs.qpn);
	SAYS("pid %d", peer);
	SAYS("exited");
}

CASE(psn_ahead)
{
	HASTY_ENDS;
	struct address from = address_of(&a);

	a.config.psn = 5000;
	from.psn = 0;
	connect_to(&a, address_of(&b));
	connect_to(&b, from);
	time_out(&a);
	SAYS("sq_psn 5000, but the responder, QP %#x of pid %d on mlx5_1, has rq_psn 0", b.qp->qp_num, getpid());
}

/* The responder takes the request for a duplicate, and acknowledges a PSN that was never sent. */
CASE(psn_behind)
{
	HASTY_ENDS;
	struct address from = address_of(&a);

	a.config.psn = 0;
	from.psn = 5000;
	connect_to(&b, from);
	connect_to(&a, address_of(&b));
	time_out(&a);
	SAYS("sq_psn 0, but the responder, QP %#x of pid %d on mlx5_1, has rq_psn 5000", b.qp->qp_num, getpid());
}

/* The ACK for a duplicate covers the request, which so succeeds and does nothing. */
CASE(psn_just_behind)
{
	struct end a = open_end(0, CONFIG(.psn = 0)), b = open_end(1, CONFIG());
	struct address from = address_of(&a);

	from.psn = 1;
	connect_to(&a, address_of(&b));
	connect_to(&b, from);
	fill(a.buf, 8, 1);
	post_write(&a, remote_of(&b, 0), 8);
	EXPECT_OK(a.scq, 1);
	CHECK_ZERO(b.buf, 8);
	QP_TELLS(&a, "warning: the first requests are taken for duplicates, and never executed");
	SAYS("sq_psn 0, but the responder, QP %#x of pid %d on mlx5_1, has rq_psn 1", b.qp->qp_num, getpid());
}

CASE(pkey_mismatch)
{
	PAIR_OF(HASTY(), HASTY(.pkey_index = 1));

	time_out(&a);
	SAYS("P_Key 0xffff, and the responder, QP %#x of pid %d on mlx5_1, has 0x8001", b.qp->qp_num, getpid());
}

CASE(peer_of_another_type)
{
	PAIR_OF(HASTY(), HASTY(.type = IBV_QPT_UC));

	time_out(&a);
	SAYS("this QP is RC, but the responder, QP %#x of pid %d on mlx5_1, is UC", b.qp->qp_num, getpid());
}

CASE(peer_answers_another_qp)
{
	HASTY_ENDS;
	struct address from = address_of(&a);

	from.qpn += 7;
	connect_to(&a, address_of(&b));
	connect_to(&b, from);
	post_recv(&b, 1, sge_of(&b, 0, 8));
	time_out(&a);
	SAYS("sends its answers to QP %#x", from.qpn);
}

CASE(peer_has_the_wrong_gid_for_us)
{
	HASTY_ENDS;
	struct address from = address_of(&a);

	from.gid = gid_of("::ffff:198.51.100.7");
	connect_to(&a, address_of(&b));
	connect_to(&b, from);
	QP_TELLS(&b, NO_NEIGHBOUR);
	time_out(&a);
	SAYS("takes packets from 198.51.100.7 only, but this QP sends from 127.0.0.1 (GID index 3)");
}

CASE(port_down)
{
	HASTY_PAIR();

	OK(system("rxed fault add port-down,device=mlx5_1 >/dev/null"));
	EXPECT_ASYNC(b.ctx, IBV_EVENT_PORT_ERR);
	time_out(&a);
	SAYS("the port of the responder, QP %#x of pid %d on mlx5_1, is down", b.qp->qp_num, getpid());
}

CASE(packets_lost)
{
	HASTY_PAIR(.psn = 77);

	OK(system("rxed fault add drop >/dev/null"));
	time_out(&a);
	SAYS("is ready and expects PSN 77");
	SAYS("lost in all 2 tries");
}

/* ---- ibv_modify_qp refuses ---- */

/* BEFORE_RTR declares a, in INIT, and the attr that would connect it. */
#define BEFORE_RTR \
	struct end a = open_end(0, CONFIG()); \
	struct ibv_qp_attr attr = qp_attr(&a, address_of(&a)); \
	OK(modify(&a, attr, IBV_QPS_INIT, INIT_MASK))

static void refuse_move(struct end *e, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask)
{
	CHECK_EQ(modify(e, attr, state, mask), EINVAL);
	QP_TELLS(e, "ibv_modify_qp failed with EINVAL");
}

CASE(no_grh)
{
	BEFORE_RTR;

	attr.ah_attr = (struct ibv_ah_attr){ .dlid = 1, .port_num = PORT };
	refuse_move(&a, attr, IBV_QPS_RTR, RTR_MASK);
	SAYS("ah_attr.is_global is 0");
	SAYS("fix: set is_global to 1");
}

CASE(mask_lacks_a_bit)
{
	BEFORE_RTR;

	refuse_move(&a, attr, IBV_QPS_RTR, RTR_MASK & ~IBV_QP_MIN_RNR_TIMER);
	SAYS("attr_mask lacks IBV_QP_MIN_RNR_TIMER");
}

CASE(mask_has_a_bit_too_many)
{
	BEFORE_RTR;

	refuse_move(&a, attr, IBV_QPS_RTR, RTR_MASK | IBV_QP_TIMEOUT);
	SAYS("attr_mask has IBV_QP_TIMEOUT");
}

CASE(state_skipped)
{
	BEFORE_RTR;

	refuse_move(&a, attr, IBV_QPS_RTS, RTS_MASK);
	SAYS("cannot move from INIT to RTS");
}

/* The reason is the same, but the fields differ, so neither is a repeat. */
CASE(values_past_their_limits)
{
	BEFORE_RTR;

	attr.max_dest_rd_atomic = 128;
	refuse_move(&a, attr, IBV_QPS_RTR, RTR_MASK);
	SAYS("max_dest_rd_atomic is 128, and must be from 0 to 16");
	attr.pkey_index = 9;
	refuse_move(&a, attr, IBV_QPS_INIT, INIT_MASK);
	SAYS("pkey_index is 9, and must be from 0 to 1");
}

CASE(port_zero)
{
	BEFORE_RTR;

	attr.ah_attr.port_num = 0;
	refuse_move(&a, attr, IBV_QPS_RTR, RTR_MASK);
	SAYS("ah_attr.port_num is 0");
}

CASE(path_mtu_above_the_ports)
{
	BEFORE_RTR;

	attr.path_mtu = IBV_MTU_4096;
	refuse_move(&a, attr, IBV_QPS_RTR, RTR_MASK);
	SAYS("path_mtu is 4096, above the port's active_mtu of 1024");
}

/* ---- GID indices ---- */

CASE(gid_index_empty)
{
	BEFORE_RTR;

	attr.ah_attr.grh.sgid_index = 40;
	CHECK(modify(&a, attr, IBV_QPS_RTR, RTR_MASK));
	QP_TELLS(&a, "ibv_modify_qp failed with %s", strerrorname_np(errno));
	SAYS("sgid_index 40 is an empty entry");
	SAYS("2 and 3 are 127.0.0.1");
	SAYS("index 3 would reach 127.0.0.1");
}

CASE(gid_index_of_the_other_family)
{
	BEFORE_RTR;

	attr.ah_attr.grh.sgid_index = 0;
	refuse_move(&a, attr, IBV_QPS_RTR, RTR_MASK);
	SAYS("sgid_index 0 is fe80::");
	SAYS("index 3 would reach 127.0.0.1");
}

CASE(gid_never_exchanged)
{
	BEFORE_RTR;

	attr.ah_attr.grh.dgid = (union ibv_gid){};
	refuse_move(&a, attr, IBV_QPS_RTR, RTR_MASK);
	SAYS("dgid is all zeros");
}

/* ---- Sizes and memory ---- */

CASE(send_queue_too_large)
{
	struct end a = open_end(0, CONFIG());
	struct ibv_qp_init_attr attr = qp_init_attr(&a);

	attr.cap.max_send_wr = 32768;
	attr.cap.max_inline_data = 200;
	REFUSED(ibv_create_qp(a.pd, &attr), EINVAL);
	TELLS(": ibv_create_qp failed with EINVAL");
	SAYS("cap.max_send_wr is 32768; the largest that fits is");
}

CASE(memlock_for_a_region)
{
	struct end a = open_end(0, CONFIG());

	REFUSED(ibv_reg_mr(a.pd, map(8 << 20, PROT_READ), 8 << 20, 0), ENOMEM);
	TELLS(": ibv_reg_mr failed with ENOMEM");
	SAYS("8388608 more would pass RLIMIT_MEMLOCK, which is 8388608");
	SAYS("ulimit -l");
}

CASE(memlock_for_a_cq)
{
	REFUSED(ibv_create_cq(open_device(0), 200000, NULL, NULL, 0), ENOMEM);
	TELLS(": ibv_create_cq failed with ENOMEM");
	SAYS("RLIMIT_MEMLOCK");
}

CASE(remote_write_without_local_write)
{
	struct end a = open_end(0, CONFIG());

	REFUSED(ibv_reg_mr(a.pd, a.buf, PAGE, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	TELLS(": ibv_reg_mr failed with EINVAL");
	SAYS("IBV_ACCESS_REMOTE_WRITE needs IBV_ACCESS_LOCAL_WRITE");
}

CASE(destroyed_in_the_wrong_order)
{
	struct end a = open_end(0, CONFIG());

	CHECK_EQ(ibv_destroy_cq(a.scq), EBUSY);
	TELLS(": ibv_destroy_cq failed with EBUSY");
	SAYS("is still used by QP %#x", a.qp->qp_num);
}

/* ---- rdma_cm ---- */

static void expect_rejection(struct rdma_cm_id *client, int status, const char *name)
{
	CHECK_EQ(EXPECT_EVENT(client, REJECTED).status, status);
	TELLS(" QP %#x: rdma_connect failed with RDMA_CM_EVENT_REJECTED: %s (%d)", client->qp->qp_num, name, status);
}

CASE(nobody_listens)
{
	int port = port_of(listening(new_id(), "127.0.0.1", 1));
	struct rdma_cm_id *client = caller("127.0.0.1", 7471);

	OK(rdma_connect(client, NULL));
	expect_rejection(client, 8, "invalid service ID");
	SAYS("nobody listens on 127.0.0.1:7471");
	SAYS("127.0.0.1:%d in RDMA_PS_TCP (pid %d)", port, getpid());
}

CASE(server_rejects)
{
	static const char words[] = "<script>alert(1)</script>\033[2J";
	struct rdma_cm_id *listener = listening(new_id(), "127.0.0.1", 1), *client = caller("127.0.0.1", port_of(listener));

	OK(rdma_connect(client, NULL));
	OK(rdma_reject(EXPECT_EVENT(listener, CONNECT_REQUEST).id, words, sizeof(words)));
	expect_rejection(client, 28, "consumer reject");
	SAYS("pid %d, which listens on 127.0.0.1:%d, called rdma_reject", getpid(), port_of(listener));
	SAYS("\"<script>alert(1)</script>\\x1b[2J\"");
}

CASE(private_data_too_long)
{
	struct rdma_cm_id *client = caller("127.0.0.1", 7471);

	FAILS(rdma_connect(client, &(struct rdma_conn_param){ .private_data = (char[57]){}, .private_data_len = 57 }), EINVAL);
	TELLS(" QP %#x: rdma_connect failed with EINVAL", client->qp->qp_num);
	SAYS("57 bytes of private data, and a request holds 56");
}

/* ---- Local keys: status 4 ---- */

static void fail_locally(struct end *a, struct end *b, struct ibv_sge sge)
{
	POST(a, IBV_WR_RDMA_READ, .id = 1, .sge = sge, .to = remote_of(b, 0));
	EXPECT_WC(a->scq, 1, IBV_WC_LOC_PROT_ERR);
	QP_TELLS(a, "RDMA READ failed with local protection error (4)");
}

static struct ibv_sge start_of(struct ibv_mr *mr)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr, 8, mr->lkey };
}

CASE(lkey_unknown)
{
	PAIR();

	fail_locally(&a, &b, (struct ibv_sge){ (uintptr_t)a.buf, 8, 0xbad00 });
	SAYS("lkey 0xbad00 was never issued");
}

CASE(sge_past_the_region)
{
	PAIR(.size = PAGE);

	fail_locally(&a, &b, sge_of(&a, PAGE - 60, 100));
	SAYS("lkey %#x covers 4096 bytes at %p, but the 100 bytes at %p run past their end by 40", a.mr->lkey, a.buf, a.buf + PAGE - 60);
}

CASE(lkey_of_another_pd)
{
	PAIR();
	struct ibv_mr *mr = CHECK(ibv_reg_mr(CHECK(ibv_alloc_pd(a.ctx)), a.buf, PAGE, ALL_ACCESS));

	fail_locally(&a, &b, start_of(mr));
	SAYS("lkey %#x belongs to protection domain 2, but QP %#x is in protection domain 1", mr->lkey, a.qp->qp_num);
}

CASE(lkey_lacks_local_write)
{
	PAIR();
	struct ibv_mr *mr = CHECK(ibv_reg_mr(a.pd, a.buf, PAGE, 0));

	fail_locally(&a, &b, start_of(mr));
	SAYS("lkey %#x lacks IBV_ACCESS_LOCAL_WRITE", mr->lkey);
}

CASE(lkey_deregistered)
{
	PAIR();
	struct ibv_sge sge = start_of(a.mr);

	OK(ibv_dereg_mr(a.mr));
	fail_locally(&a, &b, sge);
	SAYS("lkey %#x of pid %d was deregistered", sge.lkey, getpid());
	SAYS("s ago");
}

/* ---- The responder refuses: statuses 9 and 10 ---- */

static void fail_remotely(struct end *a, struct remote to)
{
	post_write(a, to, 100);
	EXPECT_ERROR(a->scq, 1, IBV_WC_REM_ACCESS_ERR, 0x88);
	QP_TELLS(a, "RDMA WRITE failed with remote access error (10)");
}

CASE(rkey_of_another_pd)
{
	PAIR();
	struct ibv_mr *mr = CHECK(ibv_reg_mr(CHECK(ibv_alloc_pd(b.ctx)), b.buf, PAGE, ALL_ACCESS));

	post_recv(&b, 2, sge_of(&b, 0, PAGE));
	POST(&a, IBV_WR_SEND, .id = 2, .sge = sge_of(&a, 0, 3000));
	EXPECT_OK(a.scq, 2);
	fail_remotely(&a, (struct remote){ (uintptr_t)b.buf, mr->rkey });
	SAYS("rkey %#x belongs to protection domain 2, but the responder, QP %#x, is in protection domain 1", mr->rkey, b.qp->qp_num);
}

/* The report must reach back past all that was posted behind it. */
CASE(one_bad_write_among_many)
{
	PAIR();
	struct ibv_sge sge = sge_of(&a, 0, 2048);
	struct ibv_send_wr *bad, list[100];

	for (int i = 0; i < COUNT(list); i++)
		list[i] = (struct ibv_send_wr){
			.wr_id = i, .next = i + 1 < COUNT(list) ? &list[i + 1] : NULL, .opcode = IBV_WR_RDMA_WRITE,
			.sg_list = &sge, .num_sge = 1, .wr.rdma = { (uintptr_t)b.buf, i == 20 ? 0xbad00 : b.mr->rkey },
		};
	OK(ibv_post_send(a.qp, list, &bad));
	EXPECT_WC(a.scq, 20, IBV_WC_REM_ACCESS_ERR);
	QP_TELLS(&a, "RDMA WRITE failed with remote access error (10)");
	SAYS("rkey 0xbad00");
}

CASE(rkey_in_the_wrong_byte_order)
{
	PAIR();

	fail_remotely(&a, (struct remote){ (uintptr_t)b.buf, __builtin_bswap32(b.mr->rkey) });
	SAYS("rkey %#x", __builtin_bswap32(b.mr->rkey));
	SAYS("byte order");
}

CASE(write_past_the_region)
{
	PAIR(.size = PAGE);

	fail_remotely(&a, remote_of(&b, PAGE - 99));
	SAYS("rkey %#x covers 4096 bytes at %p, but the 100 bytes at %p run past their end by 1", b.mr->rkey, b.buf, b.buf + PAGE - 99);
}

CASE(rkey_lacks_remote_write)
{
	PAIR();

	b.mr = CHECK(ibv_reg_mr(b.pd, b.buf, PAGE, IBV_ACCESS_REMOTE_READ));
	fail_remotely(&a, remote_of(&b, 0));
	SAYS("rkey %#x lacks IBV_ACCESS_REMOTE_WRITE: it has IBV_ACCESS_REMOTE_READ", b.mr->rkey);
}

CASE(rkey_deregistered)
{
	PAIR();
	struct remote to = remote_of(&b, 0);

	OK(ibv_dereg_mr(b.mr));
	fail_remotely(&a, to);
	SAYS("rkey %#x of pid %d was deregistered", to.rkey, getpid());
}

static void expect_invalid(struct end *a, uint64_t id, const char *what)
{
	EXPECT_WC(a->scq, id, IBV_WC_REM_INV_REQ_ERR);
	QP_TELLS(a, "%s failed with remote invalid request error (9)", what);
}

CASE(qp_lacks_remote_write)
{
	PAIR(.access = 0);

	post_write(&a, remote_of(&b, 0), 8);
	expect_invalid(&a, 1, "RDMA WRITE");
	SAYS("QP %#x, lacks IBV_ACCESS_REMOTE_WRITE", b.qp->qp_num);
	SAYS("qp_access_flags");
}

CASE(receive_too_small)
{
	PAIR();

	post_recv(&b, 1, sge_of(&b, 0, 64));
	POST(&a, IBV_WR_SEND, .id = 1, .sge = sge_of(&a, 0, 100));
	EXPECT_WC(b.rcq, 1, IBV_WC_LOC_LEN_ERR);
	QP_TELLS(&b, "receive failed with local length error (1)");
	expect_invalid(&a, 1, "SEND");
	SAYS("100 bytes");
	SAYS("64");
}

CASE(read_depth_mismatch)
{
	PAIR_OF(CONFIG(.rd_atomic = 8), CONFIG(.rd_atomic = 1));
	struct ibv_sge sge = sge_of(&a, 0, 64 << 10);
	struct ibv_send_wr *bad, second = {
		.wr_id = 2, .opcode = IBV_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1, .wr.rdma = { (uintptr_t)b.buf, b.mr->rkey },
	}, first = second;

	first.next = &second;
	OK(ibv_post_send(a.qp, &first, &bad));
	expect_invalid(&a, 2, "RDMA READ");
	SAYS("QP %#x, has max_dest_rd_atomic 1", b.qp->qp_num);
	SAYS("has max_rd_atomic 8");
}

CASE(path_mtu_mismatch)
{
	PAIR_OF(CONFIG(.mtu = IBV_MTU_4096), CONFIG(.mtu = IBV_MTU_1024));

	QP_TELLS(&b, "warning: a message over 1024 bytes will fail with remote invalid request error (9)");
	SAYS("path MTU of 1024, and QP %#x of pid %d on mlx5_0 has 4096", a.qp->qp_num, getpid());
	post_write(&a, remote_of(&b, 0), 2000);
	expect_invalid(&a, 1, "RDMA WRITE");
	SAYS("carries 2000 bytes");
}

/* ---- Queues that are full, or empty ---- */

/* libmlx5 returns this ENOMEM without asking the card, which can only foresee it. */
CASE(nothing_signalled)
{
	PAIR(.depth = 16);

	for (int i = 0; i < a.cap.max_send_wr; i++)
		POST(&a, IBV_WR_RDMA_WRITE, .sge = sge_of(&a, 0, 8), .to = remote_of(&b, 0), .unsignalled = true);
	CHECK_EQ(TRY_POST(&a, IBV_WR_RDMA_WRITE), ENOMEM);
	query(&a); /* by now the card has seen them all */
	QP_TELLS(&a, "warning: ibv_post_send will fail with ENOMEM");
	SAYS("the last %d requests were all unsignalled", a.cap.max_send_wr);
	SAYS("IBV_SEND_SIGNALED");
}

CASE(cq_overrun)
{
	PAIR(.cqe = 15);
	struct mlx5dv_cq cq = {};

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { a.scq, &cq } }, MLX5DV_OBJ_CQ));
	for (int i = 0; i < 20; i++)
		post_write(&a, remote_of(&b, 0), 8);
	EXPECT_ASYNC(a.ctx, IBV_EVENT_CQ_ERR);
	TELLS(": CQ %#x failed with IBV_EVENT_CQ_ERR", cq.cqn);
	SAYS("all 16 entries");
	SAYS("%d requests", a.cap.max_send_wr);
}

CASE(no_receive_posted)
{
	PAIR(.rnr_retry = 2);

	POST(&a, IBV_WR_SEND, .id = 1);
	EXPECT_WC(a.scq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	QP_TELLS(&a, "SEND failed with RNR retry counter exceeded (13)");
	SAYS("the receive queue of QP %#x of pid %d on mlx5_1 was empty at each of 3 tries over", b.qp->qp_num, getpid());
}

/* With rnr_retry 7 nothing ever fails, and the program just hangs. */
CASE(no_receive_ever_posted)
{
	PAIR(.rnr_timer = 20);
	FILE *events = CHECK(popen("rxed events 2>&1 & echo $!; wait", "r"));
	char line[512];
	int follower = 0, posted = 0;

	while (!strstr(CHECK(fgets(line, sizeof(line), events)), "RNR")) {
		sscanf(line, "%d", &follower);
		if (strstr(line, "following") && !posted++)
			POST(&a, IBV_WR_SEND, .id = 1);
	}
	OK(kill(CHECK(follower), SIGTERM));
	OK(pclose(events));
	post_recv(&b, 1, sge_of(&b, 0, 8));
	EXPECT_OK(a.scq, 1);
	QP_TELLS(&a, "warning: SEND is stuck in RNR retries");
	SAYS("the receive queue of QP %#x", b.qp->qp_num);
	SAYS("rnr_retry is 7");
}

/* ---- Datagrams ---- */

CASE(qkey_mismatch)
{
	struct end a = OPEN_UD(0), b = OPEN_UD(1);
	struct destination to = destination_of(&a, &b);

	await_datagram(&b);
	send_datagram(&a, (struct destination){ to.ah, to.qpn, 0x1234 }, 10);
	send_datagram(&a, to, 20);
	EXPECT_DATAGRAM(&b, 20);
	QP_TELLS(&b, "UD_SEND_ONLY was dropped");
	SAYS("Q_Key 0x1234, but this QP has %#x", QKEY);
}

CASE(no_room_for_the_grh)
{
	struct end a = OPEN_UD(0), b = OPEN_UD(1);

	post_recv(&b, 1, sge_of(&b, 0, 100));
	send_datagram(&a, destination_of(&a, &b), 100);
	EXPECT_WC(b.rcq, 1, IBV_WC_LOC_LEN_ERR);
	QP_TELLS(&b, "receive failed with local length error (1)");
	SAYS("GRH");
}

/* ---- Repeats, and what is no mistake ---- */

CASE(repeats_are_folded)
{
	struct end a = open_end(0, CONFIG());

	for (int i = 0; i < 100; i++)
		REFUSED(ibv_reg_mr(a.pd, (void *)(uintptr_t)(PAGE + i), 1, 0), EFAULT);
	TELLS(": ibv_reg_mr failed with EFAULT");
	printf("rxed: 99 more times, in pid %d: ibv_reg_mr failed with EFAULT [memory_not_pinnable]\n", getpid());
}

CASE(flushes_and_probes_go_unsaid)
{
	PAIR();

	post_recv(&b, 1, sge_of(&b, 0, 8));
	move_to(&b, IBV_QPS_ERR);
	EXPECT_WC(b.rcq, 1, IBV_WC_WR_FLUSH_ERR);
	POST(&b, IBV_WR_SEND, .id = 2);
	EXPECT_WC(b.scq, 2, IBV_WC_WR_FLUSH_ERR);

	struct ibv_qp_init_attr raw = qp_init_attr(&a);

	raw.qp_type = IBV_QPT_RAW_PACKET;
	CHECK(!ibv_create_qp(a.pd, &raw));
	CHECK_EQ(ibv_query_gid_ex(a.ctx, PORT, 40, &(struct ibv_gid_entry){}, 0), ENODATA);
}

/* ---- Two programs, which the test starts: they meet through files ---- */

static struct address exchange(struct end *e, const char *ours, const char *theirs)
{
	struct address address = address_of(e);
	FILE *file = CHECK(fopen(ours, "w"));

	CHECK(fwrite(&address, sizeof(address), 1, file));
	OK(fclose(file));
	UNTIL((file = fopen(theirs, "r")) && (fread(&address, sizeof(address), 1, file) || fclose(file)));
	return address;
}

CASE(apart_responder)
{
	struct end b = open_end(0, CONFIG());

	connect_to(&b, exchange(&b, "responder", "requester"));
	OK(fclose(CHECK(fopen("ready", "w"))));
	EXPECT_ASYNC(b.ctx, IBV_EVENT_QP_ACCESS_ERR);
	QP_TELLS(&b, "the QP failed with IBV_EVENT_QP_ACCESS_ERR");
	SAYS("rkey 0xbad00 was never issued");
	UNTIL(!access("done", F_OK));
}

CASE(apart_requester)
{
	struct end a = open_end(0, CONFIG(.timeout = 18));

	connect_to(&a, exchange(&a, "requester", "responder"));
	UNTIL(!access("ready", F_OK));
	fail_remotely(&a, (struct remote){ 0x1000, 0xbad00 });
	SAYS("rkey 0xbad00");
	OK(fclose(CHECK(fopen("done", "w"))));
}

CASE(peer_elsewhere_is_silent)
{
	struct end a = open_end(0, HASTY(.psn = 77));

	connect_to(&a, (struct address){ gid_of("::ffff:127.0.0.2"), 0x123 });
	time_out(&a);
	SAYS("QP 0x123 at 127.0.0.2 never acknowledged PSN 77, in 2 tries");
	SAYS("hop limit 64");
	SAYS("why is not known here");
}

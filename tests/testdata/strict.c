/* What Linux refuses, and rxed only under --strict. STRICT in the environment says which to expect. */
#include "cases.h"
#include "cm.h"
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define OWN "192.0.2.1"

static bool strict(void)
{
	return getenv("STRICT");
}

/* These are for calls that return an errno, -1 and a pointer. */
#define VERB(call, want) CHECK_EQ(call, strict() ? want : 0)
#define CM_CALL(call, want) CHECK_EQ(call ? errno : 0, strict() ? want : 0)
#define CREATION(call, want) CHECK_EQ(call ? 0 : errno, strict() ? want : 0)

static void connect_by(struct end *e, int index, const struct end *peer, int peer_index)
{
	struct ibv_qp_attr attr = qp_attr(e, address_of(peer));

	attr.ah_attr.grh.sgid_index = index;
	OK(ibv_query_gid(peer->ctx, PORT, peer_index, &attr.ah_attr.grh.dgid));
	OK(modify(e, attr, IBV_QPS_INIT, INIT_MASK));
	OK(modify(e, attr, IBV_QPS_RTR, RTR_MASK));
	OK(modify(e, attr, IBV_QPS_RTS, RTS_MASK));
}

static void write_between(int from, int to, enum ibv_wc_status want)
{
	struct config config = want == IBV_WC_SUCCESS ? CONFIG() : CONFIG(.timeout = 8, .retry = 1);
	struct end a = open_end(0, config), b = open_end(0, config);

	connect_by(&a, from, &b, to);
	connect_by(&b, to, &a, from);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, 8), .to = remote_of(&b, 0));
	EXPECT_WC(a.scq, 1, want);
}

CASE(roce_versions)
{
	write_between(2, 2, IBV_WC_SUCCESS);
	write_between(2, 3, strict() ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
}

CASE(unreachable_gid)
{
	struct end e = open_end(0, CONFIG());
	struct address nobody = address_of(&e);

	nobody.gid.raw[15] = 99;
	struct ibv_qp_attr attr = qp_attr(&e, nobody);

	OK(modify(&e, attr, IBV_QPS_INIT, INIT_MASK));
	VERB(modify(&e, attr, IBV_QPS_RTR, RTR_MASK), ETIMEDOUT);
	CHECK_EQ(query(&e).qp_state, strict() ? IBV_QPS_INIT : IBV_QPS_RTR);
	CREATION(ibv_create_ah(e.pd, &attr.ah_attr), ETIMEDOUT);
}

CASE(alternate_path)
{
	PAIR();
	struct ibv_qp_attr attr = { .alt_ah_attr = query(&a).ah_attr, .alt_port_num = PORT };

	VERB(modify(&a, attr, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_ALT_PATH), EINVAL);
}

CASE(drain)
{
	PAIR();
	VERB(modify(&a, (struct ibv_qp_attr){}, IBV_QPS_SQD, IBV_QP_STATE), EINVAL);
	CHECK_EQ(query(&a).qp_state, strict() ? IBV_QPS_RTS : IBV_QPS_SQD);
}

CASE(controlled_qkey)
{
	const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	struct end e = open_end(0, CONFIG(.type = IBV_QPT_UD));

	OK(modify(&e, (struct ibv_qp_attr){ .port_num = PORT, .qkey = 0x7fffffff }, IBV_QPS_INIT, mask));
	VERB(modify(&e, (struct ibv_qp_attr){ .port_num = PORT, .qkey = 0x80000001 }, IBV_QPS_INIT, mask), EPERM);
}

static void *map_file(int fd, int flags)
{
	OK(ftruncate(fd, PAGE));
	void *p = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, flags, fd, 0);

	CHECK(p != MAP_FAILED);
	return p;
}

CASE(disk_file)
{
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(open_device(0)));
	int file = open("/var/tmp", O_RDWR | O_TMPFILE, 0600);

	CHECK(ibv_reg_mr(pd, map_file(memfd_create("", 0), MAP_SHARED), PAGE, ALL_ACCESS));
	CHECK(ibv_reg_mr(pd, map_file(open("/dev/shm", O_RDWR | O_TMPFILE, 0600), MAP_SHARED), PAGE, ALL_ACCESS));
	CHECK(ibv_reg_mr(pd, map_file(file, MAP_PRIVATE), PAGE, ALL_ACCESS));
	CHECK(ibv_reg_mr(pd, map_file(file, MAP_SHARED), PAGE, IBV_ACCESS_REMOTE_READ));
	CHECK(ibv_reg_mr(pd, map_file(file, MAP_SHARED), PAGE, ALL_ACCESS | IBV_ACCESS_ON_DEMAND));
	CREATION(ibv_reg_mr(pd, map_file(file, MAP_SHARED), PAGE, ALL_ACCESS), EFAULT);
}

CASE(memlock)
{
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(open_device(0)));
	const size_t limit = 64 << 10;
	uint8_t *buf = map(limit, PROT_READ | PROT_WRITE);

	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit, limit }));
	struct ibv_mr *mr = CHECK(ibv_reg_mr(pd, buf, limit, ALL_ACCESS));

	CREATION(ibv_reg_mr(pd, buf, 1, ALL_ACCESS), ENOMEM);
	CREATION(ibv_create_cq(pd->context, 1, NULL, NULL, 0), ENOMEM);
	OK(ibv_dereg_mr(mr));
	CHECK(ibv_reg_mr(pd, buf, 1, ALL_ACCESS));
}

CASE(loopback)
{
	struct rdma_cm_id *listener = listening(new_id(), "127.0.0.1", 1);
	struct rdma_cm_id *client = resolved(new_id(), "127.0.0.1", port_of(listener));

	CHECK_EQ(listener->verbs == NULL, strict());
	CM_CALL(rdma_resolve_route(client, 2000), ENODEV);
	if (strict()) /* it listens like a wildcard */
		connect_both(listener, caller(OWN, port_of(listener)));
}

CASE(wildcard_in_use)
{
	int port = port_of(listening(new_id(), "0.0.0.0", 1));

	FAILS(rdma_bind_addr(new_id(), at(OWN, port)), strict() ? EADDRNOTAVAIL : EADDRINUSE);
	FAILS(rdma_bind_addr(new_id(), at(OWN, port_of(listening(new_id(), OWN, 1)))), EADDRINUSE);
}

CASE(privileged_port)
{
	OK(rdma_bind_addr(new_id(), at(OWN, 1024)));
	CM_CALL(rdma_bind_addr(new_id(), at(OWN, 1023)), EACCES);
}

CASE(no_scope)
{
	struct sockaddr_in6 addr = { .sin6_family = AF_INET6 };

	OK(ibv_query_gid(open_device(0), PORT, 1, (union ibv_gid *)&addr.sin6_addr));
	CM_CALL(rdma_bind_addr(new_id(), (struct sockaddr *)&addr), EINVAL);
}

CASE(zero_timeout)
{
	CM_CALL(rdma_resolve_route(resolved(new_id(), OWN, 7471), 0), EINVAL);
}

CASE(failed_accept)
{
	struct rdma_cm_id *listener = listening(new_id(), OWN, 1), *client = caller(OWN, port_of(listener));

	OK(rdma_connect(client, NULL));
	struct rdma_cm_id *server = EXPECT_EVENT(listener, CONNECT_REQUEST).id;
	struct rdma_conn_param param = { .qp_num = 7, .private_data = (char[197]){}, .private_data_len = 197 };

	FAILS(rdma_accept(server, &param), EINVAL);
	if (strict()) {
		CHECK_EQ(EXPECT_EVENT(client, REJECTED).status, 28);
		return;
	}
	OK(rdma_accept(with_qp(server), NULL));
	EXPECT_EVENT(client, ESTABLISHED);
	EXPECT_EVENT(server, ESTABLISHED);
}

CASE(forked_child)
{
	struct rdma_cm_id *id = new_id();
	int status;

	if (!fork()) {
		CM_CALL(rdma_bind_addr(id, at(OWN, 0)), EACCES);
		listening(new_id(), OWN, 1);
		exit(0);
	}
	CHECK(wait(&status) > 0);
	OK(status);
	id_on(id->channel, RDMA_PS_TCP);
}

/* Entering a user namespace is the one change of credentials that takes no privilege. */
CASE(changed_credentials)
{
	struct rdma_cm_id *id = new_id();

	OK(unshare(CLONE_NEWUSER));
	CM_CALL(rdma_bind_addr(id, at(OWN, 0)), EACCES);
}

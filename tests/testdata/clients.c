/* Clients that a test acts on, and clients that misbehave. */
#include "transfer.h"
#include <infiniband/mlx5dv.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static volatile sig_atomic_t terminated;

static void terminate(int sig)
{
	terminated = 1;
}

/* Sends until SIGTERM, and some more to show that it still can. */
CASE(busy)
{
	unsigned seed = 0;

	OK(sigaction(SIGTERM, &(struct sigaction){ .sa_handler = terminate, .sa_flags = SA_RESTART }, NULL));
	PAIR();
	puts("ready");
	while (!terminated)
		transfer(&a, &b, seed++);
	for (int i = 0; i < 20; i++)
		transfer(&a, &b, seed++);
}

CASE(rests)
{
	PAIR();
	transfer(&a, &b, 1);
	for (int i = 0; i < 3; i++)
		post_recv(&b, i, sge_of(&b, 0, LEN));
	puts("ready");
	pause();
}

CASE(execs_and_rests)
{
	PAIR();
	transfer(&a, &b, 1);
	OK(execlp("sh", "sh", "-c", "echo ready; exec sleep 600", NULL));
}

CASE(prints_niceness)
{
	traffic();
	printf("%d\n", getpriority(PRIO_PROCESS, 0));
}

CASE(hides_its_memory)
{
	struct ibv_context *ctx = open_device(0);

	OK(prctl(PR_SET_DUMPABLE, 0));
	CHECK(!ibv_alloc_pd(ctx));
}

/* Linux hides the memory of a process that has changed its user, until it execs. */
CASE(changes_user)
{
	OK(setgid(1000));
	OK(setuid(1000));
	struct ibv_device **list = ibv_get_device_list(NULL);

	CHECK(!list || !list[0] || !ibv_open_device(list[0]));
}

/* The daemon is about to go. */
CASE(survives)
{
	PAIR();
	transfer(&a, &b, 1);
	struct rdma_event_channel *channel = CHECK(rdma_create_event_channel());
	struct rdma_cm_event *event;
	struct ibv_async_event async;

	puts("ready");
	CHECK_EQ(rdma_get_cm_event(channel, &event), -1);
	CHECK(errno != EINTR);
	EXPECT_ASYNC(a.ctx, IBV_EVENT_DEVICE_FATAL);
	EXPECT_ASYNC(b.ctx, IBV_EVENT_DEVICE_FATAL);
	CHECK_EQ(ibv_get_async_event(a.ctx, &async), -1);
	REFUSED(ibv_alloc_pd(a.ctx), EIO);
	OK(system("test -d /sys/class/infiniband/mlx5_0 && ls / >/dev/null"));
}

/* A card would go on using the pinned pages. Here the work fails, and no more than that. */
CASE(unmaps)
{
	PAIR();
	OK(munmap(a.buf, a.config.size));
	post_recv(&b, 1, sge_of(&b, 0, LEN));
	POST(&a, IBV_WR_SEND, .id = 1, .sge = sge_of(&a, 0, LEN));
	EXPECT_WC(a.scq, 1, IBV_WC_LOC_PROT_ERR);
	close_end(&a);
	traffic();
}

static void scribble(void *memory, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((volatile uint8_t *)memory)[i] = random();
}

/* Each round spoils a fresh connection's rings, then its doorbell records, and last its register. */
CASE(scribbles)
{
	for (int round = 0; round < 12; round++) {
		PAIR(.size = 2 * PAGE);
		struct mlx5dv_qp qp = {};
		struct mlx5dv_cq cq = {};

		OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { a.qp, &qp }, .cq = { a.rcq, &cq } }, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ));
		transfer(&a, &b, round);
		scribble(qp.sq.buf, qp.sq.wqe_cnt * qp.sq.stride);
		scribble(qp.rq.buf, qp.rq.wqe_cnt * qp.rq.stride);
		scribble(cq.buf, cq.cqe_cnt * cq.cqe_size);
		qp.dbrec[MLX5_RCV_DBR] = qp.dbrec[MLX5_SND_DBR] = htobe32(2 + random() % 64);
		if (round % 2) {
			scribble(qp.dbrec, 2 * sizeof(*qp.dbrec));
			scribble(cq.dbrec, 2 * sizeof(*cq.dbrec));
		}
		scribble(qp.bf.reg, sizeof(uint64_t));
		POST(&b, IBV_WR_SEND, .sge = sge_of(&b, 0, LEN));
		UNTIL(query(&a).qp_state == IBV_QPS_ERR);
	}
}

/* Every handle but its own is another client's, or nobody's. */
CASE(names_other_handles)
{
	struct end e = open_end(0, CONFIG());
	uint32_t pd = e.pd->handle, mr = e.mr->handle, qp = e.qp->handle;

	for (uint32_t handle = 0; handle < 64; handle++) {
		e.pd->handle = e.mr->handle = e.qp->handle = handle;
		CHECK(handle == pd || !ibv_reg_mr(e.pd, e.buf, PAGE, 0));
		CHECK(handle == mr || ibv_dereg_mr(e.mr));
		CHECK(handle == qp || modify(&e, (struct ibv_qp_attr){}, IBV_QPS_ERR, IBV_QP_STATE));
	}
}

/*
 * Programs that hang, each beside a correct twin that waits for longer than --check does.
 * SIGTERM ends one that hangs, with status 0.
 */
#include "cm.h"
#include "twins.h"
#include <infiniband/mlx5dv.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>

enum { LONGER_US = 2700 * 1000, LATE_US = 300 * 1000 };

static void give_up(int signal)
{
	_exit(0);
}

__attribute__((constructor)) static void end_on_sigterm(void)
{
	signal(SIGTERM, give_up);
}

static void linger(bool bug)
{
	do
		usleep(LONGER_US);
	while (bug);
}

/* post_by_hand posts a NOP as the first WQE. It counts that in one word of the record, and may ring. */
static void post_by_hand(struct end *e, int word, bool rings)
{
	struct mlx5dv_qp qp = {};

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { e->qp, &qp } }, MLX5DV_OBJ_QP));
	mlx5dv_set_ctrl_seg(qp.sq.buf, 0, MLX5_OPCODE_NOP, 0, e->qp->qp_num, 0, 1, 0, 0);
	__atomic_store_n(&qp.dbrec[word], htobe32(1), __ATOMIC_SEQ_CST);
	if (rings)
		__atomic_store_n((uint64_t *)qp.bf.reg, *(uint64_t *)qp.sq.buf, __ATOMIC_SEQ_CST);
}

TWINS(no_doorbell, doorbell_not_rung)
{
	PAIR();

	usleep(LATE_US);
	post_by_hand(&a, MLX5_SND_DBR, !bug);
	linger(bug);
}

TWINS(wrong_record, wqe_not_counted)
{
	PAIR();

	post_by_hand(&a, bug ? MLX5_RCV_DBR : MLX5_SND_DBR, true);
	linger(bug);
}

TWINS(child_posts, posted_by_forked_child)
{
	PAIR();

	if (!fork()) {
		if (!bug) {
			a = open_end(0, CONFIG()), b = open_end(1, CONFIG());
			join(&a, &b);
		}
		POST(&a, IBV_WR_RDMA_WRITE, .to = remote_of(&b, 0));
		_exit(0);
	}
	wait(NULL);
	linger(bug);
}

/* The child outlasts its parent, as a daemon does. */
TWINS(daemon_posts, posted_by_forked_child)
{
	if (!bug && fork())
		return;
	PAIR();
	pid_t parent = getpid();

	if (bug && fork())
		return;
	UNTIL(!bug || getppid() != parent);
	POST(&a, IBV_WR_RDMA_WRITE, .to = remote_of(&b, 0));
	linger(bug);
}

TWINS(no_receive, receiver_never_ready)
{
	PAIR(.rnr_timer = 20);

	POST(&a, IBV_WR_SEND);
	usleep(LATE_US);
	if (!bug)
		post_recv(&b, 0, sge_of(&b, 0, 0));
	linger(bug);
}

static void *write_later(void *ends)
{
	struct end **e = ends;

	usleep(LONGER_US);
	OK(ibv_req_notify_cq(e[0]->scq, 0));
	POST(e[0], IBV_WR_RDMA_WRITE, .to = remote_of(e[1], 0));
	return NULL;
}

static void read_event(struct end *e)
{
	OK(ibv_get_cq_event(e->channel, &(struct ibv_cq *){ NULL }, &(void *){ NULL }));
}

/* The twin's CQ is not armed either, until another thread has work for it. */
TWINS(never_armed, cq_not_armed)
{
	PAIR();
	struct end *ends[] = { &a, &b };

	if (!bug)
		OK(pthread_create(&(pthread_t){ 0 }, NULL, write_later, ends));
	read_event(&a);
}

/* The twin never polls its send CQ, but the CQ that it waits for is armed. */
static void complete_unarmed(struct end *a, struct end *b, bool bug)
{
	if (!bug)
		OK(ibv_req_notify_cq(a->rcq, 0));
	POST(a, IBV_WR_RDMA_WRITE, .to = remote_of(b, 0));
}

TWINS(polls_unarmed, cq_not_armed)
{
	PAIR();

	complete_unarmed(&a, &b, bug);
	OK(poll(&(struct pollfd){ a.channel->fd, POLLIN }, 1, bug ? -1 : LONGER_US / 1000));
}

TWINS(epolls_unarmed, cq_not_armed)
{
	PAIR();
	struct epoll_event event = { EPOLLIN };
	int epoll = epoll_create1(0);

	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, a.channel->fd, &event));
	complete_unarmed(&a, &b, bug);
	OK(epoll_wait(epoll, &event, 1, bug ? -1 : LONGER_US / 1000));
}

CASE(ok_channel_is_only_polled)
{
	PAIR();

	POST(&a, IBV_WR_RDMA_WRITE, .to = remote_of(&b, 0));
	linger(false);
	EXPECT_OK(a.scq, 0);
}

/* Each twin has another thread acknowledge the event while the destroy waits. */
#define ACK_LATE(name, call) \
	static void *name(void *event) \
	{ \
		usleep(LATE_US); \
		call; \
		return NULL; \
	}
ACK_LATE(ack_cq, ibv_ack_cq_events(event, 1))
ACK_LATE(ack_async, ibv_ack_async_event(event))
ACK_LATE(ack_cm, rdma_ack_cm_event(event))

static void unless(bool bug, void *(*ack)(void *), void *event)
{
	if (!bug)
		OK(pthread_create(&(pthread_t){ 0 }, NULL, ack, event));
}

TWINS(cq_event, event_not_acked)
{
	PAIR();

	OK(ibv_req_notify_cq(a.scq, 0));
	ROUND_TRIP(&a);
	read_event(&a);
	OK(ibv_destroy_qp(a.qp));
	unless(bug, ack_cq, a.scq);
	OK(ibv_destroy_cq(a.scq));
	CHECK(ibv_create_cq(a.ctx, 1, NULL, NULL, 0)); /* in the same memory, with no event acknowledged */
	linger(bug);
}

TWINS(qp_event, event_not_acked)
{
	struct end a = open_end(0, CONFIG()), b = open_end(0, CONFIG());
	struct ibv_async_event event;

	/* The first request for a QP in RTR raises IBV_EVENT_COMM_EST. */
	OK(modify(&a, qp_attr(&a, address_of(&b)), IBV_QPS_INIT, INIT_MASK));
	OK(modify(&a, qp_attr(&a, address_of(&b)), IBV_QPS_RTR, RTR_MASK));
	connect_to(&b, address_of(&a));
	ROUND_TRIP(&b);
	OK(ibv_get_async_event(a.ctx, &event));
	unless(bug, ack_async, &event);
	OK(ibv_destroy_qp(a.qp));
	linger(bug);
}

TWINS(cm_event, event_not_acked)
{
	struct rdma_cm_id *id = new_id();
	struct rdma_cm_event *event;

	OK(rdma_resolve_addr(id, NULL, at("127.0.0.1", 1), 2000));
	OK(rdma_get_cm_event(id->channel, &event));
	unless(bug, ack_cm, event);
	OK(rdma_destroy_id(id));
	new_id();
	linger(bug);
}

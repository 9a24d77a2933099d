/* Arming, completion channels and overrun. */
#include "cases.h"
#include <fcntl.h>

/* deliver returns once b has received a message and the card has had time to raise its event. */
static void deliver(struct end *a, struct end *b, int flags)
{
	post_recv(b, 0, sge_of(b, 0, 8));
	POST(a, IBV_WR_SEND, .flags = flags);
	EXPECT_OK(a->scq, 0);
	EXPECT_OK(b->rcq, 0);
	ROUND_TRIP(a);
}

#define EXPECT_NO_EVENT(e) CHECK(!readable((e)->channel->fd, 0))
#define EXPECT_EVENT(e, want) ({ \
	struct ibv_cq *cq_; \
	void *context_; \
	CHECK(readable((e)->channel->fd, DEADLINE_S)); \
	OK(ibv_get_cq_event((e)->channel, &cq_, &context_)); \
	CHECK(cq_ == (want)); \
	ibv_ack_cq_events(cq_, 1); \
})

CASE(one_event_for_each_arming)
{
	PAIR();

	for (int i = 0; i < 10; i++) { /* past the wrap of the arm's two-bit sequence number */
		deliver(&a, &b, IBV_SEND_SOLICITED);
		EXPECT_NO_EVENT(&b);
		OK(ibv_req_notify_cq(b.rcq, 0));
		OK(ibv_req_notify_cq(b.rcq, 0));
		ROUND_TRIP(&a);
		EXPECT_NO_EVENT(&b);
		deliver(&a, &b, 0);
		deliver(&a, &b, 0);
		EXPECT_EVENT(&b, b.rcq);
	}
}

CASE(solicited_only)
{
	PAIR();

	for (int i = 0; i < 6; i++) {
		OK(ibv_req_notify_cq(b.rcq, 1));
		deliver(&a, &b, 0);
		EXPECT_NO_EVENT(&b);
		deliver(&a, &b, IBV_SEND_SOLICITED);
		EXPECT_EVENT(&b, b.rcq);
	}
}

CASE(arming_for_any_widens_solicited_only)
{
	PAIR();

	OK(ibv_req_notify_cq(b.rcq, 1));
	ROUND_TRIP(&a);
	OK(ibv_req_notify_cq(b.rcq, 0));
	deliver(&a, &b, 0);
	EXPECT_EVENT(&b, b.rcq);
}

CASE(an_error_counts_as_solicited)
{
	PAIR();

	OK(ibv_req_notify_cq(b.rcq, 1));
	post_recv(&b, 1, sge_of(&b, 0, 8));
	move_to(&b, IBV_QPS_ERR);
	EXPECT_EVENT(&b, b.rcq);
	EXPECT_WC(b.rcq, 1, IBV_WC_WR_FLUSH_ERR);
}

/* The arm doorbell carries the consumer index, so a completion that was not polled is not missed. */
CASE(arming_with_a_completion_waiting)
{
	PAIR();

	post_recv(&b, 1, sge_of(&b, 0, 8));
	POST(&a, IBV_WR_SEND);
	EXPECT_OK(a.scq, 0);
	OK(ibv_req_notify_cq(b.rcq, 0));
	EXPECT_EVENT(&b, b.rcq);
	EXPECT_OK(b.rcq, 1);
}

/* The order that the manual gives: get the event, arm again, and only then poll. */
CASE(arming_before_polling_repeats_no_event)
{
	for (int solicited_only = 0; solicited_only < 2; solicited_only++) {
		PAIR();

		OK(ibv_req_notify_cq(b.rcq, solicited_only));
		for (int i = 0; i < 3; i++) {
			post_recv(&b, i, sge_of(&b, 0, 8));
			POST(&a, IBV_WR_SEND, .flags = IBV_SEND_SOLICITED, .unsignalled = true);
			EXPECT_EVENT(&b, b.rcq);
			OK(ibv_req_notify_cq(b.rcq, solicited_only));
			ROUND_TRIP(&a);
			EXPECT_NO_EVENT(&b);
		}
	}
}

CASE(two_cqs_share_a_channel)
{
	PAIR();

	OK(ibv_req_notify_cq(b.scq, 0));
	OK(ibv_req_notify_cq(b.rcq, 0));
	deliver(&a, &b, 0);
	ROUND_TRIP(&b);
	EXPECT_EVENT(&b, b.rcq);
	EXPECT_EVENT(&b, b.scq);
	EXPECT_NO_EVENT(&b);
}

CASE(the_completion_is_there_when_its_event_is)
{
	PAIR();
	struct ibv_wc wc;

	for (int i = 0; i < 500; i++) {
		OK(ibv_req_notify_cq(a.scq, 0));
		POST(&a, IBV_WR_RDMA_WRITE, .id = i);
		EXPECT_EVENT(&a, a.scq);
		CHECK_EQ(ibv_poll_cq(a.scq, 1, &wc), 1);
		CHECK_EQ(wc.wr_id, i);
	}
}

CASE(non_blocking_channel)
{
	struct end e = open_end(0, CONFIG());

	OK(fcntl(e.channel->fd, F_SETFL, O_NONBLOCK));
	CHECK_EQ(ibv_get_cq_event(e.channel, &(struct ibv_cq *){ NULL }, &(void *){ NULL }), -1);
	CHECK_EQ(errno, EAGAIN);
}

CASE(destroying_a_cq_takes_back_its_unread_event)
{
	PAIR();

	OK(ibv_req_notify_cq(b.scq, 0));
	OK(ibv_req_notify_cq(b.rcq, 0));
	deliver(&a, &b, 0);
	ROUND_TRIP(&b);
	OK(ibv_destroy_qp(b.qp));
	OK(ibv_destroy_cq(b.rcq));
	EXPECT_EVENT(&b, b.scq);
	EXPECT_NO_EVENT(&b);
}

/* fill_receive_cq completes n receives, and polls none of them. */
static void fill_receive_cq(struct end *a, struct end *b, int n)
{
	for (int i = 0; i < n; i++) {
		post_recv(b, i, sge_of(b, 0, 8));
		POST(a, IBV_WR_SEND);
		NEXT_WC(a->scq);
	}
}

CASE(a_cq_holds_as_many_as_it_says)
{
	int sizes[] = { 1, 2, 15, 16, 100 };

	for (int i = 0; i < COUNT(sizes); i++) {
		PAIR_OF(CONFIG(), CONFIG(.cqe = sizes[i]));

		CHECK(b.rcq->cqe >= sizes[i]);
		for (int lap = 0; lap < 3; lap++) {
			fill_receive_cq(&a, &b, b.rcq->cqe);
			for (int id = 0; id < b.rcq->cqe; id++)
				EXPECT_OK(b.rcq, id);
			EXPECT_EMPTY(b.rcq);
		}
		CHECK(!readable(b.ctx->async_fd, 0));
	}
}

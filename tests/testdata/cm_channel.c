/* The event channel as a file: poll, epoll, signals and migration. */
#include "cases.h"
#include "cm.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>

static void raise_event(struct rdma_cm_id *id)
{
	OK(rdma_resolve_addr(id, NULL, at("127.0.0.1", 7), 2000));
}

CASE(readable_exactly_while_events_wait)
{
	struct rdma_cm_id *id = new_id();
	struct rdma_cm_event *event;
	int fd = id->channel->fd;

	OK(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK));
	FAILS(rdma_get_cm_event(id->channel, &event), EAGAIN);
	CHECK(!readable(fd, 0));
	for (int i = 0; i < 300; i++)
		raise_event(id_on(id->channel, RDMA_PS_TCP));
	for (int i = 0; i < 300; i++)
		EXPECT_EVENT(id, ADDR_RESOLVED);
	CHECK(!readable(fd, 0));
	FAILS(rdma_get_cm_event(id->channel, &event), EAGAIN);
}

CASE(epoll_has_an_edge_for_each_event)
{
	struct rdma_cm_id *id = new_id();
	struct epoll_event ready = { EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);

	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, id->channel->fd, &ready));
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(epoll_wait(epoll, &ready, 1, 0), 0);
		raise_event(id_on(id->channel, RDMA_PS_TCP));
		CHECK_EQ(epoll_wait(epoll, &ready, 1, DEADLINE_S * 1000), 1);
	}
}

CASE(destroying_takes_unread_events_along)
{
	struct rdma_cm_id *gone = new_id(), *kept = id_on(gone->channel, RDMA_PS_TCP);

	raise_event(gone);
	raise_event(kept);
	OK(rdma_destroy_id(gone));
	CHECK(EXPECT_EVENT(kept, ADDR_RESOLVED).id == kept);
	CHECK(!readable(kept->channel->fd, 0));
}

CASE(migrating_takes_unread_events_along)
{
	struct rdma_cm_id *listener = listening(new_id(), "127.0.0.1", 0), *client = caller("127.0.0.1", port_of(listener));
	struct rdma_event_channel *old = listener->channel;

	OK(rdma_connect(client, NULL));
	CHECK(readable(old->fd, DEADLINE_S));
	OK(rdma_migrate_id(listener, CHECK(rdma_create_event_channel())));
	CHECK(!readable(old->fd, 0));
	rdma_destroy_event_channel(old);
	check_traffic(client, finish(listener, client));
}

static volatile sig_atomic_t alarms;

static void count_alarm(int signal)
{
	alarms++;
}

static void start_alarms(int flags)
{
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = count_alarm, .sa_flags = flags }, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 20000 }, { 0, 20000 } }, NULL));
}

CASE(signal_interrupts_the_wait)
{
	struct rdma_cm_id *id = new_id();
	struct rdma_cm_event *event;

	start_alarms(0);
	FAILS(rdma_get_cm_event(id->channel, &event), EINTR);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
	raise_event(id);
	EXPECT_EVENT(id, ADDR_RESOLVED);
}

static void *raise_after_alarms(void *id)
{
	UNTIL(alarms >= 3);
	raise_event(id);
	return NULL;
}

CASE(restarting_signal_runs_and_the_wait_goes_on)
{
	struct rdma_cm_id *id = new_id();
	struct rdma_cm_event *event;
	pthread_t thread;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGALRM);
	OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
	OK(pthread_create(&thread, NULL, raise_after_alarms, id));
	OK(pthread_sigmask(SIG_UNBLOCK, &set, NULL));
	start_alarms(SA_RESTART);
	OK(rdma_get_cm_event(id->channel, &event));
	CHECK_EQ(event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
}

static void *read_events(void *channel)
{
	for (struct rdma_cm_event *event;;) {
		OK(rdma_get_cm_event(channel, &event));
		OK(rdma_ack_cm_event(event));
	}
}

/* rping and many others end this way. Their reader wins the race on Linux, and must not lose it for being trapped. */
CASE(closing_under_a_reader_does_not_wake_it)
{
	for (int i = 0; i < 20; i++) {
		pthread_t thread;
		int status;

		if (fork() == 0) {
			struct rdma_event_channel *channel = new_id()->channel;

			OK(pthread_create(&thread, NULL, read_events, channel));
			usleep(i * 10);
			OK(close(channel->fd));
			usleep(2000);
			exit(0);
		}
		CHECK(wait(&status) > 0);
		CHECK_EQ(status, 0);
	}
}

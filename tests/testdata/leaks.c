/* Clients that use up descriptors, and one that meets the shortage. */
#include "transfer.h"
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <sys/wait.h>

/* await_signal says that a step is done, and waits for the test to start the next. */
static void await_signal(const char *step)
{
	sigset_t usr1;

	OK(sigemptyset(&usr1) || sigaddset(&usr1, SIGUSR1) || sigprocmask(SIG_BLOCK, &usr1, NULL));
	puts(step);
	CHECK_EQ(sigwaitinfo(&usr1, NULL), SIGUSR1);
}

/* LEAK makes objects until it is refused. Having freed them, it can make one again. */
#define LEAK(make, destroy) ({ \
	static typeof(make) made[1024]; \
	int count = 0; \
	while ((made[count] = make)) \
		CHECK(++count < COUNT(made)); \
	CHECK_EQ(errno, ENFILE); \
	await_signal("refused"); \
	while (count) \
		destroy(made[--count]); \
	UNTIL(make); \
})

CASE(completion_channels)
{
	struct ibv_context *ctx = open_device(0);

	LEAK(ibv_create_comp_channel(ctx), ibv_destroy_comp_channel);
}

/* If librdmacm cannot open the device it looks in /dev/char, and that replaces errno. So ask again. */
static struct rdma_event_channel *create_cm_channel(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	int fd = channel ? -1 : open("/dev/infiniband/rdma_cm", O_RDWR);

	if (fd >= 0)
		close(fd);
	return channel;
}

CASE(cm_channels)
{
	LEAK(create_cm_channel(), rdma_destroy_event_channel);
}

CASE(xrc_domains)
{
	struct ibv_context *ctx = open_device(0);
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = creat("domain", 0600), .oflags = O_CREAT,
	};

	LEAK(ibv_open_xrcd(ctx, &attr), ibv_close_xrcd);
}

/* Each child makes one call on its parent's context, and stays. */
CASE(processes)
{
	struct ibv_context *ctx = open_device(0);
	int results[2], result = 0;

	OK(pipe(results));
	while (!result) {
		if (!fork()) {
			result = ibv_alloc_pd(ctx) ? 0 : errno;
			CHECK_EQ(write(results[1], &result, sizeof(result)), sizeof(result));
			pause();
		}
		CHECK_EQ(read(results[0], &result, sizeof(result)), sizeof(result));
	}
	CHECK_EQ(result, ENFILE);
	await_signal("refused");
	signal(SIGTERM, SIG_IGN);
	OK(kill(0, SIGTERM));
	UNTIL(ibv_create_comp_channel(ctx));
}

/* Its first open meets a shortage. */
CASE(opens_twice)
{
	await_signal("started");
	CHECK_EQ(open("/dev/infiniband/uverbs0", O_RDWR), -1);
	CHECK_EQ(errno, ENFILE);
	await_signal("refused");
	traffic();
}

/* One verb meets a shortage, and the connection is none the worse. */
CASE(asks_twice)
{
	PAIR();
	await_signal("started");
	REFUSED(ibv_create_comp_channel(a.ctx), ENFILE);
	transfer(&a, &b, 1);
	await_signal("refused");
	CHECK(ibv_create_comp_channel(a.ctx));
}

/* Programs that do what a launcher finds hard: fork, exec, threads, signals and many descriptors. */
#include "transfer.h"
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/wait.h>

CASE(traffic)
{
	traffic();
}

static void await_success(pid_t child)
{
	int status;

	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

CASE(forks)
{
	PAIR();
	transfer(&a, &b, 1);
	pid_t child = fork();

	if (!child) {
		traffic();
		CHECK_FILLED(b.buf, LEN, 1);
		_exit(0);
	}
	transfer(&a, &b, 2);
	await_success(child);
	OK(system("ibv_devinfo >/dev/null"));
	transfer(&a, &b, 3);
}

CASE(execs)
{
	PAIR();
	transfer(&a, &b, 1);
	CHECK(execl("/proc/self/exe", "programs", "traffic", NULL) == 0);
}

static void *traffic_thread(void *unused)
{
	traffic();
	return unused;
}

CASE(threads)
{
	pthread_t thread[24];

	for (size_t i = 0; i < COUNT(thread); i++)
		OK(pthread_create(&thread[i], NULL, traffic_thread, NULL));
	for (size_t i = 0; i < COUNT(thread); i++)
		OK(pthread_join(thread[i], NULL));
}

static volatile sig_atomic_t ticks;

static void tick(int sig)
{
	ticks++;
}

static void start_timer(int flags)
{
	struct timeval period = { .tv_usec = 1000 };

	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick, .sa_flags = flags }, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL));
}

CASE(timer)
{
	start_timer(SA_RESTART);
	while (ticks < 200)
		traffic();
}

/* Without SA_RESTART a verb may be interrupted, but then it has done nothing. */
CASE(timer_without_restart)
{
	struct end e = open_end(0, CONFIG());
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(e.ctx));

	start_timer(0);
	while (ticks < 200) {
		struct ibv_mr *mr = ibv_reg_mr(pd, e.buf, PAGE, 0);
		int err = mr ? 0 : errno;

		while (mr && (err = ibv_dereg_mr(mr)) == EINTR)
			;
		if (err != EINTR)
			OK(err);
	}
	OK(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
	OK(ibv_dealloc_pd(pd));
}

/* The buffer of a call that was interrupted is the program's again. */
CASE(interrupted_calls_write_nothing)
{
	struct ibv_context *ctx = open_device(0);
	static struct stat buffers[4096];
	size_t interrupted = 0;

	start_timer(0);
	while (ticks < 300 && interrupted < COUNT(buffers)) {
		struct stat *st = &buffers[interrupted];

		if (fstat(ctx->cmd_fd, st) == 0) {
			CHECK(S_ISCHR(st->st_mode));
		} else {
			CHECK_EQ(errno, EINTR);
			interrupted++;
			CHECK_EQ(st->st_mode, 0);
		}
		memset(st, 0, sizeof(*st));
	}
	CHECK_ZERO((uint8_t *)buffers, sizeof(buffers));
}

/* resolver gives a channel an event, once the program has taken many signals. */
static void *resolver(void *channel)
{
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct rdma_cm_id *id;

	UNTIL(ticks > 200);
	OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	OK(rdma_resolve_addr(id, NULL, (struct sockaddr *)&to, 1000));
	return NULL;
}

static void *await_event(void *channel)
{
	struct rdma_cm_event *event;

	OK(rdma_get_cm_event(channel, &event));
	CHECK_EQ(event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
	return NULL;
}

/* Several threads block, and any may take a signal. None must see an error. */
CASE(blocked_with_restart)
{
	pthread_t thread[5];
	struct rdma_event_channel *channel[3];

	for (size_t i = 0; i < COUNT(channel); i++)
		channel[i] = CHECK(rdma_create_event_channel());
	start_timer(SA_RESTART);
	for (size_t i = 0; i < COUNT(thread); i++)
		OK(pthread_create(&thread[i], NULL, i < 3 ? resolver : await_event, channel[i % 3]));
	await_event(channel[2]);
	for (size_t i = 0; i < COUNT(thread); i++)
		OK(pthread_join(thread[i], NULL));
}

CASE(blocked_without_restart)
{
	struct rdma_event_channel *channel = CHECK(rdma_create_event_channel());
	struct rdma_cm_event *event;

	start_timer(0);
	for (int i = 0; i < 20; i++) {
		CHECK_EQ(rdma_get_cm_event(channel, &event), -1);
		CHECK_EQ(errno, EINTR);
	}
}

CASE(exits_while_blocked)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, await_event, CHECK(rdma_create_event_channel())));
	traffic();
}

/* A copy of the descriptor is a device too, and keeps the context's objects alive. */
CASE(dups)
{
	struct ibv_context *ctx = open_device(0);
	struct stat st, copy_st;
	int copy = fcntl(ctx->cmd_fd, F_DUPFD_CLOEXEC, 0), plain = dup(copy);

	OK(fstat(ctx->cmd_fd, &st));
	OK(fstat(plain, &copy_st));
	CHECK(S_ISCHR(copy_st.st_mode));
	CHECK_EQ(copy_st.st_rdev, st.st_rdev);
	CHECK_EQ(fcntl(copy, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(fcntl(plain, F_GETFD), 0);

	struct ibv_pd *pd = CHECK(ibv_alloc_pd(ctx));

	OK(close(copy));
	OK(close(ctx->cmd_fd));
	ctx->cmd_fd = plain;
	OK(ibv_dealloc_pd(pd));
}

CASE(many_channels)
{
	struct rdma_cm_id *id;

	for (int i = 0; i < 400; i++)
		OK(rdma_create_id(CHECK(rdma_create_event_channel()), &id, NULL, RDMA_PS_TCP));
}

/* Ordinary files fill the descriptors that rxed likes, and work there as ever. */
CASE(crowded)
{
	int ends[2];
	char text[16] = "like a command";
	struct stat st;

	OK(pipe(ends));
	for (int fd = 800; fd < 1016; fd++) {
		CHECK_EQ(dup2(ends[1], fd), fd);
		CHECK_EQ(write(fd, text, sizeof(text)), sizeof(text));
		CHECK_EQ(read(ends[0], text, sizeof(text)), sizeof(text));
		OK(fstat(fd, &st));
		CHECK(S_ISFIFO(st.st_mode));
	}
	traffic();
	for (int fd = 800; fd < 1016; fd++)
		CHECK_EQ(write(fd, "x", 1), 1);
}

/* Linux never fails a write to /dev/null with EINTR. */
CASE(ordinary_writes_are_not_interrupted)
{
	static char text[4096];
	const size_t sizes[] = { 1, 8, 33, sizeof(text) };
	int null = open("/dev/null", O_WRONLY);

	for (int fd = 896; fd < 1024; fd++)
		CHECK_EQ(dup2(null, fd), fd);
	start_timer(0);
	while (ticks < 100) {
		for (int fd = 896; fd < 1024; fd++)
			for (size_t i = 0; i < COUNT(sizes); i++)
				CHECK_EQ(write(fd, text, sizes[i]), sizes[i]);
		CHECK_EQ(write(900, text, 16), 16);
	}
}

CASE(channels_suit_select)
{
	traffic();
	open_device(0);
	for (int i = 0; i < 24; i++)
		CHECK(CHECK(rdma_create_event_channel())->fd < FD_SETSIZE);
}

/* The program's next file takes the lowest free number, which no device may come near. */
CASE(devices_keep_away_from_the_next_file)
{
	int next;

	do
		CHECK((next = dup(2)) >= 0);
	while (next < 1000);
	CHECK(open_device(0)->cmd_fd > next + 256);
}

/* Linux ignores the directory's descriptor if the path is absolute. hwloc passes -1. */
CASE(paths_with_a_directory)
{
	int dirs[] = { -1, open("/", O_DIRECTORY) };
	struct stat st;

	for (size_t i = 0; i < COUNT(dirs); i++) {
		CHECK(openat(dirs[i], "/sys/class/infiniband", O_DIRECTORY) >= 0);
		OK(fstatat(dirs[i], "/sys/class/infiniband/mlx5_0", &st, 0));
		OK(faccessat(dirs[i], "/dev/infiniband/uverbs0", R_OK, 0));
	}
	OK(fstat(openat(dirs[1], "dev/infiniband/uverbs0", O_RDWR), &st));
	CHECK_EQ(major(st.st_rdev), 231);
}

CASE(low_soft_limit)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = 64;
	OK(setrlimit(RLIMIT_NOFILE, &limit));
	traffic();
	OK(getrlimit(RLIMIT_NOFILE, &limit));
	CHECK_EQ(limit.rlim_cur, 64);
}

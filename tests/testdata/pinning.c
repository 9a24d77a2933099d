/*
 * Linux pins a region's pages when it is registered, and rxed cannot. These cases hold
 * what rxed does instead. Each prints what rxed must say, as those of mistakes.c do.
 */
#include "transfer.h"
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { MIB = 1 << 20 };

/* ---- Pages that cannot be had ---- */

static uint8_t *map_file(int fd, size_t file_len, size_t len)
{
	CHECK(fd >= 0);
	OK(ftruncate(fd, file_len));
	void *buf = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	CHECK(buf != MAP_FAILED);
	return buf;
}

/* only_start_registers checks that a mapping is refused whole, although its first page is good. */
static void only_start_registers(uint8_t *buf, size_t len)
{
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(open_device(0)));

	CHECK(ibv_reg_mr(pd, buf, PAGE, ALL_ACCESS));
	REFUSED(ibv_reg_mr(pd, buf, len, ALL_ACCESS), EFAULT);
	printf("rxed: pid %d: ibv_reg_mr failed with EFAULT\n"
	       "  some of the %zu bytes at %p are in a file that has no pages for them\n"
	       "  make the file as long as its mapping, and its file system large enough\n", getpid(), len, buf);
}

CASE(mapping_past_the_end_of_its_file)
{
	only_start_registers(map_file(memfd_create("short", 0), PAGE, 2 * PAGE), 2 * PAGE);
}

/* Of so large a memfd, rxed looks only at the end. */
CASE(large_mapping_past_the_end_of_its_memfd)
{
	only_start_registers(map_file(memfd_create("short", 0), 32 * MIB, 64 * MIB), 64 * MIB);
}

/* The directory "small" is a tmpfs of 64 KiB. */
CASE(full_tmpfs)
{
	only_start_registers(map_file(open("small/file", O_RDWR | O_CREAT, 0600), MIB, MIB), MIB);
}

/* ---- Pages that are left alone ---- */

/* resident_once_registered returns how many pages of a new region are then mapped. */
static size_t resident_once_registered(size_t len, int access)
{
	size_t pages = len / getpagesize(), resident = 0;
	uint8_t *buf = map(len, PROT_READ | PROT_WRITE), *flags = CHECK(malloc(pages));

	madvise(buf, len, MADV_NOHUGEPAGE); /* it fails only where there are no huge pages */
	CHECK(ibv_reg_mr(CHECK(ibv_alloc_pd(open_device(0))), buf, len, ALL_ACCESS | access));
	OK(mincore(buf, len, flags));
	for (size_t i = 0; i < pages; i++)
		resident += flags[i] & 1;
	return resident;
}

CASE(small_region_is_faulted_in)
{
	CHECK_EQ(resident_once_registered(MIB, 0), MIB / getpagesize());
}

CASE(sparse_region_stays_untouched)
{
	CHECK(resident_once_registered(64ul << 30, 0) <= 1);
}

CASE(on_demand_region_stays_untouched)
{
	CHECK_EQ(resident_once_registered(MIB, IBV_ACCESS_ON_DEMAND), 0);
}

/* ---- A page that is slow to come ---- */

static void *register_buffer(void *arg)
{
	struct end *e = arg;

	return e->mr = CHECK(ibv_reg_mr(e->pd, e->buf, PAGE, ALL_ACCESS));
}

/* The page comes only after another process, and this one, have used the device. */
CASE(slow_page_holds_up_nobody)
{
	int faults = syscall(SYS_userfaultfd, O_NONBLOCK), go[2], status;

	if (faults < 0) {
		puts("no userfaultfd");
		return;
	}
	OK(pipe(go));
	if (fork() == 0) {
		close(go[1]);
		CHECK_EQ(read(go[0], &status, 1), 1);
		traffic();
		exit(0);
	}
	PAIR();
	struct end slow = { .pd = a.pd, .buf = map(PAGE, PROT_READ | PROT_WRITE) };
	struct uffdio_range page = { (uintptr_t)slow.buf, PAGE };
	struct uffd_msg fault;
	pthread_t registrar;

	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	OK(ioctl(faults, UFFDIO_REGISTER, &((struct uffdio_register){ page, UFFDIO_REGISTER_MODE_MISSING })));
	OK(pthread_create(&registrar, NULL, register_buffer, &slow));
	CHECK(readable(faults, DEADLINE_S));
	CHECK_EQ(read(faults, &fault, sizeof(fault)), sizeof(fault));
	CHECK_EQ(fault.arg.pagefault.address, page.start);

	CHECK_EQ(write(go[1], "", 1), 1);
	UNTIL(waitpid(-1, &status, WNOHANG) > 0);
	CHECK_EQ(status, 0);
	transfer(&a, &b, 1);
	CHECK(ibv_alloc_pd(a.ctx));
	CHECK_EQ(pthread_tryjoin_np(registrar, NULL), EBUSY);

	fill(a.buf, PAGE, 2);
	OK(ioctl(faults, UFFDIO_COPY, &((struct uffdio_copy){ page.start, (uintptr_t)a.buf, PAGE })));
	OK(pthread_join(registrar, NULL));
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&slow, 0, PAGE), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	CHECK_FILLED(b.buf, PAGE, 2);
}

/* ---- Pages that have gone. A card would still have them, so each request succeeds. ---- */

static void tells_of_lost_write(struct end *e, const char *key)
{
	printf("rxed: pid %d QP %#x: warning: a write to registered memory was lost\n"
	       "  bytes at %p, under %s %#x\n", getpid(), e->qp->qp_num, e->buf, key, e->mr->lkey);
}

/* One word is one write. It must not travel in the CQE, since the driver would then store it. */
#define PAIR_WITHOUT_BUFFER_AT_B \
	OK(setenv("MLX5_SCATTER_TO_CQE", "0", 1)); \
	PAIR(); \
	OK(munmap(b.buf, PAGE))

CASE(lost_write)
{
	PAIR_WITHOUT_BUFFER_AT_B;
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, 8), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	tells_of_lost_write(&b, "rkey");
}

CASE(lost_receive)
{
	PAIR_WITHOUT_BUFFER_AT_B;
	post_recv(&b, 2, sge_of(&b, 0, 8));
	POST(&a, IBV_WR_SEND, .id = 1, .sge = sge_of(&a, 0, 8));
	EXPECT_OK(b.rcq, 2);
	tells_of_lost_write(&b, "lkey");
}

CASE(lost_read_response)
{
	PAIR_WITHOUT_BUFFER_AT_B;
	POST(&b, IBV_WR_RDMA_READ, .id = 1, .sge = sge_of(&b, 0, 8), .to = remote_of(&a, 0));
	EXPECT_OK(b.scq, 1);
	tells_of_lost_write(&b, "lkey");
}

/*
 * Requests that fail after the card has begun to build their packets. Each must
 * fail alone, and leave the device working.
 */
#include "transfer.h"

enum { UNKNOWN_LKEY = 0xbad00, VENDOR_PAGE_FAULT = 0x93 };

static struct ibv_mr *region(struct end *e, size_t len, int access)
{
	static uint8_t *next = (uint8_t *)0x2000000000; /* far from the rest, so that no later mapping takes its place */
	uint8_t *buf = next;

	CHECK(mmap(buf, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == buf);
	next += len + PAGE;
	return CHECK(ibv_reg_mr(e->pd, buf, len, ALL_ACCESS | access));
}

static struct ibv_sge unmap(struct ibv_mr *mr)
{
	OK(munmap(mr->addr, mr->length));
	return (struct ibv_sge){ (uintptr_t)mr->addr, mr->length, mr->lkey };
}

/* No packet leaves in all this, so nothing but the failure itself can free the room that they took. */
static void fail_again_and_again(struct end *a, struct end *b, struct ibv_sge bad, int times)
{
	for (int i = 0; i < times; i++) {
		POST(a, IBV_WR_RDMA_WRITE, .id = i, .sge = bad, .to = remote_of(b, 0));
		EXPECT_WC(a->scq, i, IBV_WC_LOC_PROT_ERR);
		move_to(a, IBV_QPS_RESET);
		connect_to(a, address_of(b));
	}
	transfer(a, b, 1);
}

CASE(writes_from_unmapped_memory)
{
	PAIR();
	fail_again_and_again(&a, &b, unmap(region(&a, 256 << 10, 0)), 8);
}

CASE(bad_lkeys_in_bulk)
{
	PAIR(.mtu = IBV_MTU_4096);
	fail_again_and_again(&a, &b, (struct ibv_sge){ (uintptr_t)a.buf, PAGE, UNKNOWN_LKEY }, 300);
}

/* The second request's first SGE is queued for reading before its second is refused. */
CASE(the_right_request_is_blamed)
{
	PAIR(.sge = 2);
	struct ibv_sge good = sge_of(&a, 0, 8);
	struct ibv_sge bad[2] = { unmap(region(&a, PAGE, 0)), { good.addr, 8, UNKNOWN_LKEY } };
	struct ibv_send_wr *refused, second, first = {
		.wr_id = 1, .opcode = IBV_WR_RDMA_WRITE, .sg_list = &good, .num_sge = 1,
		.send_flags = IBV_SEND_SIGNALED, .wr.rdma = { (uintptr_t)b.buf, b.mr->rkey },
	};

	bad[0].length = 8;
	second = first;
	second.wr_id = 2, second.sg_list = bad, second.num_sge = 2;
	first.next = &second;
	fill(a.buf, 8, 1);
	OK(ibv_post_send(a.qp, &first, &refused));
	EXPECT_OK(a.scq, 1);
	EXPECT_WC(a.scq, 2, IBV_WC_LOC_PROT_ERR);
	CHECK_FILLED(b.buf, 8, 1);
}

CASE(a_page_fault_is_not_a_bad_key)
{
	PAIR();
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = unmap(region(&a, PAGE, IBV_ACCESS_ON_DEMAND)), .to = remote_of(&b, 0));
	EXPECT_ERROR(a.scq, 1, IBV_WC_LOC_PROT_ERR, VENDOR_PAGE_FAULT);
}

static unsigned long counter(const char *name)
{
	char path[128];
	unsigned long value;

	snprintf(path, sizeof(path), "/sys/class/infiniband/mlx5_0/ports/1/%s", name);
	FILE *file = CHECK(fopen(path, "r"));

	CHECK_EQ(fscanf(file, "%lu", &value), 1);
	fclose(file);
	return value;
}

/* Every READ response is dropped, so two READs are repeated. The memory of the first goes meanwhile. */
CASE(duplicate_read_of_unmapped_memory)
{
	enum { MOST_PACKETS = 200 }; /* 4 for each of about 13 tries; a flood has thousands */
	PAIR();
	struct ibv_mr *mr = region(&b, PAGE, 0);
	struct ibv_sge sge = sge_of(&a, 0, 8);
	struct ibv_send_wr *refused, second, first = {
		.wr_id = 1, .opcode = IBV_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1,
		.wr.rdma = { (uintptr_t)b.buf, b.mr->rkey },
	};

	second = first;
	first.wr.rdma = (typeof(first.wr.rdma)){ (uintptr_t)mr->addr, mr->rkey };
	first.next = &second;
	OK(ibv_post_send(a.qp, &first, &refused));
	UNTIL(counter("hw_counters/rx_read_requests") == 2);
	unmap(mr);
	EXPECT_WC(a.scq, 1, IBV_WC_RETRY_EXC_ERR);

	unsigned long sent = counter("counters/port_xmit_packets");

	if (sent > MOST_PACKETS)
		FAIL("two READs of 8 bytes drew %lu packets", sent);
}

/* The GPU's part, here for a CPU thread. It calls no library and makes no system call: it
 * stores WQEs, a doorbell record and a doorbell, and loads one counter. */
#ifndef KERNEL_H
#define KERNEL_H

#include <endian.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "queue.h"

/* What a kernel is launched with. Each of its WQEs fills one block of the ring. */
struct sender {
	struct shared *shared;
	volatile uint64_t *doorbell;
	uint32_t qpn;
	uint16_t posted;
};

/* A buffer is registered memory, of either side. */
struct buffer {
	void *addr;
	uint32_t key;
};

static inline struct sender sender_of(const struct queue *q)
{
	return (struct sender){q->shared, q->uar->reg_addr, q->qpn};
}

/* wait_for_room returns once no more than `pending` WQEs are still to complete, or false if one
 * has failed. Every CQE lands in the same place, and its counter is that of the latest WQE. */
static inline bool wait_for_room(const struct sender *s, uint16_t pending)
{
	const volatile struct mlx5_cqe64 *cqe = &s->shared->cqe;
	while ((uint16_t)(s->posted - 1 - be16toh(cqe->wqe_counter)) > pending)
		;
	atomic_thread_fence(memory_order_acquire);
	return cqe->op_own >> 4 != MLX5_CQE_REQ_ERR;
}

/* start_wqe fills the control segment and the remote address, and returns the place after them. */
static inline void *start_wqe(struct sender *s, uint8_t opcode, uint8_t opmod, uint8_t flags, uint8_t segments,
			      struct buffer to)
{
	struct mlx5_wqe_ctrl_seg *ctrl = (void *)s->shared->sq[s->posted % SQ_SIZE];
	struct mlx5_wqe_raddr_seg *remote = (void *)(ctrl + 1);
	*ctrl = (struct mlx5_wqe_ctrl_seg){0};
	mlx5dv_set_ctrl_seg(ctrl, s->posted++, opcode, opmod, s->qpn, flags, segments, 0, 0);
	*remote = (struct mlx5_wqe_raddr_seg){htobe64((uintptr_t)to.addr), htobe32(to.key)};
	return remote + 1;
}

/* put asks for no CQE, so a signal must follow before the ring fills. */
static inline void put(struct sender *s, struct buffer to, struct buffer from, uint32_t length)
{
	void *data = start_wqe(s, MLX5_OPCODE_RDMA_WRITE, 0, 0, 3, to);
	mlx5dv_set_data_seg(data, length, from.key, (uintptr_t)from.addr);
}

/* add_signal adds to a 4-byte word, which takes a masked atomic. The old value goes to scratch. */
static inline void add_signal(struct sender *s, struct buffer word, uint32_t add, struct buffer scratch)
{
	enum { MASKED_FETCH_ADD = 0x15, FOUR_BYTES = 8 };
	struct operands {
		__be32 add, field_boundaries, unused[2];
	} *operands = start_wqe(s, MASKED_FETCH_ADD, FOUR_BYTES, MLX5_WQE_CTRL_CQ_UPDATE, 4, word);
	*operands = (struct operands){.add = htobe32(add)};
	mlx5dv_set_data_seg((void *)(operands + 1), sizeof add, scratch.key, (uintptr_t)scratch.addr);
}

/* ring hands over all that has been posted. The doorbell needs only the count and the QP. */
static inline void ring(struct sender *s)
{
	atomic_thread_fence(memory_order_seq_cst);
	*(volatile __be32 *)&s->shared->qp_record[MLX5_SND_DBR] = htobe32(s->posted);
	atomic_thread_fence(memory_order_seq_cst);
	*s->doorbell = htobe64((uint64_t)s->posted << 40 | s->qpn << 8);
}

#endif

/* The data path of direct verbs: WQEs written into the send ring by hand, and
 * CQEs read from theirs. Nothing here is particular to rxed. */
#ifndef RINGS_H
#define RINGS_H

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

struct rings {
	struct mlx5dv_qp qp;
	struct mlx5dv_cq cq;
	uint32_t qpn;
	uint16_t sq_head, rq_head; /* 64-byte blocks and receives posted */
	uint32_t cq_tail;	   /* CQEs read */
	uint32_t bf_offset;	   /* the register's two halves take turns */
};

/* A WQE in the making. Its size is counted in units of 16 bytes. */
struct wqe {
	union {
		struct mlx5_wqe_ctrl_seg ctrl;
		uint8_t bytes[1024];
	};
	uint8_t units;
};

static inline int rings_init(struct rings *r, struct ibv_qp *qp, struct ibv_cq *cq)
{
	*r = (struct rings){.qpn = qp->qp_num};
	struct mlx5dv_obj obj = {.qp = {qp, &r->qp}, .cq = {cq, &r->cq}};
	return mlx5dv_init_obj(&obj, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ);
}

/* wqe_add makes room for a segment, after the control segment and any others. */
static inline void *wqe_add(struct wqe *w, size_t size)
{
	if (!w->units)
		w->units = 1;
	void *segment = w->bytes + 16 * w->units;
	w->units += (size + 15) / 16;
	return segment;
}

static inline void wqe_remote(struct wqe *w, const void *addr, uint32_t rkey)
{
	struct mlx5_wqe_raddr_seg *s = wqe_add(w, sizeof *s);
	*s = (struct mlx5_wqe_raddr_seg){htobe64((uintptr_t)addr), htobe32(rkey)};
}

static inline void wqe_data(struct wqe *w, const void *addr, uint32_t length, uint32_t lkey)
{
	mlx5dv_set_data_seg(wqe_add(w, sizeof(struct mlx5_wqe_data_seg)), length, lkey, (uintptr_t)addr);
}

static inline void wqe_inline(struct wqe *w, const void *data, uint32_t length)
{
	struct mlx5_wqe_inl_data_seg *s = wqe_add(w, sizeof *s + length);
	s->byte_count = htobe32(MLX5_INLINE_SEG | length);
	memcpy(s + 1, data, length);
}

/* wqe_finish fills in the control segment of a WQE that asks for a CQE. */
static inline void wqe_finish(struct wqe *w, const struct rings *r, uint8_t opcode, uint32_t imm)
{
	wqe_add(w, 0);
	mlx5dv_set_ctrl_seg(&w->ctrl, r->sq_head, opcode, 0, r->qpn, MLX5_WQE_CTRL_CQ_UPDATE, w->units, 0,
			    htobe32(imm));
}

/* ring_doorbell publishes sq_head, then stores a WQE's first words to the register. */
static inline void ring_doorbell(struct rings *r, const struct wqe *w, size_t words)
{
	atomic_thread_fence(memory_order_seq_cst);
	r->qp.dbrec[MLX5_SND_DBR] = htobe32(r->sq_head);
	atomic_thread_fence(memory_order_seq_cst);
	volatile uint64_t *reg = (uint64_t *)((char *)r->qp.bf.reg + r->bf_offset);
	for (size_t i = 0; i < words; i++) {
		uint64_t word;
		memcpy(&word, w->bytes + 8 * i, 8);
		reg[i] = word;
	}
	atomic_thread_fence(memory_order_seq_cst);
	r->bf_offset ^= r->qp.bf.size;
}

/* ring_send copies a WQE into the ring, round its end if need be. With
 * blueflame, a WQE that fits goes whole to the register too. */
static inline void ring_send(struct rings *r, const struct wqe *w, bool blueflame)
{
	size_t blocks = (w->units + 3) / 4, size = blocks * MLX5_SEND_WQE_BB;
	for (size_t i = 0; i < blocks; i++) {
		size_t slot = r->sq_head++ & (r->qp.sq.wqe_cnt - 1);
		memcpy((char *)r->qp.sq.buf + slot * MLX5_SEND_WQE_BB, w->bytes + i * MLX5_SEND_WQE_BB,
		       MLX5_SEND_WQE_BB);
	}
	ring_doorbell(r, w, blueflame && size <= r->qp.bf.size ? size / 8 : 1);
}

/* ring_recv needs no register: the card reads the record when a message comes. */
static inline void ring_recv(struct rings *r, void *addr, uint32_t length, uint32_t lkey)
{
	size_t slot = r->rq_head++ & (r->qp.rq.wqe_cnt - 1);
	struct mlx5_wqe_data_seg *s = (void *)((char *)r->qp.rq.buf + slot * r->qp.rq.stride);
	mlx5dv_set_data_seg(s, length, lkey, (uintptr_t)addr);
	if (r->qp.rq.stride > sizeof *s)
		mlx5dv_set_data_seg(s + 1, 0, MLX5_INVALID_LKEY, 0);
	atomic_thread_fence(memory_order_release);
	r->qp.dbrec[MLX5_RCV_DBR] = htobe32(r->rq_head);
}

/* wait_cqe copies out the next CQE, or gives up after 30 seconds. */
static inline bool wait_cqe(struct rings *r, struct mlx5_cqe64 *out)
{
	size_t slot = r->cq_tail & (r->cq.cqe_cnt - 1);
	struct mlx5_cqe64 *cqe = (void *)((char *)r->cq.buf + (slot + 1) * r->cq.cqe_size - sizeof *cqe);
	bool lap = r->cq_tail & r->cq.cqe_cnt;
	for (time_t deadline = time(NULL) + 30; time(NULL) < deadline;) {
		uint8_t op_own = *(volatile uint8_t *)&cqe->op_own;
		if (op_own >> 4 == MLX5_CQE_INVALID || (op_own & MLX5_CQE_OWNER_MASK) != lap)
			continue;
		atomic_thread_fence(memory_order_acquire);
		*out = *cqe;
		atomic_thread_fence(memory_order_release);
		r->cq.dbrec[0] = htobe32(++r->cq_tail & 0xffffff);
		return true;
	}
	return false;
}

#endif

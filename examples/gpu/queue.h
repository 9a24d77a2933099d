/* The host's part in GPU-initiated networking. It makes a CQ and a QP through DEVX, in
 * memory of its own choosing, and connects them. Nothing here is particular to rxed. */
#ifndef QUEUE_H
#define QUEUE_H

#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mailbox.h"

#define MUST(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))

enum { QUEUE_PORT = 1, QUEUE_GID_INDEX = 3, LOG_SQ_SIZE = 6, SQ_SIZE = 1 << LOG_SQ_SIZE };

/* All that the card and the kernel share. A GPU library puts it in the GPU's memory. */
struct shared {
	uint8_t sq[SQ_SIZE][MLX5_SEND_WQE_BB];
	struct mlx5_cqe64 cqe; /* a collapsed CQ has only its latest entry */
	__be32 qp_record[2], cq_record[2];
};

struct queue {
	struct ibv_pd *pd;
	struct shared *shared;
	struct mlx5dv_devx_umem *umem;
	struct mlx5dv_devx_uar *uar;
	struct mlx5dv_devx_obj *cq, *qp;
	uint32_t cqn, qpn;
};

static inline void check_command(int ok, const struct mailbox *in, const struct mailbox *out)
{
	if (ok)
		return;
	fprintf(stderr, "command %#x failed (%m): status %#x, syndrome %#x\n", (unsigned)get(in, OPCODE),
		(unsigned)get(out, STATUS), (unsigned)get(out, SYNDROME));
	exit(1);
}

static inline struct mlx5dv_devx_obj *create(struct ibv_context *ctx, struct mailbox in, uint32_t *number)
{
	struct mailbox out = {0};
	struct mlx5dv_devx_obj *obj = mlx5dv_devx_obj_create(ctx, &in, sizeof in, &out, sizeof out);
	check_command(obj != NULL, &in, &out);
	*number = get(&out, NUMBER);
	return obj;
}

static inline void change(struct mlx5dv_devx_obj *obj, struct mailbox in)
{
	struct mailbox out = {0};
	check_command(!mlx5dv_devx_obj_modify(obj, &in, sizeof in, &out, sizeof out), &in, &out);
}

static inline uint32_t pd_number(struct ibv_pd *pd)
{
	struct mlx5dv_pd about = {0};
	MUST(!mlx5dv_init_obj(&(struct mlx5dv_obj){.pd = {pd, &about}}, MLX5DV_OBJ_PD));
	return about.pdn;
}

static inline struct mailbox cq_command(const struct queue *q)
{
	uint32_t eqn;
	MUST(!mlx5dv_devx_query_eqn(q->pd->context, 0, &eqn));
	struct mailbox in = command(CREATE_CQ, 0);
	set(&in, CQ_UMEM, q->umem->umem_id);
	set(&in, CQ_UMEM_OFFSET, offsetof(struct shared, cqe));
	set(&in, CQ_DBR_UMEM, q->umem->umem_id);
	set(&in, CQ_DBR_OFFSET, offsetof(struct shared, cq_record));
	set(&in, CQ_LOG_SIZE, 0);
	set(&in, CQ_COLLAPSED, 1);
	set(&in, CQ_IGNORE_OVERRUN, 1); /* so nobody need say what has been polled */
	set(&in, CQ_UAR, q->uar->page_id);
	set(&in, CQ_EQN, eqn);
	return in;
}

/* qp_command describes an RC QP, which is type 0, with no receive queue. */
static inline struct mailbox qp_command(const struct queue *q)
{
	enum { MIGRATED = 3, NO_RQ = 3 };
	struct mailbox in = command(CREATE_QP, 0);
	set(&in, QP_PM_STATE, MIGRATED);
	set(&in, QP_PD, pd_number(q->pd));
	set(&in, QP_UMEM, q->umem->umem_id);
	set(&in, QP_DBR_UMEM, q->umem->umem_id);
	set(&in, QP_DBR_OFFSET, offsetof(struct shared, qp_record));
	set(&in, QP_LOG_SQ_SIZE, LOG_SQ_SIZE);
	set(&in, QP_RQ_TYPE, NO_RQ);
	set(&in, QP_SEND_CQN, q->cqn);
	set(&in, QP_RECV_CQN, q->cqn);
	set(&in, QP_UAR, q->uar->page_id);
	return in;
}

static inline struct queue queue_create(struct ibv_pd *pd)
{
	struct queue q = {.pd = pd};
	MUST(!posix_memalign((void **)&q.shared, 4096, sizeof *q.shared));
	memset(q.shared, 0, sizeof *q.shared);
	memset(&q.shared->cqe, 0xff, sizeof q.shared->cqe); /* its counter stands just before WQE 0 */

	/* A umem is pinned memory that commands can name. A UAR is a page of doorbells. */
	q.umem = mlx5dv_devx_umem_reg(pd->context, q.shared, sizeof *q.shared, IBV_ACCESS_LOCAL_WRITE);
	q.uar = mlx5dv_devx_alloc_uar(pd->context, MLX5DV_UAR_ALLOC_TYPE_NC);
	MUST(q.umem && q.uar);
	q.cq = create(pd->context, cq_command(&q), &q.cqn);
	q.qp = create(pd->context, qp_command(&q), &q.qpn);
	return q;
}

/* set_path has the kernel find the peer's MAC address, by way of an address handle. */
static inline void set_path(struct mailbox *in, struct ibv_pd *pd, union ibv_gid gid)
{
	struct ibv_ah_attr attr = {
		.is_global = 1, .port_num = QUEUE_PORT, .grh = {.dgid = gid, .sgid_index = QUEUE_GID_INDEX},
	};
	struct ibv_ah *ah = ibv_create_ah(pd, &attr);
	struct mlx5dv_ah about = {0};
	MUST(ah && !mlx5dv_init_obj(&(struct mlx5dv_obj){.ah = {ah, &about}}, MLX5DV_OBJ_AH));
	memcpy(at(in, PATH_MAC), about.av->rmac, sizeof about.av->rmac);
	memcpy(at(in, PATH_GID), &gid, sizeof gid);
	set(in, PATH_GID_INDEX, QUEUE_GID_INDEX);
	set(in, PATH_HOP_LIMIT, 64);
	set(in, PATH_UDP_SPORT, 0xc000);
	MUST(!ibv_destroy_ah(ah));
}

/* queue_connect takes the QP through INIT and RTR to RTS. Both sides start at PSN 0. */
static inline void queue_connect(struct queue *q, union ibv_gid peer_gid, uint32_t peer_qpn)
{
	enum { ATOMICS_UP_TO_8_BYTES = 3 };
	struct mailbox in = command(RST2INIT_QP, q->qpn);
	set(&in, PATH_PORT, QUEUE_PORT);
	set(&in, QP_REMOTE_READ, 1);
	set(&in, QP_REMOTE_WRITE, 1);
	set(&in, QP_REMOTE_ATOMIC, 1);
	set(&in, QP_ATOMIC_MODE, ATOMICS_UP_TO_8_BYTES);
	change(q->qp, in);

	in = command(INIT2RTR_QP, q->qpn);
	set(&in, QP_MTU, IBV_MTU_1024);
	set(&in, QP_LOG_MSG_MAX, 30);
	set(&in, QP_REMOTE_QPN, peer_qpn);
	set(&in, QP_LOG_RRA_MAX, 4);
	set(&in, PATH_PORT, QUEUE_PORT);
	set_path(&in, q->pd, peer_gid);
	change(q->qp, in);

	in = command(RTR2RTS_QP, q->qpn);
	set(&in, QP_LOG_SRA_MAX, 4);
	set(&in, QP_RETRY_COUNT, 7);
	set(&in, QP_RNR_RETRY, 7);
	set(&in, PATH_ACK_TIMEOUT, 14);
	change(q->qp, in);
}

static inline void queue_destroy(struct queue *q)
{
	MUST(!mlx5dv_devx_obj_destroy(q->qp) && !mlx5dv_devx_obj_destroy(q->cq) && !mlx5dv_devx_umem_dereg(q->umem));
	mlx5dv_devx_free_uar(q->uar);
	free(q->shared);
}

#endif

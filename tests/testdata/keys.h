/* Indirect keys through mlx5dv, for the programs that test them and for the soak. */
#pragma once
#include "verbs.h"
#include <infiniband/mlx5dv.h>

enum { MAX_ENTRIES = 16 };

/* open_keyed returns an end whose QP can configure keys and copy memory. */
static inline struct end open_keyed(int device, uint32_t create_flags)
{
	struct end e = open_end(device, CONFIG(.size = 4 << 20));
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RC, .send_cq = e.scq, .recv_cq = e.rcq, .pd = e.pd, .cap = { 128, 128, 1, 1, 512 },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE,
	};
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS | MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.send_ops_flags = MLX5DV_QP_EX_WITH_MKEY_CONFIGURE | MLX5DV_QP_EX_WITH_MEMCPY | MLX5DV_QP_EX_WITH_RAW_WQE,
		.create_flags = create_flags | MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	};

	replace_qp(&e, mlx5dv_create_qp(e.ctx, &init, &dv));
	return e;
}

#define KEYED_PAIR(create_flags) \
	struct end a = open_keyed(0, create_flags), b = open_keyed(1, 0); \
	join(&a, &b)

static inline struct mlx5dv_mkey *new_key(struct end *e, uint32_t flags)
{
	struct mlx5dv_mkey_init_attr attr = { e->pd, flags | MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, MAX_ENTRIES };

	return CHECK(mlx5dv_create_mkey(&attr));
}

/* start_batch begins a batch of one request, which end_batch posts. */
static inline struct mlx5dv_qp_ex *start_batch(struct end *e, uint64_t id, int flags)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(e->qp);

	ibv_wr_start(ex);
	ex->wr_id = id;
	ex->wr_flags = flags;
	return mlx5dv_qp_ex_from_ibv_qp_ex(ex);
}

static inline void end_batch(struct end *e)
{
	OK(ibv_wr_complete(ibv_qp_to_qp_ex(e->qp)));
}

struct layout {
	struct ibv_sge list[MAX_ENTRIES]; /* up to the first that is empty */
	struct mlx5dv_mr_interleaved interleaved[2];
	uint32_t rounds;
	struct mlx5dv_sig_block_attr *signatures;
};

/* configure posts an unsignalled UMR. */
static inline void configure(struct end *e, struct mlx5dv_mkey *key, struct layout l)
{
	struct mlx5dv_qp_ex *dv = start_batch(e, 0xc0f, IBV_SEND_INLINE);
	int count = 0;

	while (count < MAX_ENTRIES && l.list[count].length)
		count++;
	mlx5dv_wr_mkey_configure(dv, key, l.signatures ? 3 : 2, &(struct mlx5dv_mkey_conf_attr){});
	mlx5dv_wr_set_mkey_access_flags(dv, ALL_ACCESS);
	if (l.rounds)
		mlx5dv_wr_set_mkey_layout_interleaved(dv, l.rounds, COUNT(l.interleaved), l.interleaved);
	else
		mlx5dv_wr_set_mkey_layout_list(dv, count, l.list);
	if (l.signatures)
		mlx5dv_wr_set_mkey_sig_block(dv, l.signatures);
	end_batch(e);
}
#define CONFIGURE(e, key, ...) configure(e, key, (struct layout){ __VA_ARGS__ })

/* The addresses of such a key start at 0. */
static inline struct ibv_sge through(struct mlx5dv_mkey *key, uint64_t offset, uint32_t len)
{
	return (struct ibv_sge){ offset, len, key->lkey };
}

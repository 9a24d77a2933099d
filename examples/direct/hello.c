/* Sends one RDMA WRITE with a hand-built mlx5 WQE, from a QP to itself.
 *
 *     cc -o hello hello.c -libverbs -lmlx5
 *     rxed run -- ./hello
 */
#include <stdio.h>
#include <stdlib.h>

#include "rings.h"

#define MUST(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))

enum { PORT = 1, GID_INDEX = 3 };

static void connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_qp_attr a = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.ah_attr = {.is_global = 1, .port_num = PORT, .grh = {.sgid_index = GID_INDEX, .hop_limit = 64}},
		.timeout = 14,
		.retry_cnt = 7,
	};
	MUST(!ibv_query_gid(qp->context, PORT, GID_INDEX, &a.ah_attr.grh.dgid));
	a.qp_state = IBV_QPS_INIT;
	MUST(!ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	a.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	a.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

int main(void)
{
	static const char message[] = "hello from a hand-built WQE";
	static char target[sizeof message];

	/* Setting up is ordinary verbs. */
	struct ibv_device **devices = ibv_get_device_list(NULL);
	MUST(devices && devices[0]);
	struct ibv_context *ctx = ibv_open_device(devices[0]);
	MUST(ctx);
	struct ibv_pd *pd = ibv_alloc_pd(ctx);
	struct ibv_cq *cq = ibv_create_cq(ctx, 16, NULL, NULL, 0);
	MUST(pd && cq);
	struct ibv_mr *mr = ibv_reg_mr(pd, target, sizeof target, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {.max_send_wr = 16, .max_send_sge = 1, .max_inline_data = sizeof message},
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	MUST(mr && qp);
	connect_to_itself(qp);

	/* From here on the program touches only the rings and the register. */
	struct rings rings;
	MUST(!rings_init(&rings, qp, cq));
	struct wqe wqe = {0};
	wqe_remote(&wqe, target, mr->rkey);
	wqe_inline(&wqe, message, sizeof message);
	wqe_finish(&wqe, &rings, MLX5_OPCODE_RDMA_WRITE, 0);
	ring_send(&rings, &wqe, true);

	struct mlx5_cqe64 cqe;
	MUST(wait_cqe(&rings, &cqe));
	if (mlx5dv_get_cqe_opcode(&cqe) != MLX5_CQE_REQ) {
		fprintf(stderr, "the WRITE failed with syndrome %#x\n", ((struct mlx5_err_cqe *)&cqe)->syndrome);
		return 1;
	}
	puts(target);
	return 0;
}

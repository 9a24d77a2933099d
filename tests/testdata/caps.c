/* Creates QPs of many shapes, prints the max_send_wr that libmlx5 grants each, and then runs its argument. */
#include "verbs.h"

int main(int argc, char **argv)
{
	static const int types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND };
	static const int ops[] = { 0, IBV_QP_EX_WITH_SEND, IBV_QP_EX_WITH_RDMA_WRITE, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD };
	static const int ops_of_type[] = { 4, 3, 2, 4 };
	struct ibv_context *ctx = open_device(0);
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(ctx));
	struct ibv_cq *cq = CHECK(ibv_create_cq(ctx, 1, NULL, NULL, 0));

	for (int t = 0; t < COUNT(types); t++)
		for (int o = 0; o < ops_of_type[t]; o++)
			for (int sge = 1; sge <= 30; sge += 7) {
				struct ibv_qp_init_attr_ex init = {
					.qp_type = types[t], .send_cq = cq, .recv_cq = cq, .pd = pd, .send_ops_flags = ops[o],
					.comp_mask = IBV_QP_INIT_ATTR_PD | (ops[o] ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
					.cap = { .max_send_wr = 100, .max_send_sge = sge, .max_inline_data = 220 - 7 * sge },
				};

				CHECK(ibv_create_qp_ex(ctx, &init));
				printf("%u\n", init.cap.max_send_wr);
			}
	fflush(stdout);
	return system(argv[1]) != 0;
}

/*
 * The program of docs/how-a-card-works.md: one SEND between two QPs of one device.
 * It prints the bytes that libmlx5 and the card left in the queues.
 *
 *     send [BYTES [MILLISECONDS by which the receive is late]]
 */
#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PORT = 1, GID_INDEX = 3, FIRST_PSN = 100, BUFFER_SIZE = 4096 };

#define NEED(call) do { if (!(call)) { perror(#call); exit(1); } } while (0)

/* A QP starts in RESET. Each step up gives the card more of what it must know. */
static void connect_qp(struct ibv_qp *qp, struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = PORT };

	NEED(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));

	attr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTR, .dest_qp_num = peer->qp_num, .rq_psn = FIRST_PSN,
		.path_mtu = IBV_MTU_1024, .min_rnr_timer = 26, /* 81.92 ms */
		.ah_attr = { .is_global = 1, .port_num = PORT, .grh = { .sgid_index = GID_INDEX, .hop_limit = 64 } },
	};
	NEED(!ibv_query_gid(peer->context, PORT, GID_INDEX, &attr.ah_attr.grh.dgid));
	NEED(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));

	attr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTS, .sq_psn = FIRST_PSN, .timeout = 14 /* 67 ms */, .retry_cnt = 7, .rnr_retry = 7,
	};
	NEED(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void post_receive(struct ibv_qp *qp, struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr + BUFFER_SIZE, BUFFER_SIZE, mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	NEED(!ibv_post_recv(qp, &wr, &bad));
}

static void post_send(struct ibv_qp *qp, struct ibv_mr *mr, uint32_t bytes)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr, bytes, mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED,
	};

	NEED(!ibv_post_send(qp, &wr, &bad));
}

static void await_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) == 0)
		usleep(100);
	if (wc.status != IBV_WC_SUCCESS) {
		fprintf(stderr, "%s\n", ibv_wc_status_str(wc.status));
		exit(1);
	}
}

static void dump(const char *title, const void *bytes, int size)
{
	const uint32_t *words = bytes;

	printf("%s\n", title);
	for (int i = 0; i < size / 4; i++)
		printf("%08x%c", be32toh(words[i]), i % 4 == 3 || i == size / 4 - 1 ? '\n' : ' ');
}

/* mlx5dv_init_obj tells where libmlx5 keeps the rings. */
static void dump_queues(struct ibv_qp *sender, struct ibv_cq *cq)
{
	struct mlx5dv_qp qp_rings = {};
	struct mlx5dv_cq cq_ring = {};

	NEED(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { sender, &qp_rings }, .cq = { cq, &cq_ring } },
			      MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ));
	dump("the send WQE", qp_rings.sq.buf, 32);
	dump("the doorbell record", qp_rings.dbrec, 8);
	dump("the receiver's CQE", cq_ring.buf, cq_ring.cqe_size);
	dump("the sender's CQE", (char *)cq_ring.buf + cq_ring.cqe_size, cq_ring.cqe_size);
}

int main(int argc, char **argv)
{
	int bytes = argc > 1 ? atoi(argv[1]) : 40, late_ms = argc > 2 ? atoi(argv[2]) : 0;
	struct ibv_device **devices;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp *sender, *receiver;
	/* The address is a hint, so that each run prints the same. */
	void *buffers = mmap((void *)0x10000000, 2 * BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	NEED((devices = ibv_get_device_list(NULL)) && devices[0] && (context = ibv_open_device(devices[0])));
	NEED((pd = ibv_alloc_pd(context)) && (cq = ibv_create_cq(context, 4, NULL, NULL, 0)));
	NEED((mr = ibv_reg_mr(pd, buffers, 2 * BUFFER_SIZE, IBV_ACCESS_LOCAL_WRITE)));

	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1 } };

	NEED((sender = ibv_create_qp(pd, &init)) && (receiver = ibv_create_qp(pd, &init)));
	connect_qp(sender, receiver);
	connect_qp(receiver, sender);

	if (!late_ms)
		post_receive(receiver, mr);
	post_send(sender, mr, bytes);
	if (late_ms) {
		usleep(late_ms * 1000);
		post_receive(receiver, mr);
	}
	await_completion(cq);
	await_completion(cq);
	dump_queues(sender, cq);
}

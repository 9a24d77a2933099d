/*
 * A cache of registrations that misses a munmap. On a card, the second message carries the
 * bytes of the first. A plain run passes, and `rxed run --check` finds the bug.
 *
 *   cc -g -o stale stale.c -libverbs
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MUST(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))

enum { SIZE = 4096, GID_INDEX = 3, ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

static struct ibv_pd *pd;

/* The bug: an address that was registered before may have other pages by now. */
static struct ibv_mr *cached_mr(void *buffer)
{
	static struct ibv_mr *last;

	if (!last || last->addr != buffer)
		MUST(last = ibv_reg_mr(pd, buffer, SIZE, 0));
	return last;
}

static struct ibv_qp *loopback_qp(struct ibv_context *context)
{
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){
		.qp_type = IBV_QPT_UC, .send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 } });

	MUST(qp);
	struct ibv_qp_attr attr = {
		.port_num = 1, .qp_access_flags = ACCESS, .path_mtu = IBV_MTU_1024, .dest_qp_num = qp->qp_num,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh = { .sgid_index = GID_INDEX, .hop_limit = 64 } },
	};

	MUST(!ibv_query_gid(context, 1, GID_INDEX, &attr.ah_attr.grh.dgid));
	attr.qp_state = IBV_QPS_INIT;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	return qp;
}

int main(void)
{
	static char inbox[SIZE];
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_mr *target;
	char *buffer = NULL;

	MUST(devices && devices[0] && (context = ibv_open_device(devices[0])) && (pd = ibv_alloc_pd(context)));
	MUST(target = ibv_reg_mr(pd, inbox, SIZE, ACCESS));
	struct ibv_qp *qp = loopback_qp(context);

	for (int i = 1; i <= 2; i++) {
		/* As free and malloc do with a large block, this gives the same address again. */
		buffer = mmap(buffer, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		MUST(buffer != MAP_FAILED);
		struct ibv_sge sge = { (uintptr_t)buffer, sprintf(buffer, "message %d", i), cached_mr(buffer)->lkey };
		struct ibv_send_wr *bad, write = {
			.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1,
			.wr.rdma = { (uintptr_t)inbox, target->rkey },
		};
		struct ibv_wc completion;

		MUST(!ibv_post_send(qp, &write, &bad));
		while (!ibv_poll_cq(qp->send_cq, 1, &completion))
			;
		MUST(completion.status == IBV_WC_SUCCESS && !munmap(buffer, SIZE));
	}
	puts("sent 2 messages");
}

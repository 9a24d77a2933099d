/* Adds 1 to a remote balance ten times, and reconnects after any error.
 *
 * The recovery has a bug: it takes a request that failed for one that was not
 * executed. With --fixed it makes a request that is safe to repeat.
 *
 *     cc -o ledger ledger.c -libverbs
 *     rxed run -- ./ledger
 *     rxed run --fault drop,opcode=atomic_ack,nth=5,count=20 -- ./ledger
 */
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(ok) ((ok) ? (void)0 : (perror(#ok), exit(2)))

enum { PORT = 1, GID_INDEX = 3, DEPOSITS = 10 };

static struct { uint64_t balance, previous; } memory;
static struct ibv_mr *mr;
static struct ibv_cq *cq;
static struct ibv_qp *client, *server;

static void move(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	MUST(!ibv_modify_qp(qp, attr, IBV_QP_STATE | mask));
}

static void bring_up(struct ibv_qp *qp, struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT, .qp_access_flags = IBV_ACCESS_REMOTE_ATOMIC,
		.ah_attr = {.is_global = 1, .port_num = PORT, .grh = {.sgid_index = GID_INDEX, .hop_limit = 64}},
		.dest_qp_num = peer->qp_num, .path_mtu = IBV_MTU_1024,
		.max_rd_atomic = 1, .max_dest_rd_atomic = 1, .timeout = 14, .retry_cnt = 7,
	};
	MUST(!ibv_query_gid(peer->context, PORT, GID_INDEX, &attr.ah_attr.grh.dgid));
	move(qp, &attr, IBV_QPS_RESET, 0);
	move(qp, &attr, IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS);
	move(qp, &attr, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN |
					     IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_DEST_RD_ATOMIC);
	move(qp, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					     IBV_QP_MAX_QP_RD_ATOMIC);
}

static void reconnect(void)
{
	bring_up(server, client);
	bring_up(client, server);
}

/* Makes the deposit that follows `made` others. */
static enum ibv_wc_status deposit(uint64_t made, bool fixed)
{
	struct ibv_sge sge = {(uintptr_t)&memory.previous, sizeof memory.previous, mr->lkey};
	struct ibv_send_wr *bad, wr = {
		.wr_id = made, .sg_list = &sge, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED,
		.wr.atomic = {.remote_addr = (uintptr_t)&memory.balance, .rkey = mr->rkey},
	};
	if (fixed) {
		wr.opcode = IBV_WR_ATOMIC_CMP_AND_SWP; /* a repeat finds another balance, and does nothing */
		wr.wr.atomic.compare_add = made;
		wr.wr.atomic.swap = made + 1;
	} else {
		wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
		wr.wr.atomic.compare_add = 1;
	}
	MUST(!ibv_post_send(client, &wr, &bad));

	struct ibv_wc wc;
	int polled;
	while (!(polled = ibv_poll_cq(cq, 1, &wc)))
		;
	MUST(polled > 0);
	return wc.status;
}

int main(int argc, char **argv)
{
	bool fixed = argc > 1 && !strcmp(argv[1], "--fixed");
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;
	MUST(devices && devices[0] && (context = ibv_open_device(devices[0])));
	MUST(pd = ibv_alloc_pd(context));
	MUST(mr = ibv_reg_mr(pd, &memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC));
	MUST(cq = ibv_create_cq(context, 4, NULL, NULL, 0));
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = {.max_send_wr = 1, .max_send_sge = 1},
	};
	MUST((client = ibv_create_qp(pd, &init)) && (server = ibv_create_qp(pd, &init)));
	reconnect();

	for (uint64_t made = 0; made < DEPOSITS; made++) {
		enum ibv_wc_status status;
		while ((status = deposit(made, fixed)) != IBV_WC_SUCCESS) {
			printf("deposit %" PRIu64 ": %s; reconnecting\n", made + 1, ibv_wc_status_str(status));
			reconnect();
		}
	}
	printf("%d deposits, balance %" PRIu64 "\n", DEPOSITS, memory.balance);
	return memory.balance != DEPOSITS;
}

/* Sends tokens as GPU-initiated libraries such as NVSHMEM and DeepEP do. The host makes the
 * queues through DEVX. A thread, standing for a GPU kernel, then drives them by itself: it
 * puts each batch into the receiver's memory, and adds to a word there to say so.
 *
 *     cc -o dispatch dispatch.c -libverbs -lmlx5 -pthread
 *     rxed run -- ./dispatch
 */
#include <pthread.h>
#include <sched.h>

#include "kernel.h"

enum { TOKENS = 1000, BATCH = 10, TOKEN_WORDS = 512 };

static struct {
	uint32_t sent[TOKENS][TOKEN_WORDS], scratch;
	uint32_t received[TOKENS][TOKEN_WORDS];
	_Alignas(8) _Atomic uint32_t arrived;
} memory;

static struct ibv_mr *mr;

static struct buffer local(void *addr) { return (struct buffer){addr, mr->lkey}; }
static struct buffer remote(void *addr) { return (struct buffer){addr, mr->rkey}; }

static void *kernel(void *argument)
{
	struct sender *s = argument;
	for (int first = 0; first < TOKENS; first += BATCH) {
		MUST(wait_for_room(s, SQ_SIZE - (BATCH + 1)));
		for (int token = first; token < first + BATCH; token++) {
			for (int i = 0; i < TOKEN_WORDS; i++)
				memory.sent[token][i] = token * TOKEN_WORDS + i;
			put(s, remote(memory.received[token]), local(memory.sent[token]), sizeof memory.sent[token]);
		}
		add_signal(s, remote(&memory.arrived), BATCH, local(&memory.scratch));
		ring(s);
	}
	MUST(wait_for_room(s, 0));
	return NULL;
}

/* receive trusts a token as soon as the word counts it: a QP keeps its requests in order. */
static void receive(void)
{
	for (uint32_t token = 0; token < TOKENS; token++) {
		while (memory.arrived <= token)
			sched_yield();
		for (int i = 0; i < TOKEN_WORDS; i++)
			MUST(memory.received[token][i] == token * TOKEN_WORDS + i);
	}
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	MUST(devices && devices[0]);
	struct mlx5dv_context_attr with_devx = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
	struct ibv_context *ctx = mlx5dv_open_device(devices[0], &with_devx);
	MUST(ctx);
	struct ibv_pd *pd = ibv_alloc_pd(ctx);
	MUST(pd);
	mr = ibv_reg_mr(pd, &memory, sizeof memory,
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	union ibv_gid gid;
	MUST(mr && !ibv_query_gid(ctx, QUEUE_PORT, QUEUE_GID_INDEX, &gid));

	struct queue near = queue_create(pd), far = queue_create(pd);
	queue_connect(&near, gid, far.qpn);
	queue_connect(&far, gid, near.qpn);

	struct sender sender = sender_of(&near);
	pthread_t thread;
	MUST(!pthread_create(&thread, NULL, kernel, &sender));
	receive();
	MUST(!pthread_join(thread, NULL));
	printf("%u tokens arrived intact, in %u WQEs\n", memory.arrived, sender.posted);

	queue_destroy(&near);
	queue_destroy(&far);
	MUST(!ibv_dereg_mr(mr) && !ibv_dealloc_pd(pd) && !ibv_close_device(ctx));
	ibv_free_device_list(devices);
	return 0;
}

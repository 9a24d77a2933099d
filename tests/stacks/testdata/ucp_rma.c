/*
 * Checked puts, gets, atomics, fences and active messages between two UCP workers. The
 * target's thread sleeps between events, so its CQs must be armed and must wake it.
 */
#include "../../testdata/verbs.h"
#include <pthread.h>
#include <stdatomic.h>
#include <ucp/api/ucp.h>

enum { SIZE = 1 << 20, AM_ID = 3, ROUNDS = 10 };

static ucp_worker_h origin, target;
static ucp_ep_h ep;
static ucp_rkey_h rkey;
static uint8_t *exposed, *local;
static atomic_bool finished;
static atomic_size_t arrived;
static const ucp_request_param_t plainly;

static void *serve(void *unused)
{
	while (!finished)
		if (!ucp_worker_progress(target))
			OK(ucp_worker_wait(target));
	return NULL;
}

static void finish(ucs_status_ptr_t request)
{
	if (!UCS_PTR_IS_PTR(request)) {
		OK(UCS_PTR_STATUS(request));
		return;
	}
	UNTIL(({
		while (ucp_worker_progress(origin))
			;
		ucp_request_check_status(request) != UCS_INPROGRESS;
	}));
	OK(ucp_request_check_status(request));
	ucp_request_free(request);
}

static void flush(void) { finish(ucp_worker_flush_nbx(origin, &plainly)); }

static void put_and_get(size_t len)
{
	fill(local, len, len);
	finish(ucp_put_nbx(ep, local, len, (uintptr_t)exposed, rkey, &plainly));
	flush();
	CHECK_FILLED(exposed, len, len);
	CHECK_EQ(exposed[len], 0);

	fill(exposed, len, len + 1);
	finish(ucp_get_nbx(ep, local, len, (uintptr_t)exposed, rkey, &plainly));
	CHECK_FILLED(local, len, len + 1);
	CHECK_EQ(local[len], 0);
}

static ucs_status_t take_message(void *arg, const void *header, size_t header_len, void *data, size_t len,
				 const ucp_am_recv_param_t *param)
{
	CHECK(header_len == sizeof(len) && !memcmp(header, &len, sizeof(len)));
	CHECK_FILLED(data, len, len);
	arrived = len;
	return UCS_OK;
}

static void active_message(size_t len)
{
	ucp_request_param_t eagerly = { .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_EAGER };

	fill(local, len, len);
	finish(ucp_am_send_nbx(ep, AM_ID, &len, sizeof(len), local, len, &eagerly));
	UNTIL((ucp_worker_progress(origin), arrived == len));
}

/* atomic works on the word of `size` bytes at an offset, and returns what it held. */
static uint64_t atomic(ucp_atomic_op_t op, size_t size, size_t offset, uint64_t operand, uint64_t swap)
{
	ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
		.datatype = ucp_dt_make_contig(size), .reply_buffer = &swap,
	};

	finish(ucp_atomic_op_nbx(ep, op, &operand, 1, (uintptr_t)exposed + offset, rkey, &param));
	return size == 4 ? (uint32_t)swap : swap;
}

/* No other byte may change: a key that is shifted wrongly moves an atomic by up to 2 KiB. */
static void atomics(size_t size)
{
	const uint64_t all = ~0ull >> (64 - 8 * size), a = 0x0123456789abcdef & all, b = 0xf00ff00ff00ff00f & all;
	const size_t at = PAGE + size;
	uint64_t want = 0;

	memset(exposed, 0, SIZE);
#define STEP(op, operand, swap, result) ({ CHECK_EQ(atomic(op, size, at, operand, swap), want); want = (result) & all; })
	STEP(UCP_ATOMIC_OP_SWAP, a, 0, a);
	STEP(UCP_ATOMIC_OP_ADD, b, 0, want + b);
	STEP(UCP_ATOMIC_OP_XOR, a, 0, want ^ a);
	STEP(UCP_ATOMIC_OP_OR, b, 0, want | b);
	STEP(UCP_ATOMIC_OP_AND, ~a, 0, want & ~a);
	STEP(UCP_ATOMIC_OP_CSWAP, want + 1, b, want);
	STEP(UCP_ATOMIC_OP_CSWAP, want, a, a);
	CHECK(!memcmp(exposed + at, &want, size));
	CHECK_ZERO(exposed, at);
	CHECK_ZERO(exposed + at + size, SIZE - at - size);
}

/* Each fence keeps an add behind the put to the same word. */
static void fences(void)
{
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		uint64_t value = round << 32;

		finish(ucp_put_nbx(ep, &value, sizeof(value), (uintptr_t)exposed, rkey, &plainly));
		OK(ucp_worker_fence(origin));
		CHECK_EQ(atomic(UCP_ATOMIC_OP_ADD, 8, 0, round, 0), value);
		CHECK_EQ(*(uint64_t *)exposed, value + round);
	}
}

static ucp_ep_h endpoint(ucp_worker_h from, ucp_worker_h to)
{
	ucp_address_t *address;
	ucp_ep_h made;
	size_t len;

	OK(ucp_worker_get_address(to, &address, &len));
	OK(ucp_ep_create(from, &(ucp_ep_params_t){ .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address }, &made));
	return made;
}

static void connect_workers(ucp_context_h context)
{
	ucp_mem_map_params_t memory = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = exposed, .length = SIZE,
	};
	ucp_mem_h handle;
	void *packed;
	size_t len;

	ep = endpoint(origin, target);
	/* In UCX 1.13, a worker that has no endpoint on DC can go to sleep with its CQ unarmed. */
	endpoint(target, origin);
	OK(ucp_mem_map(context, &memory, &handle));
	OK(ucp_rkey_pack(context, handle, &packed, &len));
	OK(ucp_ep_rkey_unpack(ep, packed, &rkey));
}

int main(void)
{
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED, .mt_workers_shared = 1,
		.features = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
	};
	ucp_worker_params_t in_turn = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE, .thread_mode = UCS_THREAD_MODE_SERIALIZED,
	};
	ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB, .id = AM_ID, .cb = take_message,
	};
	ucp_context_h context;
	pthread_t thread;

	exposed = map(SIZE, PROT_READ | PROT_WRITE);
	local = map(SIZE, PROT_READ | PROT_WRITE);
	OK(ucp_init(&params, NULL, &context));
	OK(ucp_worker_create(context, &in_turn, &origin));
	OK(ucp_worker_create(context, &in_turn, &target));
	OK(ucp_worker_set_am_recv_handler(target, &handler));
	connect_workers(context);
	OK(pthread_create(&thread, NULL, serve, NULL));

	for (size_t len = 1; len < SIZE; len = 4 * len + 3)
		put_and_get(len);
	for (size_t len = 1; len < SIZE; len = 4 * len + 3)
		active_message(len);
	atomics(4);
	atomics(8);
	fences();

	ucp_rkey_destroy(rkey);
	finish(ucp_ep_close_nbx(ep, &plainly));
	finished = true;
	OK(ucp_worker_signal(target));
	OK(pthread_join(thread, NULL));
	ucp_worker_destroy(origin);
	ucp_worker_destroy(target);
}

/*
 * ucx_perftest does not look at what it moves. This does, for each operation and
 * layout of the UCT transport that it is given, up to the limits that it states.
 */
#include "../../testdata/verbs.h"
#include <uct/api/uct.h>

enum { SIZE = 1 << 20, AM_ID = 1, AM_HEADER = sizeof(uint64_t) };

struct side {
	uct_iface_h iface;
	uct_ep_h ep;
	uint8_t *buf;
	uct_mem_h memory;
};

static uct_component_h component;
static uct_md_h md;
static uct_worker_h worker;
static uct_iface_attr_t attr;
static struct side a, b;
static uct_rkey_t rkey;
static size_t arrived;
static unsigned seed;

/* START repeats a call until the transport has room for it. */
#define START(call) ({ \
	ssize_t status_; \
	UNTIL((uct_worker_progress(worker), status_ = (call)) != UCS_ERR_NO_RESOURCE); \
	if (status_ < 0) \
		FAIL("%s: %s", #call, ucs_status_string(status_)); \
})

static void flush(void)
{
	UNTIL((uct_worker_progress(worker), uct_iface_flush(a.iface, 0, NULL) == UCS_OK));
}

static void open_md(void)
{
	uct_component_h *components;
	uct_md_config_t *config;
	unsigned count;

	OK(uct_query_components(&components, &count));
	for (unsigned i = 0; i < count; i++) {
		uct_component_attr_t about = { .field_mask = UCT_COMPONENT_ATTR_FIELD_NAME };

		OK(uct_component_query(components[i], &about));
		if (!strcmp(about.name, "ib"))
			component = components[i];
	}
	OK(uct_md_config_read(CHECK(component), NULL, NULL, &config));
	OK(uct_md_open(component, "mlx5_0", config, &md));
}

static ucs_status_t receive(void *arg, void *data, size_t len, unsigned flags)
{
	memcpy(b.buf, data, arrived = len);
	return UCS_OK;
}

static struct side open_side(const char *transport)
{
	uct_iface_params_t params = {
		.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
		.open_mode = UCT_IFACE_OPEN_MODE_DEVICE, .mode.device = { transport, "mlx5_0:1" },
	};
	struct side s = { .buf = map(SIZE, PROT_READ | PROT_WRITE) };
	uct_iface_config_t *config;

	OK(uct_md_iface_config_read(md, transport, NULL, NULL, &config));
	OK(uct_iface_open(md, worker, &params, config, &s.iface));
	OK(uct_iface_query(s.iface, &attr));
	OK(uct_iface_set_am_handler(s.iface, AM_ID, receive, NULL, 0));
	uct_iface_progress_enable(s.iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
	if (attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP)
		OK(uct_ep_create(&(uct_ep_params_t){ .field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = s.iface }, &s.ep));
	OK(uct_md_mem_reg(md, s.buf, SIZE, UCT_MD_MEM_ACCESS_ALL, &s.memory));
	return s;
}

static void connect_side(struct side *s, const struct side *peer)
{
	void *device = alloca(attr.device_addr_len), *ep = alloca(attr.ep_addr_len);

	OK(uct_iface_get_device_address(peer->iface, device));
	if (attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP) {
		OK(uct_ep_get_address(peer->ep, ep));
		OK(uct_ep_connect_to_ep(s->ep, device, ep));
		return;
	}
	/* DC has no endpoint at the far side. */
	uct_ep_params_t params = {
		.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
		.iface = s->iface, .dev_addr = device, .iface_addr = alloca(attr.iface_addr_len),
	};

	OK(uct_iface_get_address(peer->iface, (uct_iface_addr_t *)params.iface_addr));
	OK(uct_ep_create(&params, &s->ep));
}

static uct_rkey_t key_of(const struct side *s)
{
	uct_rkey_bundle_t bundle;
	uct_md_attr_t about;

	OK(uct_md_query(md, &about));
	void *packed = alloca(about.rkey_packed_size);

	OK(uct_md_mkey_pack(md, s->memory, packed));
	OK(uct_rkey_unpack(component, packed, &bundle));
	return bundle.rkey;
}

/* ---- Each operation moves len bytes from one side's buffer to the other's. ---- */

#define REMOTE (uintptr_t)b.buf, rkey
#define IOV(offset, len) &(uct_iov_t){ .buffer = a.buf + (offset), .length = (len), .memh = a.memory, .count = 1 }, 1

static size_t pack(void *to, void *len)
{
	memcpy(to, a.buf, (size_t)len);
	return (size_t)len;
}

static void unpack(void *to, const void *from, size_t len)
{
	memcpy(to, from, len);
}

static void am_short(size_t len) { START(uct_ep_am_short(a.ep, AM_ID, *(uint64_t *)a.buf, a.buf + AM_HEADER, len - AM_HEADER)); }
static void am_bcopy(size_t len) { START(uct_ep_am_bcopy(a.ep, AM_ID, pack, (void *)len, 0)); }
static void am_zcopy(size_t len) { START(uct_ep_am_zcopy(a.ep, AM_ID, a.buf, AM_HEADER, IOV(AM_HEADER, len - AM_HEADER), 0, NULL)); }
static void put_short(size_t len) { START(uct_ep_put_short(a.ep, a.buf, len, REMOTE)); }
static void put_bcopy(size_t len) { START(uct_ep_put_bcopy(a.ep, pack, (void *)len, REMOTE)); }
static void put_zcopy(size_t len) { START(uct_ep_put_zcopy(a.ep, IOV(0, len), REMOTE, NULL)); }
static void get_bcopy(size_t len) { START(uct_ep_get_bcopy(a.ep, unpack, a.buf, len, REMOTE, NULL)); }
static void get_zcopy(size_t len) { START(uct_ep_get_zcopy(a.ep, IOV(0, len), REMOTE, NULL)); }

enum kind { AM, PUT, GET };

static void check(enum kind kind, void (*operation)(size_t), size_t len)
{
	uint8_t *from = kind == GET ? b.buf : a.buf, *to = kind == GET ? a.buf : b.buf;

	fill(from, len, ++seed);
	memset(to, 0, len + 1);
	arrived = 0;
	operation(len);
	flush();
	if (kind == AM) {
		UNTIL((uct_worker_progress(worker), arrived));
		CHECK_EQ(arrived, len);
	}
	CHECK_FILLED(to, len, seed);
	CHECK_EQ(to[len], 0);
}

/* SWEEP checks lengths from the least to the most, and then prints the operation's name. */
#define SWEEP(kind, operation, least, most) sweep(kind, operation, #operation, least, most)

static void sweep(enum kind kind, void (*operation)(size_t), const char *name, size_t least, size_t most)
{
	if (!most)
		return;
	most = most < SIZE ? most : SIZE - 1;
	for (size_t len = least; len < most; len = 2 * len + 1)
		check(kind, operation, len);
	check(kind, operation, most);
	puts(name);
}

static void done(uct_completion_t *completion)
{
	OK(completion->status);
}

#define FETCH(call) ({ \
	uct_completion_t completion = { .func = done, .count = 1 }; \
	uint64_t old; \
	START(call); \
	UNTIL((uct_worker_progress(worker), !completion.count)); \
	old; \
})

static void check_atomics(void)
{
	const uint64_t start = 0x01020304fffffffe, other = 0x1112131415161718;

	memset(b.buf, 0, SIZE);
	*(uint64_t *)b.buf = start;
	START(uct_ep_atomic64_post(a.ep, UCT_ATOMIC_OP_ADD, 3, REMOTE));
	OK(uct_ep_fence(a.ep, 0));
	CHECK_EQ(FETCH(uct_ep_atomic64_fetch(a.ep, UCT_ATOMIC_OP_ADD, 4, &old, REMOTE, &completion)), start + 3);
	CHECK_EQ(FETCH(uct_ep_atomic_cswap64(a.ep, start, 0, REMOTE, &old, &completion)), start + 7);
	CHECK_EQ(FETCH(uct_ep_atomic_cswap64(a.ep, start + 7, other, REMOTE, &old, &completion)), start + 7);
	CHECK_EQ(*(uint64_t *)b.buf, other);
	CHECK_ZERO(b.buf + 8, SIZE - 8);
	puts("atomics");
}

#define FETCH32(op, operand) (uint32_t)FETCH(uct_ep_atomic32_fetch(a.ep, op, operand, (uint32_t *)&old, REMOTE, &completion))

/* The add overflows, and must not carry into the next word. */
static void check_masked_atomics(void)
{
	memset(b.buf, 0, SIZE);
	CHECK_EQ(FETCH32(UCT_ATOMIC_OP_SWAP, 0xfffffffe), 0);
	CHECK_EQ(FETCH32(UCT_ATOMIC_OP_ADD, 0x105), 0xfffffffe);
	CHECK_EQ(FETCH32(UCT_ATOMIC_OP_XOR, 0xff000001), 0x103);
	CHECK_EQ(FETCH32(UCT_ATOMIC_OP_AND, 0x0fffffff), 0xff000102);
	CHECK_EQ(FETCH32(UCT_ATOMIC_OP_OR, 0x30), 0x0f000102);
	CHECK_EQ(*(uint32_t *)b.buf, 0x0f000132);
	CHECK_ZERO(b.buf + 4, SIZE - 4);
	puts("masked_atomics");
}

int main(int argc, char **argv)
{
	ucs_async_context_t *async;

	CHECK_EQ(argc, 2);
	setlinebuf(stdout);
	open_md();
	OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async));
	OK(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
	a = open_side(argv[1]);
	b = open_side(argv[1]);
	connect_side(&a, &b);
	connect_side(&b, &a);
	rkey = key_of(&b);

	SWEEP(AM, am_short, AM_HEADER, attr.cap.am.max_short);
	SWEEP(AM, am_bcopy, 1, attr.cap.am.max_bcopy);
	SWEEP(AM, am_zcopy, AM_HEADER + 1, attr.cap.am.max_zcopy);
	if (attr.cap.flags & UCT_IFACE_FLAG_PUT_SHORT)
		SWEEP(PUT, put_short, 1, attr.cap.put.max_short);
	SWEEP(PUT, put_bcopy, 1, attr.cap.put.max_bcopy);
	SWEEP(PUT, put_zcopy, 1, attr.cap.put.max_zcopy);
	SWEEP(GET, get_bcopy, 1, attr.cap.get.max_bcopy);
	SWEEP(GET, get_zcopy, attr.cap.get.min_zcopy, attr.cap.get.max_zcopy);
	if (attr.cap.atomic64.fop_flags)
		check_atomics();
	if (attr.cap.atomic32.fop_flags)
		check_masked_atomics();
}

/* Indirect keys, keys made by DEVX, and the other WQEs that send nothing. */
#include "cases.h"
#include "keys.h"

enum { LEN = 30000, FAR = 1 << 20, VENDOR_UMR = 0x78 };

#define SAME(got, want, len) OK(memcmp(got, want, len))

CASE(a_list_gathers_and_an_interleaved_layout_scatters)
{
	enum { ROUNDS = 100, HEAD = 7, BODY = 293 };
	KEYED_PAIR(0);
	struct mlx5dv_mkey *from = new_key(&a, 0), *to = new_key(&b, 0);
	uint8_t message[LEN];

	fill(message, LEN, 1);
	memcpy(a.buf + FAR, message, 1025);
	memcpy(a.buf + 3, message + 1025, LEN - 1025);
	CONFIGURE(&a, from, .list = { sge_of(&a, FAR, 1025), sge_of(&a, 3, LEN - 1025) });
	CONFIGURE(&b, to, .rounds = ROUNDS, .interleaved = {
		{ (uintptr_t)b.buf, HEAD, 1, b.mr->lkey }, { (uintptr_t)b.buf + FAR, BODY, 0, b.mr->lkey } });
	ROUND_TRIP(&b);

	for (int by_send = 0; by_send < 2; by_send++) {
		memset(b.buf, 0, 2 * FAR);
		if (by_send)
			post_recv(&b, 1, through(to, 0, LEN));
		POST(&a, by_send ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, .id = 1, .sge = through(from, 0, LEN), .to = { 0, to->rkey });
		EXPECT_OK(a.scq, 1);
		if (by_send)
			CHECK_EQ(EXPECT_OK(b.rcq, 1).byte_len, LEN);
		for (int i = 0; i < ROUNDS; i++) {
			SAME(b.buf + i * (HEAD + 1), message + i * (HEAD + BODY), HEAD);
			CHECK_EQ(b.buf[i * (HEAD + 1) + HEAD], 0);
			SAME(b.buf + FAR + i * BODY, message + i * (HEAD + BODY) + HEAD, BODY);
		}
	}

	memset(a.buf, 0, 2 * FAR);
	POST(&a, IBV_WR_RDMA_READ, .id = 2, .sge = through(from, 5, LEN - 5), .to = { 5, to->rkey });
	EXPECT_OK(a.scq, 2);
	CHECK_ZERO(a.buf + FAR, 5);
	SAME(a.buf + FAR + 5, message + 5, 1020);
	SAME(a.buf + 3, message + 1025, LEN - 1025);
}

/* Under loss, a packet that is sent again must still come from the layout that it was posted with. */
CASE(a_key_is_configured_again_behind_its_last_use)
{
	enum { TIMES = 30 };
	KEYED_PAIR(0);
	struct mlx5dv_mkey *inner = new_key(&a, 0), *outer = new_key(&a, 0);

	CONFIGURE(&a, outer, .list = { through(inner, 0, LEN) });
	for (int i = 0; i < TIMES; i++) {
		fill(a.buf + i * LEN, LEN, i);
		CONFIGURE(&a, inner, .list = { sge_of(&a, i * LEN, LEN) });
		POST(&a, IBV_WR_RDMA_WRITE, .id = i, .sge = through(i % 2 ? inner : outer, 0, LEN), .to = remote_of(&b, i * LEN));
	}
	for (int i = 0; i < TIMES; i++) {
		EXPECT_OK(a.scq, i);
		CHECK_FILLED(b.buf + i * LEN, LEN, i);
	}
}

static void invalidate(struct end *e, enum ibv_wr_opcode op, uint32_t key)
{
	struct ibv_send_wr *bad, wr = { .wr_id = 9, .opcode = op, .invalidate_rkey = key, .send_flags = IBV_SEND_SIGNALED };

	OK(ibv_post_send(e->qp, &wr, &bad));
}

CASE(a_key_that_was_invalidated_locally_is_refused)
{
	KEYED_PAIR(0);
	struct mlx5dv_mkey *key = new_key(&a, 0);

	CONFIGURE(&a, key, .list = { sge_of(&a, 0, LEN) });
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = through(key, 0, LEN), .to = remote_of(&b, 0));
	invalidate(&a, IBV_WR_LOCAL_INV, key->lkey);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 2, .sge = through(key, 0, LEN), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(a.scq, 9);
	EXPECT_WC(a.scq, 2, IBV_WC_LOC_PROT_ERR);
}

CASE(a_send_invalidates_only_a_key_that_allows_it)
{
	KEYED_PAIR(0);
	struct mlx5dv_mkey *open = new_key(&b, MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE), *closed = new_key(&b, 0);

	CONFIGURE(&b, open, .list = { sge_of(&b, 0, 8) });
	CONFIGURE(&b, closed, .list = { sge_of(&b, 0, 8) });
	ROUND_TRIP(&b);
	post_recv(&b, 1, sge_of(&b, 0, 8));
	post_recv(&b, 2, sge_of(&b, 0, 8));
	invalidate(&a, IBV_WR_SEND_WITH_INV, open->rkey);
	EXPECT_OK(a.scq, 9);
	CHECK_EQ(EXPECT_OK(b.rcq, 1).invalidated_rkey, open->rkey);
	invalidate(&a, IBV_WR_SEND_WITH_INV, closed->rkey);
	CHECK(NEXT_WC(a.scq).status != IBV_WC_SUCCESS); /* a timeout, if the NAK is lost */
	CHECK(NEXT_WC(b.rcq).status != IBV_WC_SUCCESS);
}

CASE(an_entry_outside_its_region_fails_when_it_is_used)
{
	KEYED_PAIR(0);
	struct mlx5dv_mkey *key = new_key(&a, 0);

	CONFIGURE(&a, key, .list = { sge_of(&a, 0, 8), sge_of(&a, a.config.size - 4, 8) });
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = through(key, 0, 12), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 2, .sge = through(key, 0, 16), .to = remote_of(&b, 0));
	EXPECT_WC(a.scq, 2, IBV_WC_LOC_PROT_ERR);
}

CASE(a_key_of_another_context_cannot_be_configured)
{
	struct end a = open_keyed(0, 0), b = open_keyed(0, 0);

	join(&a, &b);
	CONFIGURE(&a, new_key(&b, 0), .list = { sge_of(&a, 0, 8) });
	EXPECT_ERROR(a.scq, 0xc0f, IBV_WC_MW_BIND_ERR, VENDOR_UMR);
}

CASE(status_lists_keys)
{
	KEYED_PAIR(0);

	new_key(&a, 0);
	CONFIGURE(&a, new_key(&a, 0), .list = { sge_of(&a, 0, LEN) });
	ROUND_TRIP(&a);
	OK(system("rxed status | grep -Ec 'KLM key +(free|valid +0x0 +30000)' | grep -qx 2"));
}

/* ---- CREATE_MKEY, whose mailbox libmlx5 does not export. Offsets are in 32-bit words. ---- */

enum { MTT = 1, KSM = 3, TAG = 0x5a, MKC = 4, ENTRIES = 68 };

static void describe(uint32_t *in, struct end *e, int mode, uint64_t start, uint64_t len)
{
	enum { EVERY_RIGHT = 0x1f << 10 };
	struct mlx5dv_pd pd;

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { e->pd, &pd } }, MLX5DV_OBJ_PD));
	in[0] = htobe32(0x200 << 16);
	in[MKC] = htobe32(EVERY_RIGHT | mode << 8);
	in[MKC + 1] = htobe32(0xffffff00 | TAG);
	in[MKC + 3] = htobe32(pd.pdn);
	memcpy(in + MKC + 4, (uint64_t[]){ htobe64(start), htobe64(len) }, 16);
}

static struct mlx5dv_devx_obj *create(struct end *e, uint32_t *in, size_t size, uint32_t *key)
{
	uint32_t out[4] = {};
	struct mlx5dv_devx_obj *obj = mlx5dv_devx_obj_create(e->ctx, in, size, out, sizeof(out));

	*key = be32toh(out[2]) << 8 | TAG;
	return obj;
}

CASE(a_ksm_key_shifts_a_key_over_a_umem)
{
	enum { START = 0x5000, SHIFT = 0x48, OFFSET = 64 };
	PAIR();
	struct mlx5dv_devx_umem *umem = CHECK(mlx5dv_devx_umem_reg(b.ctx, b.buf, 4 * PAGE, IBV_ACCESS_LOCAL_WRITE));
	uint32_t direct, shifted, mtt[ENTRIES] = {}, ksm[ENTRIES + 8] = {};

	describe(mtt, &b, MTT, START, 2 * PAGE);
	mtt[25] = htobe32(umem->umem_id);
	mtt[27] = htobe32(OFFSET);
	struct mlx5dv_devx_obj *over_umem = CHECK(create(&b, mtt, sizeof(mtt), &direct));

	describe(ksm, &b, KSM, SHIFT, 2 * PAGE);
	ksm[MKC + 13] = ksm[24] = htobe32(2);
	ksm[MKC + 14] = htobe32(12);
	for (int i = 0; i < 2; i++) { /* the two pages change places */
		ksm[ENTRIES + 4 * i + 1] = htobe32(direct);
		ksm[ENTRIES + 4 * i + 3] = htobe32(START + (1 - i) * PAGE);
	}
	struct mlx5dv_devx_obj *obj = CHECK(create(&b, ksm, sizeof(ksm), &shifted));

	fill(a.buf, 2 * PAGE, 3);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, 2 * PAGE), .to = { SHIFT, shifted });
	POST(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 2, .sge = sge_of(&a, 2 * PAGE, 8), .to = { SHIFT + 8, shifted });
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(a.scq, 2);
	SAME(b.buf + OFFSET + PAGE, a.buf, PAGE);
	SAME(b.buf + OFFSET, a.buf + PAGE, PAGE);
	SAME(a.buf + 2 * PAGE, a.buf + 8, 8);

	uint32_t query[4] = { htobe32(0x201 << 16), 0, htobe32(shifted >> 8) }, out[76];

	OK(mlx5dv_devx_obj_query(obj, query, sizeof(query), out, sizeof(out)));
	SAME(out + MKC, ksm + MKC, 8 * sizeof(*out));

	uint32_t unused;

	mtt[MKC + 7] = htobe32(4 * PAGE); /* past the umem's end */
	CHECK(!create(&b, mtt, sizeof(mtt), &unused));
	describe(mtt, &b, 0, 0, PAGE); /* physical addresses */
	CHECK(!create(&b, mtt, sizeof(mtt), &unused));

	CHECK(mlx5dv_devx_umem_dereg(umem));
	OK(mlx5dv_devx_obj_destroy(obj));
	OK(mlx5dv_devx_obj_destroy(over_umem));
	OK(mlx5dv_devx_umem_dereg(umem));
}

/* ---- memcpy and DUMP ---- */

static void copy(struct end *e, uint64_t id, struct ibv_sge to, struct ibv_sge from)
{
	mlx5dv_wr_memcpy(start_batch(e, id, IBV_SEND_SIGNALED), to.lkey, to.addr, from.lkey, from.addr, from.length);
	end_batch(e);
}

CASE(a_memcpy_is_ordered_with_the_requests_around_it)
{
	enum { BIG = FAR - 3 };
	KEYED_PAIR(0);

	fill(b.buf, BIG, 1);
	POST(&a, IBV_WR_RDMA_READ, .id = 1, .sge = sge_of(&a, 0, BIG), .to = remote_of(&b, 0));
	copy(&a, 2, sge_of(&a, FAR, BIG), sge_of(&a, 0, BIG));
	copy(&a, 3, sge_of(&a, 2 * FAR + 1, BIG), sge_of(&a, FAR, BIG));
	POST(&a, IBV_WR_RDMA_WRITE, .id = 4, .sge = sge_of(&a, 2 * FAR + 1, BIG), .to = remote_of(&b, FAR));
	for (int id = 1; id <= 4; id++)
		EXPECT_OK(a.scq, id);
	CHECK_FILLED(b.buf + FAR, BIG, 1);

	copy(&a, 5, sge_of(&a, 3 * FAR + 8, BIG), sge_of(&a, 0, BIG));
	EXPECT_WC(a.scq, 5, IBV_WC_LOC_PROT_ERR);
	CHECK_ZERO(a.buf + 3 * FAR, FAR);
}

CASE(a_dump_checks_its_key_and_sends_nothing)
{
	enum { DUMP = 0x23 };
	KEYED_PAIR(0);

	for (int bad = 0; bad < 2; bad++) {
		struct { struct mlx5_wqe_ctrl_seg ctrl; struct mlx5_wqe_data_seg data; } wqe = {};

		mlx5dv_set_ctrl_seg(&wqe.ctrl, 0, DUMP, 0, a.qp->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, 2, 0, 0);
		mlx5dv_set_data_seg(&wqe.data, 8, a.mr->lkey + bad, (uintptr_t)a.buf);
		mlx5dv_wr_raw_wqe(start_batch(&a, bad, IBV_SEND_SIGNALED), &wqe);
		end_batch(&a);
		EXPECT_WC(a.scq, bad, bad ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS);
	}
	CHECK_EQ(query(&b).rq_psn, a.config.psn);
}

/* Direct verbs: WQEs built in the ring with mlx5dv.h's helpers, and CQEs parsed by hand. */
#include "cases.h"

#include "../../examples/direct/rings.h"

/* An end whose data path bypasses libmlx5. Its two halves differ only in their CQ. */
struct direct {
	struct end *end;
	struct rings send, recv;
	bool blueflame;
};

static struct direct take_over(struct end *e, bool blueflame)
{
	struct direct d = { e, .blueflame = blueflame };

	OK(rings_init(&d.send, e->qp, e->scq));
	OK(rings_init(&d.recv, e->qp, e->rcq));
	CHECK(d.send.qp.bf.size >= 256);
	return d;
}

static struct mlx5_cqe64 next_cqe(struct rings *r, int opcode, uint16_t counter)
{
	struct mlx5_cqe64 cqe;

	CHECK(wait_cqe(r, &cqe));
	if (mlx5dv_get_cqe_opcode(&cqe) != opcode)
		FAIL("WQE %u has CQE opcode %d and syndrome %#x, want opcode %d", counter,
		     mlx5dv_get_cqe_opcode(&cqe), ((struct mlx5_err_cqe *)&cqe)->syndrome, opcode);
	CHECK_EQ(be16toh(cqe.wqe_counter), counter);
	CHECK_EQ(be32toh(cqe.sop_drop_qpn) & 0xffffff, r->qpn);
	return cqe;
}

static void expect_syndrome(struct rings *r, uint16_t counter, int syndrome)
{
	struct mlx5_cqe64 cqe = next_cqe(r, MLX5_CQE_REQ_ERR, counter);

	CHECK_EQ(((struct mlx5_err_cqe *)&cqe)->syndrome, syndrome);
}

/* submit posts a WQE and returns the counter that its CQE will have. */
static uint16_t submit(struct direct *d, struct wqe *w, int opcode, uint32_t imm)
{
	uint16_t counter = d->send.sq_head;

	wqe_finish(w, &d->send, opcode, imm);
	ring_send(&d->send, w, d->blueflame);
	return counter;
}

static struct mlx5_cqe64 execute(struct direct *d, struct wqe *w, int opcode, uint32_t imm)
{
	struct mlx5_cqe64 cqe = next_cqe(&d->send, MLX5_CQE_REQ, submit(d, w, opcode, imm));

	CHECK_EQ(be32toh(cqe.sop_drop_qpn) >> 24, opcode);
	return cqe;
}

static struct mlx5_cqe64 received(struct direct *d, int opcode, uint32_t len)
{
	struct mlx5_cqe64 cqe = next_cqe(&d->recv, opcode, d->recv.rq_head - 1);

	CHECK_EQ(be32toh(cqe.byte_cnt), len);
	return cqe;
}

enum { LEN = 3000, IMM = 0x12345678 };

/* Returns a WQE that carries LEN fresh bytes from a, with b ready to receive. */
static struct wqe message(struct direct *a, struct direct *b, unsigned seed, uint32_t rkey)
{
	struct wqe w = {};

	fill(a->end->buf, LEN, seed);
	if (rkey)
		wqe_remote(&w, b->end->buf, rkey);
	else
		ring_recv(&b->recv, b->end->buf, LEN, b->end->mr->lkey);
	wqe_data(&w, a->end->buf, LEN, a->end->mr->lkey);
	return w;
}

static void sends_and_writes(struct direct *a, struct direct *b)
{
	static const struct {
		int opcode, cqe;
		bool remote, imm;
	} kinds[] = {
		{ MLX5_OPCODE_SEND, MLX5_CQE_RESP_SEND },
		{ MLX5_OPCODE_SEND_IMM, MLX5_CQE_RESP_SEND_IMM, .imm = true },
		{ MLX5_OPCODE_RDMA_WRITE, .remote = true },
		{ MLX5_OPCODE_RDMA_WRITE_IMM, MLX5_CQE_RESP_WR_IMM, .remote = true, .imm = true },
	};

	for (size_t k = 0; k < COUNT(kinds); k++) {
		struct wqe w = message(a, b, k, kinds[k].remote ? b->end->mr->rkey : 0);

		if (kinds[k].remote && kinds[k].imm)
			ring_recv(&b->recv, NULL, 0, MLX5_INVALID_LKEY);
		execute(a, &w, kinds[k].opcode, kinds[k].imm ? IMM : 0);
		if (kinds[k].cqe) {
			struct mlx5_cqe64 cqe = received(b, kinds[k].cqe, LEN);

			CHECK(!kinds[k].imm || be32toh(cqe.imm_inval_pkey) == IMM);
		}
		CHECK_FILLED(b->end->buf, LEN, k);
	}
}

static uint64_t atomic(struct direct *a, struct end *b, int opcode, uint64_t swap_add, uint64_t compare)
{
	struct wqe w = {};

	wqe_remote(&w, b->buf, b->mr->rkey);
	*(struct mlx5_wqe_atomic_seg *)wqe_add(&w, 16) = (struct mlx5_wqe_atomic_seg){ htobe64(swap_add), htobe64(compare) };
	wqe_data(&w, a->end->buf, 8, a->end->mr->lkey);
	execute(a, &w, opcode, 0);
	return *(uint64_t *)a->end->buf;
}

static void reads_and_atomics(struct direct *a, struct end *b)
{
	struct wqe w = {};

	fill(b->buf, LEN, 9);
	wqe_remote(&w, b->buf, b->mr->rkey);
	wqe_data(&w, a->end->buf, LEN, a->end->mr->lkey);
	CHECK_EQ(be32toh(execute(a, &w, MLX5_OPCODE_RDMA_READ, 0).byte_cnt), LEN);
	CHECK_FILLED(a->end->buf, LEN, 9);

	*(uint64_t *)b->buf = 40;
	CHECK_EQ(atomic(a, b, MLX5_OPCODE_ATOMIC_FA, 2, 0), 40);
	CHECK_EQ(atomic(a, b, MLX5_OPCODE_ATOMIC_CS, 7, 41), 42);
	CHECK_EQ(atomic(a, b, MLX5_OPCODE_ATOMIC_CS, 7, 42), 42);
	CHECK_EQ(*(uint64_t *)b->buf, 7);
}

/* b binds a window with a UMR; a writes through it, then closes it with a SEND. */
static void windows(struct direct *a, struct direct *b)
{
	struct ibv_mr *mr = CHECK(ibv_reg_mr(b->end->pd, b->end->buf, LEN, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
	struct ibv_mw *mw = CHECK(ibv_alloc_mw(b->end->pd, IBV_MW_TYPE_2));
	uint32_t rkey = ibv_inc_rkey(mw->rkey);
	struct wqe w = {};
	struct mlx5_wqe_umr_ctrl_seg *ctrl = wqe_add(&w, sizeof(*ctrl));
	struct mlx5_wqe_mkey_context_seg *key = wqe_add(&w, sizeof(*key));
	struct mlx5_wqe_umr_klm_seg *klm = wqe_add(&w, 64);

	ctrl->flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE | MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE |
		      MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET;
	ctrl->klm_octowords = htobe16(4);
	ctrl->mkey_mask = htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY |
				  MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN | MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN |
				  MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR | MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE);
	key->access_flags = MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE;
	key->qpn_mkey = htobe32(b->send.qpn << 8 | (rkey & 0xff));
	key->start_addr = htobe64((uintptr_t)mr->addr);
	key->len = htobe64(LEN);
	*klm = (struct mlx5_wqe_umr_klm_seg){ htobe32(LEN), htobe32(mr->lkey), key->start_addr };
	execute(b, &w, MLX5_OPCODE_UMR, mw->rkey);

	w = message(a, b, 20, rkey);
	execute(a, &w, MLX5_OPCODE_RDMA_WRITE, 0);
	CHECK_FILLED(b->end->buf, LEN, 20);

	w = message(a, b, 21, 0);
	execute(a, &w, MLX5_OPCODE_SEND_INVAL, rkey);
	CHECK_EQ(be32toh(received(b, MLX5_CQE_RESP_SEND_INV, LEN).imm_inval_pkey), rkey);

	w = message(a, b, 22, rkey);
	expect_syndrome(&a->send, submit(a, &w, MLX5_OPCODE_RDMA_WRITE, 0), MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	CHECK_FILLED(b->end->buf, LEN, 21);
}

static void opcodes(bool blueflame)
{
	PAIR();
	struct direct da = take_over(&a, blueflame), db = take_over(&b, blueflame);

	execute(&da, &(struct wqe){}, MLX5_OPCODE_NOP, 0);
	sends_and_writes(&da, &db);
	reads_and_atomics(&da, &b);
	windows(&da, &db);
}

CASE(doorbell) { opcodes(false); }
CASE(blueflame) { opcodes(true); }

/* WQEs of up to 16 blocks start all round the ring, until its 16-bit counter has wrapped. */
CASE(wrap)
{
	enum { MOST_INLINE = 1024 - 16 - 16 - 4, PIECE = 7 };
	PAIR(.depth = 64, .cqe = 7);
	struct direct d = take_over(&a, true);

	for (unsigned i = 0, blocks = 0; blocks < 66000; i++) {
		struct wqe w = {};
		uint32_t len = i % 4 ? MOST_INLINE - i % 401 : (1 + i / 4 % 30) * PIECE;

		fill(a.buf, len, i);
		wqe_remote(&w, b.buf, b.mr->rkey);
		if (i % 4)
			wqe_inline(&w, a.buf, len);
		else
			for (uint32_t at = 0; at < len; at += PIECE)
				wqe_data(&w, a.buf + at, PIECE, a.mr->lkey);
		execute(&d, &w, MLX5_OPCODE_RDMA_WRITE, 0);
		CHECK_FILLED(b.buf, len, i);
		blocks += (w.units + 3) / 4;
	}
}

/* A short message arrives inside its CQE, and the buffer is left alone. */
CASE(scatter)
{
	enum { SHORT = 32 };
	PAIR();
	struct direct da = take_over(&a, false), db = take_over(&b, false);
	struct wqe w = {};

	fill(a.buf, SHORT, 1);
	ring_recv(&db.recv, b.buf, LEN, b.mr->lkey);
	wqe_inline(&w, a.buf, SHORT);
	execute(&da, &w, MLX5_OPCODE_SEND, 0);

	struct mlx5_cqe64 cqe = received(&db, MLX5_CQE_RESP_SEND, SHORT);

	CHECK(cqe.op_own & MLX5_INLINE_SCATTER_32);
	CHECK_FILLED((uint8_t *)&cqe, SHORT, 1);
	CHECK_ZERO(b.buf, SHORT);
}

/* A padded entry of 128 bytes holds 64 of data before its CQE, on either side. */
CASE(scatter_to_wide_cqes)
{
	enum { WIDE = 64 };
	struct end e = open_end(0, CONFIG(.sig_all = 1));
	struct mlx5dv_cq_init_attr wide = {
		MLX5DV_CQ_INIT_ATTR_MASK_FLAGS | MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE, .flags = MLX5DV_CQ_INIT_ATTR_FLAGS_CQE_PAD, .cqe_size = 128,
	};

	e.scq = ibv_cq_ex_to_cq(CHECK(mlx5dv_create_cq(e.ctx, &(struct ibv_cq_init_attr_ex){ .cqe = 8 }, &wide)));
	e.rcq = ibv_cq_ex_to_cq(CHECK(mlx5dv_create_cq(e.ctx, &(struct ibv_cq_init_attr_ex){ .cqe = 8 }, &wide)));

	struct ibv_qp_init_attr init = qp_init_attr(&e);

	replace_qp(&e, ibv_create_qp(e.pd, &init));
	connect_to(&e, address_of(&e));

	struct direct d = take_over(&e, false);
	struct wqe read = {}, send = {};
	uint8_t *sink = e.buf + PAGE;

	fill(e.buf, WIDE, 1);
	wqe_remote(&read, e.buf, e.mr->rkey);
	wqe_data(&read, sink, WIDE, e.mr->lkey);
	CHECK(execute(&d, &read, MLX5_OPCODE_RDMA_READ, 0).op_own & MLX5_INLINE_SCATTER_64);
	CHECK_FILLED(d.send.cq.buf, WIDE, 1);

	ring_recv(&d.recv, sink, LEN, e.mr->lkey);
	wqe_data(&send, e.buf, WIDE, e.mr->lkey);
	execute(&d, &send, MLX5_OPCODE_SEND, 0);
	CHECK(received(&d, MLX5_CQE_RESP_SEND, WIDE).op_own & MLX5_INLINE_SCATTER_64);
	CHECK_FILLED(d.recv.cq.buf, WIDE, 1);
	CHECK_ZERO(sink, WIDE);
}

static struct end sibling(struct end e)
{
	e.scq = e.rcq = CHECK(ibv_create_cq(e.ctx, 8, NULL, NULL, 0));

	struct ibv_qp_init_attr init = qp_init_attr(&e);

	e.qp = CHECK(ibv_create_qp(e.pd, &init));
	return e;
}

/* A QP beside a broken one, with the same context and doorbell register, must go on working. */
static void check_neighbour(struct end *a, struct end *b)
{
	struct end a2 = sibling(*a), b2 = sibling(*b);

	join(&a2, &b2);
	fill(a->buf, LEN, 5);
	POST(&a2, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(a, 0, LEN), .to = remote_of(b, 0));
	EXPECT_OK(a2.scq, 1);
	CHECK_FILLED(b->buf, LEN, 5);
}

/* Posts an inline WRITE of 8 bytes, whose size is 3, with these fields in place of the right ones. */
static void spoil(int opcode, int ds, uint32_t inline_length)
{
	PAIR();
	struct direct d = take_over(&a, false);
	struct wqe w = {};

	wqe_remote(&w, b.buf, b.mr->rkey);
	wqe_inline(&w, "12345678", 8);
	*(uint32_t *)(w.bytes + 32) = htobe32(MLX5_INLINE_SEG | inline_length);
	wqe_finish(&w, &d.send, opcode, 0);
	w.ctrl.qpn_ds = htobe32(d.send.qpn << 8 | ds);
	ring_send(&d.send, &w, false);

	expect_syndrome(&d.send, 0, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
	CHECK_EQ(query(&a).qp_state, IBV_QPS_ERR);
	CHECK_EQ(query(&b).qp_state, IBV_QPS_RTS);
	CHECK_ZERO(b.buf, 8);
	check_neighbour(&a, &b);
}

CASE(unknown_opcode) { spoil(0x7e, 3, 8); }
CASE(size_zero) { spoil(MLX5_OPCODE_RDMA_WRITE, 0, 8); }
CASE(too_small) { spoil(MLX5_OPCODE_RDMA_WRITE, 1, 8); }
CASE(too_large) { spoil(MLX5_OPCODE_RDMA_WRITE, 65, 8); }
CASE(overrun) { spoil(MLX5_OPCODE_RDMA_WRITE, 3, 13); }
CASE(inline_read) { spoil(MLX5_OPCODE_RDMA_READ, 3, 8); }

/* The record claims more blocks than the ring has. */
CASE(wild_record)
{
	PAIR();
	struct direct d = take_over(&a, false);
	struct wqe w = {};

	wqe_finish(&w, &d.send, MLX5_OPCODE_NOP, 0);
	d.send.sq_head = 0x7654;
	ring_doorbell(&d.send, &w, 1);
	UNTIL(query(&a).qp_state == IBV_QPS_ERR);
	CHECK_EQ(query(&b).qp_state, IBV_QPS_RTS);
	check_neighbour(&a, &b);
}

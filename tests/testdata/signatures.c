/* Block signatures. One end has a plain region, so the test sees the bytes that cross the wire. */
#include "cases.h"
#include "keys.h"

enum { BLOCKS = 40, BLOCK = 512, DIF = 8, DATA = BLOCKS * BLOCK, WIRE = BLOCKS * (BLOCK + DIF), FAR = 1 << 20 };
enum { APP_TAG = 0x1234, REF_TAG = 0x00abcdef, SIGNED = MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE };

static struct mlx5dv_sig_t10dif t10 = { MLX5DV_SIG_T10DIF_CRC, 0, APP_TAG, REF_TAG, MLX5DV_SIG_T10DIF_FLAG_REF_REMAP };
static struct mlx5dv_sig_crc iscsi = { MLX5DV_SIG_CRC_TYPE_CRC32C, 0xffffffff };
static struct mlx5dv_sig_block_domain
	dif = { MLX5DV_SIG_TYPE_T10DIF, { .dif = &t10 }, MLX5DV_BLOCK_SIZE_512 },
	crc = { MLX5DV_SIG_TYPE_CRC, { .crc = &iscsi }, MLX5DV_BLOCK_SIZE_4096 };
static struct mlx5dv_sig_block_attr
	dif_on_wire = { .wire = &dif, .check_mask = 0xff },
	dif_in_memory = { .mem = &dif, .check_mask = 0xff },
	dif_to_crc = { .mem = &dif, .wire = &crc, .check_mask = 0xff };

static uint16_t crc_t10(const uint8_t *p, size_t n)
{
	uint16_t sum = 0;

	while (n--) {
		sum ^= *p++ << 8;
		for (int bit = 0; bit < 8; bit++)
			sum = sum << 1 ^ (sum & 0x8000 ? 0x8bb7 : 0);
	}
	return sum;
}

static uint32_t crc32c(const uint8_t *p, size_t n)
{
	uint32_t sum = ~0u;

	while (n--) {
		sum ^= *p++;
		for (int bit = 0; bit < 8; bit++)
			sum = sum >> 1 ^ (sum & 1 ? 0x82f63b78 : 0);
	}
	return ~sum;
}

/* with_dif writes the pattern of seed 1, with a DIF after each block. */
static uint8_t *with_dif(uint8_t *out)
{
	static uint8_t data[DATA];

	CHECK_EQ(crc_t10((const uint8_t *)"123456789", 9), 0xd0db);
	fill(data, DATA, 1);
	for (int i = 0; i < BLOCKS; i++) {
		uint8_t *block = memcpy(out + i * (BLOCK + DIF), data + i * BLOCK, BLOCK);
		uint64_t field = htobe64((uint64_t)crc_t10(block, BLOCK) << 48 | (uint64_t)APP_TAG << 32 | (REF_TAG + i));

		memcpy(block + BLOCK, &field, DIF);
	}
	return out;
}

static struct mlx5dv_mkey_err check_key(struct mlx5dv_mkey *key)
{
	struct mlx5dv_mkey_err err;

	OK(mlx5dv_mkey_check(key, &err));
	return err;
}

CASE(signatures_are_added_on_the_way_out)
{
	KEYED_PAIR(0);
	struct mlx5dv_mkey *key = new_key(&a, SIGNED);

	fill(a.buf, DATA, 1);
	CONFIGURE(&a, key, .list = { sge_of(&a, 0, 700), sge_of(&a, 700, DATA - 700) }, .signatures = &dif_on_wire);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = through(key, 0, WIRE), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	POST(&b, IBV_WR_RDMA_READ, .id = 2, .sge = sge_of(&b, FAR, WIRE), .to = { 0, key->rkey });
	EXPECT_OK(b.scq, 2);
	OK(memcmp(b.buf, with_dif(b.buf + 2 * FAR), WIRE));
	OK(memcmp(b.buf, b.buf + FAR, WIRE));
}

CASE(signatures_are_checked_and_stripped_on_the_way_in)
{
	enum { BAD = 17 };
	const int wrong_byte[] = { -1, BLOCK, BLOCK + 3, BLOCK + 7, -1 };
	const int type[] = { MLX5DV_MKEY_NO_ERR, MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD, MLX5DV_MKEY_SIG_BLOCK_BAD_APPTAG,
			     MLX5DV_MKEY_SIG_BLOCK_BAD_REFTAG, MLX5DV_MKEY_NO_ERR };
	KEYED_PAIR(0);
	struct mlx5dv_mkey *key = new_key(&a, SIGNED);

	for (int i = 0; i < 2 * COUNT(type); i++) {
		int n = i / 2;

		memset(a.buf, 0, WIRE);
		with_dif(b.buf);
		if (wrong_byte[n] >= 0)
			b.buf[BAD * (BLOCK + DIF) + wrong_byte[n]] ^= 1;
		CONFIGURE(&a, key, .list = { sge_of(&a, 0, DATA) }, .signatures = &dif_on_wire);
		if (i % 2) {
			POST(&a, IBV_WR_RDMA_READ, .id = i, .sge = through(key, 0, WIRE), .to = remote_of(&b, 0));
			EXPECT_OK(a.scq, i);
		} else {
			ROUND_TRIP(&a);
			post_recv(&a, i, through(key, 0, WIRE));
			POST(&b, IBV_WR_SEND, .id = i, .sge = sge_of(&b, 0, WIRE));
			EXPECT_OK(b.scq, i);
			CHECK_EQ(EXPECT_OK(a.rcq, i).byte_len, WIRE);
		}
		CHECK_FILLED(a.buf, DATA, 1);
		CHECK_ZERO(a.buf + DATA, WIRE - DATA);

		struct mlx5dv_mkey_err err = check_key(key);

		CHECK_EQ(err.err_type, type[n]);
		if (type[n] != MLX5DV_MKEY_NO_ERR)
			CHECK_EQ(err.err.sig.offset / (BLOCK + DIF), BAD);
		if (type[n] == MLX5DV_MKEY_SIG_BLOCK_BAD_REFTAG) {
			CHECK_EQ(err.err.sig.expected_value, REF_TAG + BAD);
			CHECK_EQ(err.err.sig.actual_value, (REF_TAG + BAD) ^ 1);
		}
	}
}

CASE(the_two_domains_may_have_different_blocks)
{
	enum { BIG = 4096, COUNTED = DATA / BIG * (BIG + 4) };
	KEYED_PAIR(0);
	struct mlx5dv_mkey *key = new_key(&a, SIGNED);
	uint8_t data[DATA];

	CHECK_EQ(crc32c((const uint8_t *)"123456789", 9), 0xe3069283);
	fill(data, DATA, 1);
	with_dif(a.buf);
	CONFIGURE(&a, key, .list = { sge_of(&a, 0, WIRE) }, .signatures = &dif_to_crc);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = through(key, 0, COUNTED), .to = remote_of(&b, 0));
	CONFIGURE(&a, key, .list = { sge_of(&a, FAR, WIRE) }, .signatures = &dif_to_crc);
	POST(&a, IBV_WR_RDMA_READ, .id = 2, .sge = through(key, 0, COUNTED), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(a.scq, 2);
	for (int i = 0; i < DATA / BIG; i++) {
		OK(memcmp(b.buf + i * (BIG + 4), data + i * BIG, BIG));
		OK(memcmp(b.buf + i * (BIG + 4) + BIG, &(uint32_t){ htole32(crc32c(data + i * BIG, BIG)) }, 4));
	}
	OK(memcmp(a.buf, a.buf + FAR, WIRE));
	CHECK_EQ(check_key(key).err_type, MLX5DV_MKEY_NO_ERR);
}

CASE(pipelining_stops_before_the_response_to_bad_data)
{
	enum { TRANSFER = 1, GOOD, OTHER, SORRY };
	KEYED_PAIR(MLX5DV_QP_CREATE_SIG_PIPELINING);
	struct mlx5dv_mkey *key = new_key(&a, SIGNED);

	for (int bad = 0; bad < 3; bad++) {
		with_dif(a.buf)[3000] ^= bad;
		post_recv(&b, 0, sge_of(&b, FAR, 8));
		post_recv(&b, 0, sge_of(&b, FAR, 8));
		CONFIGURE(&a, key, .list = { sge_of(&a, 0, WIRE) }, .signatures = &dif_in_memory);
		POST(&a, IBV_WR_RDMA_WRITE, .id = TRANSFER, .sge = through(key, 0, DATA), .to = remote_of(&b, 0));
		POST(&a, IBV_WR_SEND_WITH_IMM, .id = GOOD, .imm = GOOD, .flags = IBV_SEND_FENCE);
		POST(&a, IBV_WR_SEND_WITH_IMM, .id = OTHER, .imm = OTHER);
		EXPECT_OK(a.scq, TRANSFER);
		CHECK_EQ(check_key(key).err_type, bad ? MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD : MLX5DV_MKEY_NO_ERR);
		if (bad) {
			EXPECT_ASYNC(a.ctx, IBV_EVENT_SQ_DRAINED);
			EXPECT_EMPTY(b.rcq);
			POST(&a, IBV_WR_SEND_WITH_IMM, .id = SORRY, .imm = SORRY);
			CHECK_EQ(mlx5dv_qp_cancel_posted_send_wrs(mlx5dv_qp_ex_from_ibv_qp_ex(ibv_qp_to_qp_ex(a.qp)), GOOD), 1);
			OK(modify(&a, (struct ibv_qp_attr){ .cur_qp_state = IBV_QPS_SQD }, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_CUR_STATE));
		}
		CHECK_EQ(be32toh(EXPECT_OK(b.rcq, 0).imm_data), bad ? OTHER : GOOD);
		CHECK_EQ(be32toh(EXPECT_OK(b.rcq, 0).imm_data), bad ? SORRY : OTHER);
		for (int id = GOOD; id <= (bad ? SORRY : OTHER); id++)
			EXPECT_OK(a.scq, id);
	}
}

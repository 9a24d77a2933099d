/* Clients that check their work and repeat it until SIGTERM. Each prints its PID once it has blocked that. */
#include "many.h"
#include "../../testdata/cm.h"
#include "../../testdata/keys.h"
#include <fcntl.h>
#include <signal.h>

static int terminated(void)
{
	sigset_t pending;

	OK(sigpending(&pending));
	return sigismember(&pending, SIGTERM);
}

/* repeat does one more round after SIGTERM, to show that the client still can. */
static void repeat(void (*round)(unsigned number))
{
	unsigned number = 0;
	sigset_t term;

	/* A handler would interrupt the polls. */
	OK(sigemptyset(&term) || sigaddset(&term, SIGTERM) || sigprocmask(SIG_BLOCK, &term, NULL));
	printf("pid %d\n", getpid());
	round(number++);
	puts("working");
	while (!terminated())
		round(number++);
	round(number);
}

/* ---- Long messages, so that a signal finds one in flight ---- */

static void stream(unsigned number)
{
	enum { SIZE = 256 << 10 };
	static struct end a, b;

	if (number == 0) {
		a = open_end(0, CONFIG());
		b = open_end(0, CONFIG());
		join(&a, &b);
	}
	fill(a.buf, SIZE, number);
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, SIZE), .to = remote_of(&b, 0));
	POST(&a, IBV_WR_RDMA_READ, .id = 2, .sge = sge_of(&a, SIZE, SIZE), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(a.scq, 2);
	CHECK_FILLED(a.buf + SIZE, SIZE, number);
}

CASE(streams)
{
	repeat(stream);
}

/* ---- The same on many QPs, so that a death leaves more in flight than the card sends in one step ---- */

static void stream_on_many(unsigned number)
{
	enum { QPS = 48, SIZE = 512 << 10 };
	static struct end e, *ends;

	if (number == 0) {
		e = open_end(0, CONFIG(.size = 2 * SIZE, .depth = 1, .mtu = IBV_MTU_4096));
		ends = many_ends(&e, QPS);
	}
	/* Only the start changes, so that nearly all the time goes to the transfers. */
	fill(e.buf, PAGE, number);
	for (int i = 0; i < QPS; i++) {
		if (number % 3 == 2)
			POST(&ends[i], IBV_WR_RDMA_READ, .id = i, .sge = sge_of(&e, SIZE, SIZE), .to = remote_of(&e, 0));
		else
			POST(&ends[i], IBV_WR_RDMA_WRITE, .id = i, .sge = sge_of(&e, 0, SIZE), .to = remote_of(&e, SIZE));
	}
	expect_each(e.scq, QPS, IBV_WC_SUCCESS);
	CHECK_FILLED(e.buf + SIZE, PAGE, number);
}

CASE(streams_on_many)
{
	repeat(stream_on_many);
}

/* ---- Every object made and destroyed, so that a signal finds a verb under way ---- */

static void churn(unsigned number)
{
	traffic();
}

CASE(churns)
{
	repeat(churn);
}

/* ---- Keys within keys, and signatures that are added on the way out and checked on the way back ---- */

static void configure_keys(unsigned number)
{
	enum { BLOCKS = 256, DATA = BLOCKS * 512, WIRE = BLOCKS * 516, BACK = 1 << 20 };
	static struct end a, b;

	if (number == 0) {
		a = open_keyed(0, 0);
		b = open_keyed(0, 0);
		join(&a, &b);
	}
	struct mlx5dv_mkey *inner = new_key(&a, 0), *outer = new_key(&a, MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE);
	struct mlx5dv_sig_crc crc = { MLX5DV_SIG_CRC_TYPE_CRC32 };
	struct mlx5dv_sig_block_domain wire = { MLX5DV_SIG_TYPE_CRC, { .crc = &crc }, MLX5DV_BLOCK_SIZE_512 };
	struct mlx5dv_sig_block_attr signatures = { .wire = &wire, .check_mask = 0xff };
	struct mlx5dv_mkey_err err;

	fill(a.buf, DATA, number);
	CONFIGURE(&a, outer, .list = { through(inner, 0, DATA) }, .signatures = &signatures);
	CONFIGURE(&a, inner, .list = { sge_of(&a, 0, 1000), sge_of(&a, 1000, DATA - 1000) });
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = through(outer, 0, WIRE), .to = remote_of(&b, 0));
	CONFIGURE(&a, inner, .list = { sge_of(&a, BACK, DATA) });
	POST(&a, IBV_WR_RDMA_READ, .id = 2, .sge = through(outer, 0, WIRE), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(a.scq, 2);
	CHECK_FILLED(a.buf + BACK, DATA, number);
	OK(mlx5dv_mkey_check(outer, &err));
	CHECK_EQ(err.err_type, MLX5DV_MKEY_NO_ERR);
	OK(mlx5dv_destroy_mkey(outer));
	OK(mlx5dv_destroy_mkey(inner));
}

CASE(configures_keys)
{
	repeat(configure_keys);
}

/* ---- Connections made and broken through rdma_cm ---- */

static void drop(struct rdma_cm_id *id)
{
	if (id->qp)
		rdma_destroy_qp(id);
	OK(rdma_destroy_id(id));
}

static void call(unsigned number)
{
	struct rdma_cm_id *listener = listening(new_id(), "127.0.0.1", 0), *client = caller("127.0.0.1", port_of(listener));
	struct rdma_cm_id *server = connect_both(listener, client);
	struct rdma_event_channel *channels[] = { listener->channel, client->channel };
	static uint8_t sent[64], got[sizeof(sent)];
	struct ibv_mr *mr = CHECK(rdma_reg_msgs(server, got, sizeof(got)));

	fill(sent, sizeof(sent), number);
	OK(rdma_post_recv(server, NULL, got, sizeof(got), mr));
	OK(rdma_post_send(client, NULL, sent, sizeof(sent), NULL, IBV_SEND_INLINE));
	EXPECT_OK(client->send_cq, 0);
	EXPECT_OK(server->recv_cq, 0);
	CHECK_FILLED(got, sizeof(got), number);
	OK(rdma_dereg_mr(mr));

	OK(rdma_disconnect(client));
	EXPECT_EVENT(server, DISCONNECTED);
	OK(rdma_disconnect(server));
	drop(client);
	drop(server);
	drop(listener);
	for (int i = 0; i < COUNT(channels); i++)
		rdma_destroy_event_channel(channels[i]);
}

CASE(connects)
{
	repeat(call);
}

/* ---- Brings to their bounds the daemon's packet buffers, and its memory of dead keys and QPs ---- */

enum { REMEMBERED = 5000 };

/* For a guest, whose kernel reuses the keys of regions. */
CASE(spends_keys)
{
	struct end a = open_end(0, CONFIG());

	for (int i = 0; i < REMEMBERED; i++)
		OK(ibv_dealloc_mw(CHECK(ibv_alloc_mw(a.pd, IBV_MW_TYPE_1))));
}

CASE(warms_up)
{
	enum { SIZE = 8 << 20 };
	PAIR(.size = SIZE);

	for (int i = 0; i < REMEMBERED; i++) {
		struct ibv_qp_init_attr attr = qp_init_attr(&a);

		OK(ibv_destroy_qp(CHECK(ibv_create_qp(a.pd, &attr))));
		OK(ibv_dereg_mr(CHECK(ibv_reg_mr(a.pd, a.buf, PAGE, 0))));
	}
	POST(&a, IBV_WR_RDMA_WRITE, .id = 1, .sge = sge_of(&a, 0, SIZE), .to = remote_of(&b, 0));
	POST(&b, IBV_WR_RDMA_WRITE, .id = 2, .sge = sge_of(&b, 0, SIZE), .to = remote_of(&a, 0));
	EXPECT_OK(a.scq, 1);
	EXPECT_OK(b.scq, 2);
}

/* ---- The client that must notice none of this. The size of the file "progress" counts its messages. ---- */

static void stand_by(unsigned number)
{
	static struct end a, b;
	static int progress;

	if (number == 0) {
		a = open_end(0, CONFIG());
		b = open_end(0, CONFIG());
		join(&a, &b);
		CHECK((progress = creat("progress", 0644)) >= 0);
	}
	transfer(&a, &b, number);
	OK(ftruncate(progress, number + 1));
}

CASE(stands_by)
{
	repeat(stand_by);
}

/* Requests that fail for what one end gave rdma_connect or rdma_accept. */
#include "cases.h"
#include "cm.h"

#define PARAM(...) (&(struct rdma_conn_param){ \
	.responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7, __VA_ARGS__ })

static struct rdma_cm_id *client, *server;

static void connect_with(struct rdma_conn_param *connect, struct rdma_conn_param *accept)
{
	struct rdma_cm_id *listener = listening(new_id(), "127.0.0.1", 1);

	client = caller("127.0.0.1", port_of(listener));
	OK(rdma_connect(client, connect));
	server = with_qp(EXPECT_EVENT(listener, CONNECT_REQUEST).id);
	OK(rdma_accept(server, accept));
	EXPECT_EVENT(client, ESTABLISHED);
	EXPECT_EVENT(server, ESTABLISHED);
}

static void send_fails(struct rdma_cm_id *from, enum ibv_wc_status want)
{
	OK(rdma_post_send(from, NULL, "x", 1, NULL, IBV_SEND_INLINE));
	EXPECT_WC(from->send_cq, 0, want);
}

static void read_fails(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
	uint8_t *buf = map(PAGE, PROT_READ | PROT_WRITE);
	uint32_t rkey = CHECK(rdma_reg_read(to, buf, PAGE))->rkey;

	OK(rdma_post_read(from, NULL, buf, 8, CHECK(rdma_reg_msgs(from, buf, PAGE)), 0, (uintptr_t)buf, rkey));
	EXPECT_WC(from->send_cq, 0, IBV_WC_REM_INV_REQ_ERR);
}

CASE(client_meets_rnr)
{
	connect_with(PARAM(), PARAM(.rnr_retry_count = 0));
	send_fails(client, IBV_WC_RNR_RETRY_EXC_ERR);
}

CASE(server_meets_rnr)
{
	connect_with(PARAM(.rnr_retry_count = 0), PARAM());
	send_fails(server, IBV_WC_RNR_RETRY_EXC_ERR);
}

CASE(client_may_not_read)
{
	connect_with(PARAM(.initiator_depth = 0), PARAM());
	read_fails(client, server);
}

CASE(server_may_not_read)
{
	connect_with(PARAM(), PARAM(.initiator_depth = 0));
	read_fails(server, client);
}

CASE(server_has_no_depth)
{
	connect_with(PARAM(), PARAM(.responder_resources = 0));
	read_fails(client, server);
}

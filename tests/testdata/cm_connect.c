/* Connections through librdmacm, from the request to time-wait. */
#include "cases.h"
#include "cm.h"
#include <signal.h>
#include <sys/wait.h>

#define HOST "127.0.0.1"
#define LISTENER() listening(new_id(), HOST, 0)

#define CHECK_PRIVATE(event, len, used, seed) ({ \
	struct rdma_conn_param *param_ = &(event).param.conn; \
	CHECK_EQ(param_->private_data_len, len); \
	CHECK_FILLED(param_->private_data, used, seed); \
	CHECK_ZERO(param_->private_data + used, len - used); \
})

static void *private_data(unsigned seed)
{
	uint8_t *data = malloc(255);

	fill(data, 255, seed);
	return data;
}

CASE(parameters_cross_over)
{
	struct rdma_cm_id *listener = LISTENER(), *client = caller(HOST, port_of(listener));
	struct rdma_conn_param ask = {
		private_data(1), 57, .responder_resources = 4, .initiator_depth = 8, .retry_count = 5, .rnr_retry_count = 1,
	};
	struct rdma_conn_param answer = { private_data(2), 20, .responder_resources = 6, .initiator_depth = 2, .rnr_retry_count = 3 };

	FAILS(rdma_connect(client, &ask), EINVAL);
	ask.private_data_len = 10;
	OK(rdma_connect(client, &ask));
	struct rdma_cm_event request = EXPECT_EVENT(listener, CONNECT_REQUEST);

	CHECK(request.listen_id == listener);
	CHECK_PRIVATE(request, 56, 10, 1);
	CHECK_EQ(request.param.conn.responder_resources, 8);
	CHECK_EQ(request.param.conn.initiator_depth, 4);
	CHECK_EQ(request.param.conn.qp_num, client->qp->qp_num);

	OK(rdma_accept(with_qp(request.id), &answer));
	struct rdma_cm_event reply = EXPECT_EVENT(client, ESTABLISHED);

	CHECK_PRIVATE(reply, 196, 20, 2);
	CHECK_EQ(EXPECT_EVENT(listener, ESTABLISHED).param.conn.private_data_len, 0);

	struct ibv_qp_attr c = attr_of(client->qp), s = attr_of(request.id->qp);

	CHECK(c.rnr_retry == 3 && s.rnr_retry == 1);
	CHECK(c.retry_cnt == 5 && s.retry_cnt == 5);
	CHECK(c.max_rd_atomic >= 6 && c.max_dest_rd_atomic == 2 && s.max_rd_atomic == 2 && s.max_dest_rd_atomic >= 6);
	CHECK(c.path_mtu == IBV_MTU_4096 && s.path_mtu == IBV_MTU_4096);
}

CASE(reject_is_reason_28)
{
	struct rdma_cm_id *listener = LISTENER(), *client = caller(HOST, port_of(listener));

	OK(rdma_connect(client, NULL));
	struct rdma_cm_id *server = EXPECT_EVENT(listener, CONNECT_REQUEST).id;

	FAILS(rdma_reject(server, private_data(3), 149), EINVAL);
	OK(rdma_reject(server, private_data(3), 9));
	struct rdma_cm_event event = EXPECT_EVENT(client, REJECTED);

	CHECK_EQ(event.status, 28);
	CHECK_PRIVATE(event, 148, 9, 3);
}

CASE(closing_rejects_what_is_unanswered)
{
	struct rdma_cm_id *listener = LISTENER(), *seen = caller(HOST, port_of(listener)), *unseen = caller(HOST, port_of(listener));

	OK(rdma_connect(seen, NULL));
	OK(rdma_destroy_id(EXPECT_EVENT(listener, CONNECT_REQUEST).id));
	CHECK_EQ(EXPECT_EVENT(seen, REJECTED).status, 28);

	struct rdma_event_channel *channel = listener->channel;

	OK(rdma_connect(unseen, NULL));
	CHECK(readable(channel->fd, DEADLINE_S));
	OK(rdma_destroy_id(listener));
	CHECK(!readable(channel->fd, 0));
	CHECK_EQ(EXPECT_EVENT(unseen, REJECTED).status, 28);
}

CASE(full_backlog_delays_and_loses_nothing)
{
	struct rdma_cm_id *listener = listening(new_id(), HOST, 1), *clients[3];

	for (int i = 0; i < COUNT(clients); i++)
		OK(rdma_connect(clients[i] = caller(HOST, port_of(listener)), NULL));
	for (int i = 0; i < COUNT(clients); i++)
		OK(rdma_accept(with_qp(EXPECT_EVENT(listener, CONNECT_REQUEST).id), NULL));
	for (int i = 0; i < COUNT(clients); i++)
		EXPECT_EVENT(clients[i], ESTABLISHED);
}

CASE(disconnect_flushes_and_ends_in_time_wait)
{
	struct rdma_cm_id *listener = LISTENER(), *client = new_id();
	static char buf[8];

	SET(client, RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t, 14);
	struct rdma_cm_id *server = connect_both(listener, with_qp(routed(resolved(client, HOST, port_of(listener)))));

	CHECK(attr_of(client->qp).timeout == 14 && attr_of(server->qp).timeout == 14);
	OK(rdma_post_recv(server, NULL, buf, sizeof(buf), CHECK(rdma_reg_msgs(server, buf, sizeof(buf)))));
	OK(rdma_disconnect(client));
	EXPECT_EVENT(server, DISCONNECTED);
	CHECK_EQ(attr_of(server->qp).qp_state, IBV_QPS_RTS);
	OK(rdma_disconnect(server));
	EXPECT_WC(server->recv_cq, 0, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(EXPECT_EVENT(client, DISCONNECTED).status, 0);
	EXPECT_EVENT(client, TIMEWAIT_EXIT);
	EXPECT_EVENT(server, TIMEWAIT_EXIT);
}

CASE(killed_peer_disconnects)
{
	int ports[2], port;

	OK(pipe(ports));
	pid_t child = fork();

	if (child == 0) {
		CHECK_EQ(read(ports[0], &port, sizeof(port)), sizeof(port));
		struct rdma_cm_id *client = caller(HOST, port);

		OK(rdma_connect(client, NULL));
		EXPECT_EVENT(client, ESTABLISHED);
		sleep(DEADLINE_S);
		exit(1);
	}
	struct rdma_cm_id *listener = LISTENER();

	CHECK_EQ(write(ports[1], &(int){ port_of(listener) }, sizeof(int)), sizeof(int));
	OK(rdma_accept(with_qp(EXPECT_EVENT(listener, CONNECT_REQUEST).id), NULL));
	EXPECT_EVENT(listener, ESTABLISHED);
	OK(kill(child, SIGKILL));
	EXPECT_EVENT(listener, DISCONNECTED);
	CHECK_EQ(waitpid(child, NULL, 0), child);
}

CASE(tos_reaches_both_qps)
{
	struct rdma_cm_id *listener = LISTENER(), *client = resolved(new_id(), HOST, port_of(listener));

	SET(client, RDMA_OPTION_ID_TOS, uint8_t, 0x68);
	struct rdma_cm_id *server = connect_both(listener, with_qp(routed(client)));

	CHECK_EQ(attr_of(client->qp).ah_attr.grh.traffic_class, 0x68);
	CHECK_EQ(attr_of(server->qp).ah_attr.grh.traffic_class, 0x68);
	check_traffic(server, client);
}

CASE(passive_side_keeps_the_path)
{
	struct rdma_cm_id *listener = listening(new_id(), "::1", 0), *client = resolved(new_id(), "::1", port_of(listener));
	struct ibv_path_data path = {
		.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		.path = {
			.flowlabel_hoplimit = htobe32(0xabcde << 8 | 9), .tclass = 0x20, .qosclass_sl = htobe16(3),
			.mtu = IBV_MTU_512, .packetlifetime = 15,
		},
	};

	OK(rdma_set_option(client, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &path, sizeof(path)));
	EXPECT_EVENT(client, ROUTE_RESOLVED);
	struct rdma_cm_id *ends[] = { connect_both(listener, with_qp(client)), client };

	for (int i = 0; i < 2; i++) {
		struct ibv_qp_attr attr = attr_of(ends[i]->qp);
		union ibv_gid gid;

		CHECK_EQ(attr.ah_attr.sl, 3);
		CHECK_EQ(attr.ah_attr.grh.traffic_class, 0x20);
		CHECK_EQ(attr.ah_attr.grh.flow_label, 0xabcde);
		CHECK_EQ(attr.ah_attr.grh.hop_limit, 64); /* ibv_modify_qp takes the route's */
		CHECK_EQ(ends[i]->route.path_rec->hop_limit, 9);
		CHECK_EQ(attr.path_mtu, IBV_MTU_512);
		CHECK_EQ(ends[i]->route.path_rec->sl, 3);
		OK(ibv_query_gid(ends[i]->verbs, PORT, attr.ah_attr.grh.sgid_index, &gid));
		OK(memcmp(&gid, &ends[i]->route.addr.addr.ibaddr.sgid, sizeof(gid)));
		check_traffic(ends[i], ends[!i]);
	}
}

static void move_own_qp(struct rdma_cm_id *id, struct end *e)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask;

		OK(rdma_init_qp_attr(id, &attr, &mask));
		OK(ibv_modify_qp(e->qp, &attr, mask));
	}
}

/* The program holds back its RTU, as if that were lost. */
CASE(own_qps_and_data_before_the_rtu)
{
	struct rdma_cm_id *listener = LISTENER(), *client = routed(resolved(new_id(), HOST, port_of(listener)));
	struct end a = open_end(0, CONFIG()), b = open_end(0, CONFIG());

	OK(rdma_connect(client, &(struct rdma_conn_param){ .qp_num = a.qp->qp_num, .initiator_depth = 1, .retry_count = 7 }));
	struct rdma_cm_id *server = EXPECT_EVENT(listener, CONNECT_REQUEST).id;

	move_own_qp(server, &b);
	OK(rdma_accept(server, &(struct rdma_conn_param){ .qp_num = b.qp->qp_num, .responder_resources = 1 }));
	CHECK_EQ(EXPECT_EVENT(client, CONNECT_RESPONSE).param.conn.qp_num, b.qp->qp_num);
	move_own_qp(client, &a);
	CHECK(!readable(server->channel->fd, 0));

	fill(b.buf, 100, 5);
	POST(&a, IBV_WR_RDMA_READ, .sge = sge_of(&a, 0, 100), .to = remote_of(&b, 0));
	EXPECT_OK(a.scq, 0);
	CHECK_FILLED(a.buf, 100, 5);
	EXPECT_EVENT(server, ESTABLISHED);
	FAILS(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);
	OK(rdma_establish(client));
}

CASE(one_qp_number_twice_is_stale)
{
	struct rdma_cm_id *listener = LISTENER(), *client = caller(HOST, port_of(listener));
	struct rdma_cm_id *again = routed(resolved(new_id(), HOST, port_of(listener)));

	connect_both(listener, client);
	OK(rdma_connect(again, &(struct rdma_conn_param){ .qp_num = client->qp->qp_num }));
	CHECK_EQ(EXPECT_EVENT(again, REJECTED).status, 10);
	EXPECT_EVENT(client, DISCONNECTED);
}

CASE(datagram_service_resolves_or_says_why)
{
	struct rdma_cm_id *listener = listening(id_on(NULL, RDMA_PS_UDP), HOST, 0), *clients[3];

	for (int i = 0; i < 3; i++)
		clients[i] = with_qp(routed(resolved(id_on(NULL, RDMA_PS_UDP), HOST, i < 2 ? port_of(listener) : 7)));

	OK(rdma_connect(clients[0], &(struct rdma_conn_param){ private_data(1), 180 }));
	struct rdma_cm_event request = EXPECT_EVENT(listener, CONNECT_REQUEST);

	CHECK_PRIVATE(request, 180, 180, 1);
	OK(rdma_accept(with_qp(request.id), &(struct rdma_conn_param){ private_data(2), 5 }));
	struct rdma_cm_event reply = EXPECT_EVENT(clients[0], ESTABLISHED);

	CHECK_PRIVATE(reply, 136, 5, 2);
	CHECK_EQ(reply.param.ud.qp_num, request.id->qp->qp_num);
	CHECK_EQ(reply.param.ud.qkey, RDMA_UDP_QKEY);
	CHECK(ibv_create_ah(clients[0]->pd, &reply.param.ud.ah_attr));

	OK(rdma_connect(clients[1], NULL));
	OK(rdma_reject(EXPECT_EVENT(listener, CONNECT_REQUEST).id, NULL, 0));
	CHECK_EQ(EXPECT_EVENT(clients[1], UNREACHABLE).status, 2);
	OK(rdma_connect(clients[2], NULL));
	CHECK_EQ(EXPECT_EVENT(clients[2], UNREACHABLE).status, 1);
}

CASE(send_only_member_hears_nothing)
{
	static uint8_t bufs[2][128], sent[8] = "to all";
	struct rdma_cm_id *ids[2];
	struct rdma_ud_param group;

	for (int send_only = 0; send_only < 2; send_only++) {
		struct rdma_cm_id *id = ids[send_only] = with_qp(resolved(id_on(NULL, RDMA_PS_UDP), "233.252.0.1", 0));

		OK(rdma_post_recv(id, NULL, bufs[send_only], 128, CHECK(rdma_reg_msgs(id, bufs[send_only], 128))));
		FAILS(rdma_join_multicast(id, at("192.0.2.9", 0), NULL), EINVAL);
		OK(rdma_join_multicast_ex(id, &(struct rdma_cm_join_mc_attr_ex){
			RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS, send_only, at("233.252.0.1", 0) }, bufs));
		group = EXPECT_EVENT(id, MULTICAST_JOIN).param.ud;
		CHECK(group.private_data == bufs && group.qp_num == 0xffffff);
	}
	OK(rdma_post_ud_send(ids[1], NULL, sent, 8, NULL, IBV_SEND_INLINE, CHECK(ibv_create_ah(ids[1]->pd, &group.ah_attr)), group.qp_num));
	EXPECT_OK(ids[0]->recv_cq, 0);
	OK(memcmp(bufs[0] + 40, sent, 8));
	EXPECT_EMPTY(ids[1]->recv_cq);
	OK(rdma_leave_multicast(ids[0], at("233.252.0.1", 0)));
}

/* Endpoints that connect through librdmacm. Both ends live in one thread, each on a channel of its own. */
#pragma once
#include "verbs.h"
#include <netdb.h>
#include <rdma/rdma_verbs.h>

#define FAILS(call, want) ({ CHECK_EQ(call, -1); CHECK_EQ(errno, want); })

static inline struct sockaddr *at(const char *host, int port)
{
	struct addrinfo *info, hints = { .ai_flags = AI_NUMERICHOST };
	char service[8];

	snprintf(service, sizeof(service), "%d", port);
	OK(getaddrinfo(host, service, &hints, &info));
	return info->ai_addr;
}

#define CHECK_ADDR(got, host, port) ({ \
	struct sockaddr *want_ = at(host, port); \
	OK(memcmp(got, want_, want_->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6))); \
})

static inline int port_of(struct rdma_cm_id *id)
{
	return ntohs(rdma_get_src_port(id));
}

static inline struct rdma_cm_id *id_on(struct rdma_event_channel *channel, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	OK(rdma_create_id(channel ?: CHECK(rdma_create_event_channel()), &id, NULL, space));
	return id;
}

static inline struct rdma_cm_id *new_id(void)
{
	return id_on(NULL, RDMA_PS_TCP);
}

#define SET(id, option, type, value) OK(rdma_set_option(id, RDMA_OPTION_ID, option, &(type){ value }, sizeof(type)))

/* EXPECT_EVENT acknowledges the channel's next event, and yields a copy that lasts. */
#define EXPECT_EVENT(on, type) ({ \
	struct rdma_cm_event *event_, copy_; \
	CHECK(readable((on)->channel->fd, DEADLINE_S)); \
	OK(rdma_get_cm_event((on)->channel, &event_)); \
	if (event_->event != RDMA_CM_EVENT_##type) \
		FAIL("got %s with status %d, want " #type, rdma_event_str(event_->event), event_->status); \
	copy_ = *event_; \
	if (copy_.param.conn.private_data_len) \
		copy_.param.conn.private_data = memcpy(malloc(256), copy_.param.conn.private_data, copy_.param.conn.private_data_len); \
	OK(rdma_ack_cm_event(event_)); \
	copy_; \
})

static inline struct rdma_cm_id *listening(struct rdma_cm_id *id, const char *host, int backlog)
{
	OK(rdma_bind_addr(id, at(host, 0)));
	OK(rdma_listen(id, backlog));
	return id;
}

static inline struct rdma_cm_id *resolved(struct rdma_cm_id *id, const char *host, int port)
{
	OK(rdma_resolve_addr(id, NULL, at(host, port), 2000));
	EXPECT_EVENT(id, ADDR_RESOLVED);
	return id;
}

static inline struct rdma_cm_id *routed(struct rdma_cm_id *id)
{
	OK(rdma_resolve_route(id, 2000));
	EXPECT_EVENT(id, ROUTE_RESOLVED);
	return id;
}

static inline struct rdma_cm_id *with_qp(struct rdma_cm_id *id)
{
	OK(rdma_create_qp(id, NULL, &(struct ibv_qp_init_attr){ .qp_type = id->qp_type, .sq_sig_all = 1, .cap = { 4, 4, 1, 1, 64 } }));
	return id;
}

/* caller is ready for rdma_connect. */
static inline struct rdma_cm_id *caller(const char *host, int port)
{
	return with_qp(routed(resolved(new_id(), host, port)));
}

/* finish accepts the client's request and returns the server's end. */
static inline struct rdma_cm_id *finish(struct rdma_cm_id *listener, struct rdma_cm_id *client)
{
	struct rdma_cm_id *server = with_qp(EXPECT_EVENT(listener, CONNECT_REQUEST).id);

	OK(rdma_accept(server, NULL));
	EXPECT_EVENT(client, ESTABLISHED);
	EXPECT_EVENT(server, ESTABLISHED);
	return server;
}

static inline struct rdma_cm_id *connect_both(struct rdma_cm_id *listener, struct rdma_cm_id *client)
{
	OK(rdma_connect(client, NULL));
	return finish(listener, client);
}

static inline struct ibv_qp_attr attr_of(struct ibv_qp *qp)
{
	return query(&(struct end){ .qp = qp });
}

static inline void check_traffic(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
	uint8_t sent[32], *got = map(PAGE, PROT_READ | PROT_WRITE);

	fill(sent, sizeof(sent), 1);
	OK(rdma_post_recv(to, NULL, got, PAGE, CHECK(rdma_reg_msgs(to, got, PAGE))));
	OK(rdma_post_send(from, NULL, sent, sizeof(sent), NULL, IBV_SEND_INLINE));
	EXPECT_OK(from->send_cq, 0);
	EXPECT_OK(to->recv_cq, 0);
	CHECK_FILLED(got, sizeof(sent), 1);
}

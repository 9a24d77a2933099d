/* Binding, resolving and the order of calls. The host has 192.0.2.1 and 2001:db8::1. */
#include "cases.h"
#include "cm.h"

CASE(wildcard_has_no_device_and_an_address_has)
{
	struct rdma_cm_id *any = new_id(), *one = new_id();

	OK(rdma_bind_addr(any, at("0.0.0.0", 0)));
	OK(rdma_bind_addr(one, at("192.0.2.1", 0)));
	CHECK(!any->verbs && one->verbs);
	CHECK_EQ(one->port_num, 1);
	CHECK(port_of(any) >= 32768 && port_of(one) >= 32768 && port_of(any) != port_of(one));
	FAILS(rdma_bind_addr(one, at("192.0.2.1", 0)), EINVAL);
	FAILS(rdma_bind_addr(new_id(), at("198.51.100.1", 0)), EADDRNOTAVAIL);
}

CASE(ports_collide)
{
	struct rdma_cm_id *first = new_id();

	OK(rdma_bind_addr(first, at("127.0.0.1", 7001)));
	FAILS(rdma_bind_addr(new_id(), at("127.0.0.1", 7001)), EADDRINUSE);
	FAILS(rdma_bind_addr(new_id(), at("0.0.0.0", 7001)), EADDRINUSE);
	FAILS(rdma_bind_addr(new_id(), at("::", 7001)), EADDRINUSE);
	OK(rdma_bind_addr(new_id(), at("192.0.2.1", 7001)));
	OK(rdma_bind_addr(id_on(NULL, RDMA_PS_UDP), at("127.0.0.1", 7001)));

	struct rdma_cm_id *v6 = new_id();

	SET(v6, RDMA_OPTION_ID_AFONLY, int, 1);
	OK(rdma_bind_addr(v6, at("::", 7001)));
	OK(rdma_destroy_id(first));
	OK(rdma_bind_addr(new_id(), at("127.0.0.1", 7001)));
}

CASE(reuseaddr_shares_a_port_until_one_listens)
{
	struct rdma_cm_id *ids[3];

	for (int i = 0; i < 3; i++)
		SET(ids[i] = new_id(), RDMA_OPTION_ID_REUSEADDR, int, 1);
	OK(rdma_bind_addr(ids[0], at("0.0.0.0", 7002)));
	OK(rdma_bind_addr(ids[1], at("0.0.0.0", 7002)));
	FAILS(rdma_bind_addr(new_id(), at("0.0.0.0", 7002)), EADDRINUSE);
	FAILS(rdma_listen(ids[0], 0), EADDRINUSE);
	OK(rdma_destroy_id(ids[1]));
	OK(rdma_listen(ids[0], 0));
	FAILS(rdma_bind_addr(ids[2], at("0.0.0.0", 7002)), EADDRINUSE);
}

CASE(port_is_free_as_soon_as_its_channel_closes)
{
	for (int i = 0; i < 200; i++) {
		struct rdma_cm_id *id = new_id();

		OK(rdma_bind_addr(id, at("0.0.0.0", 7003)));
		OK(close(id->channel->fd));
	}
}

static void check_connects(const char *listen_on, const char *host)
{
	struct rdma_cm_id *listener = listening(new_id(), listen_on, 0), *client = caller(host, port_of(listener));
	struct rdma_cm_id *server = connect_both(listener, client);

	CHECK_ADDR(rdma_get_local_addr(server), host, port_of(listener));
	CHECK_ADDR(rdma_get_peer_addr(client), host, port_of(listener));
	CHECK_ADDR(rdma_get_local_addr(client), host, port_of(client));
	CHECK_ADDR(rdma_get_peer_addr(server), host, port_of(client));
	check_traffic(client, server);
	check_traffic(server, client);
}

CASE(every_address_of_the_host_connects)
{
	check_connects("127.0.0.1", "127.0.0.1");
	check_connects("0.0.0.0", "192.0.2.1");
	check_connects("0.0.0.0", "127.0.0.53");
	check_connects("::1", "::1");
	check_connects("::", "2001:db8::1");
	check_connects("::", "192.0.2.1");
}

CASE(listener_hears_only_its_address)
{
	struct rdma_cm_id *v6 = new_id();

	SET(v6, RDMA_OPTION_ID_AFONLY, int, 1);
	struct rdma_cm_id *clients[] = {
		caller("192.0.2.1", port_of(listening(new_id(), "127.0.0.1", 0))),
		caller("::1", port_of(listening(new_id(), "0.0.0.0", 0))),
		caller("127.0.0.1", port_of(listening(v6, "::", 0))),
	};

	for (int i = 0; i < COUNT(clients); i++)
		OK(rdma_connect(clients[i], NULL));
	for (int i = 0; i < COUNT(clients); i++)
		CHECK_EQ(EXPECT_EVENT(clients[i], REJECTED).status, 8);
}

CASE(address_off_the_host_does_not_resolve)
{
	struct rdma_cm_id *id = new_id();

	OK(rdma_resolve_addr(id, NULL, at("198.51.100.1", 7), 100));
	CHECK(EXPECT_EVENT(id, ADDR_ERROR).status < 0);
	FAILS(rdma_resolve_addr(new_id(), at("127.0.0.1", 0), at("::1", 7), 100), EINVAL);
}

CASE(calls_out_of_order_are_refused)
{
	struct rdma_cm_id *id = with_qp(resolved(new_id(), "127.0.0.1", 7));

	FAILS(rdma_connect(id, NULL), EINVAL);
	FAILS(rdma_listen(id, 0), EINVAL);
	FAILS(rdma_reject(id, NULL, 0), EINVAL);
	FAILS(rdma_disconnect(id), EINVAL);
	FAILS(rdma_resolve_route(routed(id), 100), EINVAL);
	FAILS(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){ 1 }, sizeof(int)), EINVAL);
	FAILS(rdma_set_option(id, RDMA_OPTION_ID, 99, &(int){ 1 }, sizeof(int)), ENOSYS);
}

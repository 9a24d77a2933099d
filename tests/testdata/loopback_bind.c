/* On a device that is linked to other hosts, 127.0.0.1 gets its device only once it is used. */
#include "cm.h"

int main(void)
{
	struct rdma_cm_id *listener = new_id(), *client = new_id();

	OK(rdma_bind_addr(listener, at("127.0.0.1", 0)));
	OK(rdma_bind_addr(client, at("127.0.0.1", 0)));
	CHECK(!listener->verbs && !client->verbs);
	OK(rdma_listen(listener, 1));
	resolved(client, "127.0.0.1", port_of(listener));
	CHECK(listener->verbs && client->verbs);
	check_traffic(client, connect_both(listener, with_qp(routed(client))));
}

/* What the libraries learn from RDMA netlink, and objects for iproute2's rdma to show. */
#include "transfer.h"
#include <linux/netlink.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_netlink.h>

CASE(fork_init_is_unneeded)
{
	CHECK_EQ(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

CASE(devices_have_indices)
{
	int count;
	struct ibv_device **list = CHECK(ibv_get_device_list(&count));

	CHECK_EQ(count, 2);
	for (int i = 0; i < count; i++)
		CHECK_EQ(ibv_get_device_index(list[i]), i);
}

/* UCX gathers a request from two buffers, and gives no address. */
CASE(requests_come_by_any_call)
{
	struct nlmsghdr ask = { sizeof(ask), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_SYS_GET), NLM_F_REQUEST };
	struct iovec halves[] = { { &ask, 8 }, { (char *)&ask + 8, sizeof(ask) - 8 } };
	struct sockaddr_nl kernel = { AF_NETLINK };
	struct nlmsghdr reply[64];
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);

	CHECK_EQ(sendmsg(fd, &(struct msghdr){ .msg_iov = halves, .msg_iovlen = 2 }, MSG_NOSIGNAL), sizeof(ask));
	ask.nlmsg_seq++;
	CHECK_EQ(sendto(fd, &ask, sizeof(ask), 0, (struct sockaddr *)&kernel, sizeof(kernel)), sizeof(ask));
	ask.nlmsg_seq++;
	CHECK_EQ(send(fd, &ask, sizeof(ask), 0), sizeof(ask));
	ask.nlmsg_seq++;
	CHECK_EQ(write(fd, &ask, sizeof(ask)), sizeof(ask));
	for (unsigned seq = 0; seq <= ask.nlmsg_seq; seq++) {
		CHECK(recv(fd, reply, sizeof(reply), MSG_DONTWAIT) > (ssize_t)sizeof(ask));
		CHECK_EQ(reply->nlmsg_type, ask.nlmsg_type);
		CHECK_EQ(reply->nlmsg_seq, seq);
	}
}

/* The regions are more than a socket's buffer holds. */
CASE(holds_objects)
{
	PAIR();
	struct sockaddr_in at = { .sin_family = AF_INET, .sin_port = htons(7000) };
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(a.ctx));
	struct rdma_cm_id *id;

	transfer(&a, &b, 1);
	struct ibv_srq *srq = CHECK(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { .max_wr = 4, .max_sge = 1 } }));
	struct ibv_qp_init_attr sharer = { .qp_type = IBV_QPT_RC, .send_cq = a.scq, .recv_cq = a.scq, .srq = srq };

	for (int i = 0; i < 2; i++)
		CHECK(ibv_create_qp(a.pd, &sharer));
	for (int i = 0; i < 2500; i++)
		CHECK(ibv_reg_mr(pd, a.buf, 77, 0));
	OK(rdma_create_id(CHECK(rdma_create_event_channel()), &id, NULL, RDMA_PS_TCP));
	OK(rdma_bind_addr(id, (struct sockaddr *)&at));
	OK(rdma_listen(id, 1));
	printf("%u %u %u ready\n", a.qp->qp_num, b.qp->qp_num, a.mr->rkey);
	pause();
}

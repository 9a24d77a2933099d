/* Programs that move a device's descriptor to a number that rxed did not choose. */
#include "transfer.h"
#include <rdma/rdma_cma.h>
#include <sys/wait.h>

CASE(traffic)
{
	traffic();
}

CASE(channel_after_dup2)
{
	struct rdma_event_channel *channel = CHECK(rdma_create_event_channel());
	struct rdma_cm_id *id;

	CHECK_EQ(dup2(channel->fd, 100), 100);
	OK(close(channel->fd));
	channel->fd = 100;
	OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
}

static void use_shared_pd(int fd, uint32_t handle)
{
	struct ibv_pd *pd = CHECK(ibv_import_pd(CHECK(ibv_import_device(fd)), handle));

	CHECK(ibv_reg_mr(pd, map(PAGE, PROT_READ), PAGE, 0));
}

CASE(import_after_dup2)
{
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(open_device(0)));

	CHECK_EQ(dup2(pd->context->cmd_fd, 100), 100);
	use_shared_pd(100, pd->handle);
}

CASE(import_over_a_socket)
{
	uint32_t handle;
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &handle, sizeof(handle) }, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};
	int ends[2], fd, status;

	OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	if (!fork()) {
		OK(close(ends[0]));
		CHECK_EQ(recvmsg(ends[1], &message, 0), sizeof(handle));
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
		use_shared_pd(fd, handle);
		return;
	}
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(open_device(0)));

	handle = pd->handle;
	memcpy(CMSG_DATA(&control.header), &pd->context->cmd_fd, sizeof(fd));
	CHECK_EQ(sendmsg(ends[0], &message, 0), sizeof(handle));
	CHECK(wait(&status) > 0);
	CHECK_EQ(status, 0);
}

// A kernel module with a common bug: it registers memory a second time under a key that
// it has not invalidated. With invalidate=1 it is correct. docs/guests.md runs it.
//
// Loading it does all its work, and fails with EIO if a work request does.
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

static bool invalidate;
module_param(invalidate, bool, 0);

static int result = -ENODEV;

// Only a QP that is ready to send executes work requests, so this one is its own peer.
static int connect_to_itself(struct ib_qp *qp)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT, .port_num = 1, .path_mtu = IB_MTU_1024, .dest_qp_num = qp->qp_num,
		.ah_attr = {.type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = 1},
	};
	union ib_gid gid;
	int err = rdma_query_gid(qp->device, 1, 0, &gid);

	err = err ?: ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
	rdma_ah_set_grh(&attr.ah_attr, &gid, 0, 0, 1, 0);
	attr.qp_state = IB_QPS_RTR;
	err = err ?: ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	attr.qp_state = IB_QPS_RTS;
	return err ?: ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
			IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC);
}

static int execute(struct ib_qp *qp, struct ib_send_wr *wr, const char *what)
{
	unsigned long deadline = jiffies + 30 * HZ;
	struct ib_wc wc;
	int err = ib_post_send(qp, wr, NULL);

	if (err)
		return err;
	while (ib_poll_cq(qp->send_cq, 1, &wc) != 1) {
		if (time_after(jiffies, deadline))
			return -ETIMEDOUT;
		schedule_timeout_uninterruptible(1);
	}
	pr_warn("%s: %s\n", what, ib_wc_status_msg(wc.status));
	return wc.status == IB_WC_SUCCESS ? 0 : -EIO;
}

static int fast_register(struct ib_qp *qp, struct ib_mr *mr, struct scatterlist *page)
{
	struct ib_reg_wr reg = {.wr.opcode = IB_WR_REG_MR, .mr = mr, .access = IB_ACCESS_REMOTE_READ};

	if (ib_map_mr_sg(mr, page, 1, NULL, PAGE_SIZE) != 1)
		return -EINVAL;
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	reg.key = mr->rkey;
	return execute(qp, &reg.wr, "register");
}

static int register_twice(struct ib_qp *qp, struct ib_mr *mr)
{
	struct ib_send_wr inv = {.opcode = IB_WR_LOCAL_INV};
	struct scatterlist page;
	int err;

	sg_init_table(&page, 1);
	sg_set_page(&page, ZERO_PAGE(0), PAGE_SIZE, 0);
	if (!ib_dma_map_sg(qp->device, &page, 1, DMA_TO_DEVICE))
		return -ENOMEM;
	err = connect_to_itself(qp) ?: fast_register(qp, mr, &page);
	inv.ex.invalidate_rkey = mr->rkey;
	if (!err && invalidate)
		err = execute(qp, &inv, "invalidate");
	err = err ?: fast_register(qp, mr, &page);
	ib_dma_unmap_sg(qp->device, &page, 1, DMA_TO_DEVICE);
	return err;
}

static int run_on(struct ib_device *device)
{
	struct ib_pd *pd = ib_alloc_pd(device, 0);
	struct ib_cq *cq = ib_create_cq(device, NULL, NULL, NULL, &(struct ib_cq_init_attr){.cqe = 4});
	struct ib_qp_init_attr init = {
		.qp_type = IB_QPT_RC, .send_cq = cq, .recv_cq = cq, .sq_sig_type = IB_SIGNAL_ALL_WR,
		.cap = {.max_send_wr = 4, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
	};

	result = PTR_ERR_OR_ZERO(pd) ?: PTR_ERR_OR_ZERO(cq);
	if (!result) {
		struct ib_mr *mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 1);
		struct ib_qp *qp = ib_create_qp(pd, &init);

		result = PTR_ERR_OR_ZERO(mr) ?: PTR_ERR_OR_ZERO(qp) ?: register_twice(qp, mr);
		if (!IS_ERR(qp))
			ib_destroy_qp(qp);
		if (!IS_ERR(mr))
			ib_dereg_mr(mr);
	}
	if (!IS_ERR(cq))
		ib_destroy_cq(cq);
	if (!IS_ERR(pd))
		ib_dealloc_pd(pd);
	return 0;
}

static struct ib_client client = {.name = KBUILD_MODNAME, .add = run_on};

static int __init fastreg_init(void)
{
	int err = ib_register_client(&client);

	if (!err)
		ib_unregister_client(&client);
	return err ?: result;
}

static void __exit fastreg_exit(void) {}

module_init(fastreg_init);
module_exit(fastreg_exit);
MODULE_DESCRIPTION("A fast registration that fails");
MODULE_LICENSE("Dual BSD/GPL");

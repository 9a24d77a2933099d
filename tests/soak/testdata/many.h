/* Many QPs on one context, connected in pairs. */
#pragma once
#include "../../testdata/transfer.h"

/* many_ends returns n ends that share all of e but its QP. Their peers follow them. */
static inline struct end *many_ends(const struct end *e, int n)
{
	struct end *ends = CHECK(calloc(2 * n, sizeof(*ends)));

	for (int i = 0; i < 2 * n; i++) {
		struct ibv_qp_init_attr attr = qp_init_attr(e);

		ends[i] = *e;
		ends[i].qp = CHECK(ibv_create_qp(e->pd, &attr));
	}
	for (int i = 0; i < n; i++)
		join(&ends[i], &ends[n + i]);
	return ends;
}

/* expect_each takes one completion of each of n ends, in any order. Its ID is the end's index. */
static inline void expect_each(struct ibv_cq *cq, int n, enum ibv_wc_status status)
{
	bool *seen = CHECK(calloc(n, sizeof(*seen)));

	for (int i = 0; i < n; i++) {
		struct ibv_wc wc = NEXT_WC(cq);

		CHECK_EQ(wc.status, status);
		CHECK(wc.wr_id < n && !seen[wc.wr_id]);
		seen[wc.wr_id] = true;
	}
	free(seen);
}

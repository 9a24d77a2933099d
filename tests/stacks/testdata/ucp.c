/*
 * Checked tagged messages, eager and by rendezvous, between two UCP workers. They
 * meet by worker address, or with an argument through a listener on that IP address.
 */
#include "../../testdata/verbs.h"
#include <arpa/inet.h>
#include <ucp/api/ucp.h>

enum { SIZE = 1 << 20, LISTEN_PORT = 13337 };

static ucp_worker_h client, server;
static ucp_ep_h accepted;
static const ucp_request_param_t plainly;

static void finish(ucs_status_ptr_t request)
{
	if (!UCS_PTR_IS_PTR(request)) {
		OK(UCS_PTR_STATUS(request));
		return;
	}
	UNTIL(({
		while (ucp_worker_progress(client) + ucp_worker_progress(server))
			;
		ucp_request_check_status(request) != UCS_INPROGRESS;
	}));
	OK(ucp_request_check_status(request));
	ucp_request_free(request);
}

static ucp_ep_params_t by_worker_address(void)
{
	ucp_address_t *address;
	size_t len;

	OK(ucp_worker_get_address(server, &address, &len));
	return (ucp_ep_params_t){ .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address };
}

static void accept_request(ucp_conn_request_h request, void *arg)
{
	OK(ucp_ep_create(server, &(ucp_ep_params_t){ .field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request }, &accepted));
}

static ucp_ep_params_t by_listener(const char *host)
{
	static struct sockaddr_in in = { .sin_family = AF_INET };
	ucp_listener_params_t params = {
		.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
		.sockaddr = { (struct sockaddr *)&in, sizeof(in) }, .conn_handler.cb = accept_request,
	};
	ucp_listener_h listener;

	CHECK(inet_aton(host, &in.sin_addr));
	in.sin_port = htons(LISTEN_PORT);
	OK(ucp_listener_create(server, &params, &listener));
	return (ucp_ep_params_t){
		.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
		.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER, .sockaddr = params.sockaddr,
	};
}

int main(int argc, char **argv)
{
	uint8_t *sent = map(SIZE, PROT_READ | PROT_WRITE), *got = map(SIZE + 1, PROT_READ | PROT_WRITE);
	ucp_context_h context;
	ucp_ep_h ep;

	OK(ucp_init(&(ucp_params_t){ .field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG }, NULL, &context));
	OK(ucp_worker_create(context, &(ucp_worker_params_t){}, &client));
	OK(ucp_worker_create(context, &(ucp_worker_params_t){}, &server));
	ucp_ep_params_t params = argc > 1 ? by_listener(argv[1]) : by_worker_address();

	OK(ucp_ep_create(client, &params, &ep));
	for (size_t len = 1; len <= SIZE; len = 2 * len + 1) {
		fill(sent, len, len);
		ucs_status_ptr_t receive = ucp_tag_recv_nbx(server, got, SIZE, len, ~0ull, &plainly);

		finish(ucp_tag_send_nbx(ep, sent, len, len, &plainly));
		finish(receive);
		CHECK_FILLED(got, len, len);
		CHECK_EQ(got[len], 0);
	}
	finish(ucp_ep_close_nbx(ep, &plainly));
}

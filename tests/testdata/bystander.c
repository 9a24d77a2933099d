/* A connection that waits for SIGUSR1, and then checks that nothing has touched it. */
#include "cases.h"
#include <signal.h>

CASE(survives)
{
	PAIR();
	sigset_t go;

	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	OK(sigprocmask(SIG_BLOCK, &go, NULL));
	post_recv(&a, 1, sge_of(&a, 0, PAGE));
	post_recv(&b, 1, sge_of(&b, 0, PAGE));
	puts("connected");
	OK(sigwait(&go, &(int){ 0 }));

	ROUND_TRIP(&a);
	ROUND_TRIP(&b);
	EXPECT_EMPTY(a.rcq);
	EXPECT_EMPTY(b.rcq);
	CHECK_ZERO(a.buf, a.config.size);
	CHECK_ZERO(b.buf, b.config.size);
}

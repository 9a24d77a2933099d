/* Bugs that AddressSanitizer cannot see by itself, since it is the card that makes the access. */
#include "twins.h"

const char *__asan_default_options(void)
{
	return "detect_leaks=0";
}

TWINS(receive_into_freed_memory, memory_freed)
{
	PAIR();
	struct ibv_mr *mr = pin(&b, malloc(PAGE), PAGE);

	post_recv(&b, 0, whole(mr));
	if (bug)
		free(mr->addr);
	POST(&a, IBV_WR_SEND, .sge = sge_of(&a, 0, PAGE));
	EXPECT_OK(b.rcq, 0);
}

TWINS(write_past_a_block, memory_out_of_bounds)
{
	PAIR();

	write_from(&a, sge_of(&a, 0, 100 + bug), remote_in(pin(&b, malloc(100), 128)));
}

TWINS(send_past_an_array, memory_out_of_bounds)
{
	PAIR();
	char array[64] = "";

	write_from(&a, whole(pin(&a, array, sizeof(array) + bug)), remote_of(&b, 0));
}

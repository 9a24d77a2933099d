/* Checked MPI traffic among any number of ranks. An MPI call that fails ends the job. */
#include "../../testdata/verbs.h"
#include <mpi.h>

/* These reach UCX's short, copied, zero-copy and rendezvous protocols. */
static const int lengths[] = { 1, 100, 3001, 20001, 300001 };

enum { MOST = 300001, ADDITIONS = 5 };

static int rank, size, left, right;
static uint8_t *sent, *got;

static void point_to_point(int len)
{
	MPI_Request requests[2];

	fill(sent, len, rank + len);
	MPI_Irecv(got, len, MPI_BYTE, left, 0, MPI_COMM_WORLD, &requests[0]);
	MPI_Isend(sent, len, MPI_BYTE, right, 0, MPI_COMM_WORLD, &requests[1]);
	MPI_Waitall(COUNT(requests), requests, (MPI_Status[COUNT(requests)]){});
	CHECK_FILLED(got, len, left + len);
}

static void collectives(int len)
{
	int root = len % size, *numbers = (int *)sent;

	fill(got, len, rank);
	MPI_Bcast(got, len, MPI_BYTE, root, MPI_COMM_WORLD);
	CHECK_FILLED(got, len, root);

	for (int peer = 0; peer < size; peer++)
		fill(sent + peer * len, len, rank * size + peer);
	MPI_Alltoall(sent, len, MPI_BYTE, got, len, MPI_BYTE, MPI_COMM_WORLD);
	for (int peer = 0; peer < size; peer++)
		CHECK_FILLED(got + peer * len, len, peer * size + rank);

	int count = len / sizeof(int) + 1;

	for (int i = 0; i < count; i++)
		numbers[i] = i + rank;
	MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		CHECK_EQ(numbers[i], i * size + size * (size - 1) / 2);
}

static void put_and_get(int len)
{
	uint8_t *exposed = map(len, PROT_READ | PROT_WRITE);
	MPI_Win window;

	MPI_Win_create(exposed, len, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	fill(sent, len, rank - len);
	MPI_Win_fence(0, window);
	MPI_Put(sent, len, MPI_BYTE, right, 0, len, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	MPI_Get(got, len, MPI_BYTE, right, 0, len, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	CHECK_FILLED(exposed, len, left - len);
	CHECK_FILLED(got, len, rank - len);
	MPI_Win_free(&window);
}

/* Every rank draws tickets from rank 0, and then all try to take one prize. */
static void atomics(void)
{
	enum { TICKETS, PRIZE };
	static int64_t words[2];
	int64_t one = 1, none = 0, me = rank + 1, old, drawn = 0, total = size * ADDITIONS;
	MPI_Win window;

	MPI_Win_create(words, sizeof(words), sizeof(*words), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < ADDITIONS; i++) {
		MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, TICKETS, MPI_SUM, window);
		MPI_Win_flush(0, window);
		drawn += 1ll << old;
	}
	MPI_Compare_and_swap(&me, &none, &old, MPI_INT64_T, 0, PRIZE, window);
	MPI_Win_unlock_all(window);

	int64_t won = old ? 0 : me;

	MPI_Allreduce(MPI_IN_PLACE, &drawn, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	MPI_Allreduce(MPI_IN_PLACE, &won, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	MPI_Win_free(&window);
	CHECK_EQ(drawn, (1ll << total) - 1);
	CHECK(rank != 0 || (words[TICKETS] == total && words[PRIZE] == won && won));
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	left = (rank + size - 1) % size;
	right = (rank + 1) % size;
	sent = map(size * MOST, PROT_READ | PROT_WRITE);
	got = map(size * MOST, PROT_READ | PROT_WRITE);

	for (int i = 0; i < COUNT(lengths); i++) {
		point_to_point(lengths[i]);
		collectives(lengths[i]);
		put_and_get(lengths[i]);
	}
	atomics();
	printf("rank %d of %d is right\n", rank, size);
	MPI_Finalize();
}

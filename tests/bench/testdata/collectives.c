/*
 * An MPI job that prints the microseconds of a 1 KiB allreduce, and of an
 * all-to-all that sends 256 KiB to each peer. It checks the result of each.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INTS = 256, BLOCK = 256 << 10 };

static int rank, ranks;
static char *sent, *received;

static void require(int right)
{
	if (!right)
		MPI_Abort(MPI_COMM_WORLD, 1);
}

static void allreduce(int round)
{
	int terms[INTS], sums[INTS];

	for (int i = 0; i < INTS; i++)
		terms[i] = rank + round;
	MPI_Allreduce(terms, sums, INTS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	require(sums[INTS - 1] == ranks * (ranks - 1) / 2 + ranks * round);
}

static void all_to_all(int round)
{
	memset(sent, rank + round, ranks * BLOCK);
	MPI_Alltoall(sent, BLOCK, MPI_CHAR, received, BLOCK, MPI_CHAR, MPI_COMM_WORLD);
	for (int peer = 0; peer < ranks; peer++)
		require(received[(peer + 1) * BLOCK - 1] == (char)(peer + round));
}

static double mean_time(void (*collective)(int), int warm_ups, int rounds)
{
	for (int i = 0; i < warm_ups; i++)
		collective(-1 - i);
	double start = MPI_Wtime();

	for (int i = 0; i < rounds; i++)
		collective(i);
	return (MPI_Wtime() - start) / rounds * 1e6;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	sent = calloc(ranks, BLOCK);
	received = calloc(ranks, BLOCK);
	require(sent && received);

	double small = mean_time(allreduce, 10, 200), large = mean_time(all_to_all, 3, 40);

	if (rank == 0)
		printf("%f %f\n", small, large);
	return MPI_Finalize();
}

// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * usage: starved-job PID BATCHES MILLISECONDS
 * A training loop without overlap: it prepares a batch on the CPU while the
 * simulated GPU idles, then sleeps as long again while the GPU works. PID is
 * the process that holds the GPU, or 0 for this one. Run it in the simulator's
 * directory. Prints the percentage of the time in which the GPU worked.
 */
#include <err.h>
#include <phases.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long milliseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void hold_gpu(int holder)
{
	FILE *file = fopen("next", "w");

	if (!file || fprintf(file, "driver pcie_ms=0\ngpu sm=0\nprocess pid=%d sm=100 phases=job\n", holder) < 0 ||
	    fclose(file) || rename("next", "scenario"))
		err(1, "cannot steer the simulator");
}

static void prepare_batch(long length_ms)
{
	long until_ms = milliseconds(CLOCK_THREAD_CPUTIME_ID) + length_ms;

	while (milliseconds(CLOCK_THREAD_CPUTIME_ID) < until_ms)
		for (volatile int i = 0; i < 10000; i++)
			;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: starved-job PID BATCHES MILLISECONDS");
	int holder = atoi(argv[1]) ?: getpid(), batches = atoi(argv[2]), length_ms = atoi(argv[3]);
	long started_ms = milliseconds(CLOCK_MONOTONIC);
	struct phases *phases = phases_open("job");

	if (!phases)
		err(1, "cannot open the file of phases");
	hold_gpu(holder);
	for (int batch = 0; batch < batches; batch++) {
		prepare_batch(length_ms);
		phases_mark(phases);
		usleep(length_ms * 1000);
		phases_mark(phases);
	}
	printf("%ld\n", 100L * batches * length_ms / (milliseconds(CLOCK_MONOTONIC) - started_ms));
}

// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * usage: stalled-job PHASES_FILE CAUSE MILLISECONDS [ARGUMENT]
 * A trainer and two loader processes. Each step, the trainer waits on a pipe
 * for a batch, then spins for that long as CUDA does, and marks that as GPU
 * work. A loader takes about as long for a batch, in the way that CAUSE says:
 *
 *   none            it has the batch at once
 *   cpu             computing
 *   sleep           a timer
 *   network PORT    a byte from that TCP port of 127.0.0.1
 *   disk FILE       direct reads
 *   light           an eighth as much computing, for a starved or limited CPU
 *   threads COUNT   as cpu, beside that many threads that wake up now and then
 *
 * It prints the loaders' PIDs. SIGUSR1 makes it print the idle percentage and
 * the steps a second since the previous one.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <phases.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define LOADERS 2
#define BLOCK 4096

static const char *cause, *argument;
static uint64_t step_ns;
static volatile sig_atomic_t is_asked;

static uint64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void spin(clockid_t clock, uint64_t length_ns)
{
	for (uint64_t end = now_ns(clock) + length_ns; now_ns(clock) < end;)
		for (volatile int i = 0; i < 1000; i++)
			;
}

static int is(const char *name)
{
	return !strcmp(cause, name);
}

static int open_source(void)
{
	struct sockaddr_in server = { AF_INET, htons(atoi(argument)), { htonl(INADDR_LOOPBACK) } };
	int fd = is("disk") ? open(argument, O_RDONLY | O_DIRECT) : socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0 || (is("network") && connect(fd, (struct sockaddr *)&server, sizeof(server))))
		err(1, "cannot open %s", argument);
	return fd;
}

static void make_batch(int source)
{
	static char block[BLOCK] __attribute__((aligned(BLOCK)));
	uint64_t end = now_ns(CLOCK_MONOTONIC) + step_ns;

	if (is("cpu") || is("threads") || is("light"))
		spin(CLOCK_THREAD_CPUTIME_ID, is("light") ? step_ns / 8 : step_ns);
	if (is("sleep"))
		usleep(step_ns / 1000);
	if (is("network") && (write(source, block, 1) != 1 || read(source, block, 1) != 1))
		exit(1);
	while (is("disk") && now_ns(CLOCK_MONOTONIC) < end)
		if (pread(source, block, BLOCK, 0) != BLOCK)
			err(1, "cannot read %s", argument);
}

static void load(int requests, int batches)
{
	int source = is("disk") || is("network") ? open_source() : -1;
	char byte;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "loader");
	while (read(requests, &byte, 1) == 1) {
		make_batch(source);
		if (write(batches, &byte, 1) != 1)
			break;
	}
	exit(0);
}

static void *help(void *unused)
{
	prctl(PR_SET_NAME, "helper");
	for (;;)
		usleep(500000 + random() % 1000000);
	return NULL;
}

static void start_helpers(int count)
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 17);
	while (count--)
		if (pthread_create(&(pthread_t){ 0 }, &small, help, NULL))
			errx(1, "cannot start a thread");
}

static void ask(int signal)
{
	is_asked = 1;
}

int main(int argc, char **argv)
{
	struct phases *phases = argc >= 4 ? phases_open(argv[1]) : NULL;
	int requests[LOADERS][2], batches[2];
	uint64_t since_ns = now_ns(CLOCK_MONOTONIC), busy_ns = 0, steps = 0;
	char byte = 0;

	if (!phases || pipe(batches))
		errx(2, "usage: stalled-job PHASES_FILE CAUSE MILLISECONDS [ARGUMENT]");
	cause = argv[2], step_ns = atoi(argv[3]) * 1000000ULL, argument = argc > 4 ? argv[4] : "";
	signal(SIGUSR1, ask);
	for (int i = 0; i < LOADERS; i++) {
		pid_t loader = pipe(requests[i]) ? -1 : fork();

		if (!loader)
			load(requests[i][0], batches[1]);
		dprintf(STDOUT_FILENO, i + 1 < LOADERS ? "%d " : "%d\n", loader);
	}
	start_helpers(is("threads") ? atoi(argument) : 3);
	while (write(requests[steps++ % LOADERS][1], &byte, 1) == 1 && read(batches[0], &byte, 1) == 1) {
		uint64_t began_ns = now_ns(CLOCK_MONOTONIC), ended_ns;

		phases_mark(phases);
		spin(CLOCK_MONOTONIC, step_ns);
		phases_mark(phases);
		ended_ns = now_ns(CLOCK_MONOTONIC);
		busy_ns += ended_ns - began_ns;
		if (is_asked) {
			printf("%.0f %.3f\n", 100 - 100.0 * busy_ns / (ended_ns - since_ns), steps * 1e9 / (ended_ns - since_ns));
			fflush(stdout);
			since_ns = ended_ns, busy_ns = steps = is_asked = 0;
		}
	}
	return 1;
}

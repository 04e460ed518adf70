/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Lets a real job tell the simulator when its GPU work begins and ends, without
 * a system call. The scenario names a file beside the library:
 *
 *     gpu sm=0
 *     process pid=1234 sm=100 phases=job
 *
 * The process then has that load only during its phases, and the GPU has its
 * own load plus that of such processes. The job, one thread of it, does this:
 *
 *     struct phases *phases = phases_open("/the/simulator/job");
 *     phases_mark(phases); ...the GPU works... phases_mark(phases);
 *
 * In Python, with the file mapped and words = memoryview(mapped).cast("Q"):
 *
 *     words[1 + words[0] % 4095] = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
 *     words[0] += 1
 */
#pragma once
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PHASE_MARKS 4095

/* Marks 0, 2, 4... begin a phase and the others end it. The newest overwrites the oldest. */
struct phases {
	uint64_t count;
	uint64_t boot_ns[PHASE_MARKS];
};

/* Creates the file if it is not there. Returns NULL on failure. */
static inline struct phases *phases_open(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
	void *mapped = MAP_FAILED;

	if (fd < 0)
		return NULL;
	if (!ftruncate(fd, sizeof(struct phases)))
		mapped = mmap(NULL, sizeof(struct phases), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return mapped == MAP_FAILED ? NULL : (struct phases *)mapped;
}

/* Begins a phase, or ends the one that is under way. */
static inline void phases_mark(struct phases *phases)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	phases->boot_ns[phases->count % PHASE_MARKS] = now.tv_sec * 1000000000ULL + now.tv_nsec;
	__atomic_store_n(&phases->count, phases->count + 1, __ATOMIC_RELEASE);
}

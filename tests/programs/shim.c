// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Preloaded into the real daemon, so that tests need no hooks inside it.
 *
 * SHIM_FILE         maps struct control: counts allocations and, if now_ns is
 *                   not 0, replaces the clocks. Time then passes only when the
 *                   poll thread sleeps, and the test is consulted on stdin.
 * SHIM_WANDER       moves the poll thread to another CPU at each wake-up and
 *                   allows it all CPUs, as a scheduler and a cpuset change do.
 * SHIM_NO_AFFINITY  makes the daemon's own sched_setaffinity do nothing.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000ULL

static struct control {
	uint64_t now_ns, wall_offset_ns, run_until_ns, report_writes, allocations, wake_ups;
} unmapped, *volatile control = &unmapped;

static long (*real_syscall)(long, ...);
static int (*real_clock_gettime)(clockid_t, struct timespec *);
static int wander, no_affinity;

__attribute__((constructor)) static void start(void)
{
	const char *file = getenv("SHIM_FILE");

	real_syscall = dlsym(RTLD_NEXT, "syscall");
	real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	wander = !!getenv("SHIM_WANDER");
	no_affinity = !!getenv("SHIM_NO_AFFINITY");
	if (file)
		control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, open(file, O_RDWR), 0);
}

/* Says 'P' (paused) or 'W' (wrote to a map), and waits for the test to let the daemon go on. */
static void consult(char event)
{
	if (write(STDIN_FILENO, &event, 1) != 1 || read(STDIN_FILENO, &event, 1) != 1)
		_exit(99);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
	uint64_t now = control->now_ns + (clock == CLOCK_REALTIME ? control->wall_offset_ns : 0);

	if (!control->now_ns)
		return real_clock_gettime(clock, time);
	*time = (struct timespec){ now / SECOND, now % SECOND };
	return 0;
}

int nanosleep(const struct timespec *length, struct timespec *rest)
{
	if (!control->now_ns || gettid() != getpid())
		return real_syscall(SYS_nanosleep, length, rest);
	control->now_ns += length->tv_sec * SECOND + length->tv_nsec;
	return 0;
}

/* Rust's timed waits are futex calls with a deadline. Another thread ends one early by changing the word. */
static long sleep_until(const struct timespec *deadline, volatile uint32_t *word, uint32_t asleep)
{
	uint64_t deadline_ns = deadline->tv_sec * SECOND + deadline->tv_nsec;

	while (*word == asleep && deadline_ns > control->run_until_ns) {
		if (control->now_ns < control->run_until_ns)
			control->now_ns = control->run_until_ns;
		consult('P');
	}
	control->wake_ups++;
	if (*word != asleep)
		return 0;
	if (control->now_ns < deadline_ns)
		control->now_ns = deadline_ns;
	errno = ETIMEDOUT;
	return -1;
}

static void move_to_next_cpu(void)
{
	static unsigned moves;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(moves++ % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
	real_syscall(SYS_sched_setaffinity, 0, sizeof(cpus), &cpus);
	memset(&cpus, 0xFF, sizeof(cpus));
	real_syscall(SYS_sched_setaffinity, 0, sizeof(cpus), &cpus);
}

long syscall(long number, ...)
{
	long a[6], result;
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(list, long);
	va_end(list);
	int timed_wait = number == SYS_futex && ((int)a[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && a[3];
	int command = a[0];

	if (timed_wait && control->now_ns)
		return sleep_until((struct timespec *)a[3], (uint32_t *)a[0], a[2]);
	result = real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
	int error = errno;

	if (timed_wait && wander)
		move_to_next_cpu();
	if (number == SYS_bpf && control->report_writes &&
	    (command == BPF_MAP_UPDATE_BATCH || command == BPF_MAP_DELETE_BATCH || command == BPF_MAP_UPDATE_ELEM ||
	     command == BPF_MAP_DELETE_ELEM))
		consult('W');
	errno = error;
	return result;
}

int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *cpus)
{
	return no_affinity ? 0 : real_syscall(SYS_sched_setaffinity, pid, size, cpus);
}

#define COUNTED(name, parameters, arguments) \
	void *__libc_##name parameters;      \
	void *name parameters                \
	{                                    \
		control->allocations++;      \
		return __libc_##name arguments; \
	}

COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *old, size_t size), (old, size))

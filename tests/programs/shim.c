// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Preloaded into the real daemon, so that tests need no hooks inside it.
 *
 * SHIM_FILE         maps struct control: if now_ns is not 0, it replaces the
 *                   clocks. The daemon's threads then run one at a time, time
 *                   passes only when all of them wait, and the test is
 *                   consulted on stdin.
 * SHIM_REAL_SLEEPS  only reads those clocks, for a tool beside the daemon.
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
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000ULL

static struct control {
	uint64_t now_ns, wall_offset_ns, run_until_ns, report_writes, wake_ups;
} unmapped, *volatile control = &unmapped;

static long (*real_syscall)(long, ...);
static int (*real_clock_gettime)(clockid_t, struct timespec *);
static int wander, no_affinity;

#define NEVER UINT64_MAX
#define MAX_THREADS 64

static struct thread {
	enum { UNUSED, READY, WAITING } state;
	sem_t turn;
	uint64_t deadline_ns;
	void *futex; /* a wake-up of this ends the wait */
	int waits_for_signals;
	void *(*function)(void *), *argument;
} threads[MAX_THREADS] = { { .state = READY } };
static __thread struct thread *self;
static uint64_t alarm_ns = NEVER;

__attribute__((constructor)) static void start(void)
{
	const char *file = getenv("SHIM_FILE");

	real_syscall = dlsym(RTLD_NEXT, "syscall");
	real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	wander = !!getenv("SHIM_WANDER");
	no_affinity = !!getenv("SHIM_NO_AFFINITY");
	self = getenv("SHIM_REAL_SLEEPS") ? NULL : &threads[0];
	for (int i = 0; i < MAX_THREADS; i++)
		sem_init(&threads[i].turn, 0, 0);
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

static int is_simulated(void)
{
	return control->now_ns && self;
}

static uint64_t deadline_of(const struct thread *thread)
{
	if (thread->state != WAITING)
		return NEVER;
	return thread->waits_for_signals ? alarm_ns : thread->deadline_ns;
}

/* Lets time pass until a thread can run, and returns it. */
static struct thread *next_to_run(void)
{
	for (;;) {
		struct thread *earliest = threads;
		sigset_t pending;

		for (struct thread *thread = threads; thread < threads + MAX_THREADS; thread++) {
			if (thread->state == READY)
				return thread;
			if (deadline_of(thread) < deadline_of(earliest))
				earliest = thread;
		}
		if (deadline_of(earliest) <= control->run_until_ns) {
			if (control->now_ns < deadline_of(earliest))
				control->now_ns = deadline_of(earliest);
			earliest->state = READY;
			continue;
		}
		control->now_ns = control->run_until_ns;
		consult('P');
		sigpending(&pending);
		for (struct thread *thread = threads; thread < threads + MAX_THREADS; thread++)
			if (thread->state == WAITING && thread->waits_for_signals && !sigisemptyset(&pending))
				thread->state = READY;
	}
}

static void wait_for(uint64_t deadline_ns, void *futex, int signals)
{
	self->state = WAITING;
	self->deadline_ns = deadline_ns;
	self->futex = futex;
	self->waits_for_signals = signals;
	sem_post(&next_to_run()->turn);
	while (sem_wait(&self->turn))
		;
}

static uint64_t nanoseconds(const struct timespec *time)
{
	return time->tv_sec * SECOND + time->tv_nsec;
}

int nanosleep(const struct timespec *length, struct timespec *rest)
{
	if (!is_simulated())
		return real_syscall(SYS_nanosleep, length, rest);
	wait_for(control->now_ns + nanoseconds(length), NULL, 0);
	return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *rest)
{
	if (!is_simulated())
		return real_syscall(SYS_clock_nanosleep, clock, flags, time, rest) ? errno : 0;
	wait_for(nanoseconds(time) + (flags & TIMER_ABSTIME ? 0 : control->now_ns), NULL, 0);
	return 0;
}

int setitimer(__itimer_which_t which, const struct itimerval *timer, struct itimerval *old)
{
	if (!is_simulated())
		return real_syscall(SYS_setitimer, which, timer, old);
	alarm_ns = control->now_ns + timer->it_value.tv_sec * SECOND + timer->it_value.tv_usec * 1000;
	return 0;
}

int sigwait(const sigset_t *set, int *signal)
{
	struct timespec at_once = {};

	while ((*signal = sigtimedwait(set, NULL, is_simulated() ? &at_once : NULL)) < 0) {
		if (!is_simulated())
			continue;
		if (alarm_ns <= control->now_ns) {
			alarm_ns = NEVER;
			*signal = SIGALRM;
			break;
		}
		wait_for(NEVER, NULL, 1);
	}
	return 0;
}

static void *run_thread(void *thread)
{
	void *result;

	self = thread;
	while (sem_wait(&self->turn))
		;
	result = self->function(self->argument);
	self->state = UNUSED;
	self = NULL;
	sem_post(&next_to_run()->turn);
	return result;
}

int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*function)(void *), void *argument)
{
	typeof(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
	struct thread *thread = threads;

	if (!is_simulated())
		return create(id, attributes, function, argument);
	while (thread->state != UNUSED)
		if (++thread == threads + MAX_THREADS)
			_exit(98);
	thread->state = READY;
	thread->function = function;
	thread->argument = argument;
	return create(id, attributes, run_thread, thread);
}

/* Rust's locks and channels wait on futexes, with a deadline if they have one. */
static long simulate_futex(uint32_t *word, int command, uint32_t value, const struct timespec *deadline)
{
	if (command == FUTEX_WAKE) {
		for (struct thread *thread = threads; thread < threads + MAX_THREADS; thread++)
			if (thread->state == WAITING && thread->futex == word)
				thread->state = READY;
		return 0;
	}
	if (*word == value)
		wait_for(deadline ? nanoseconds(deadline) : NEVER, word, 0);
	control->wake_ups += !!deadline;
	errno = ETIMEDOUT;
	return deadline && control->now_ns >= nanoseconds(deadline) ? -1 : 0;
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

	if (number == SYS_futex && is_simulated())
		return simulate_futex((uint32_t *)a[0], a[1] & FUTEX_CMD_MASK, a[2], (struct timespec *)a[3]);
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

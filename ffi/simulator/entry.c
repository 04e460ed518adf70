// SPDX-License-Identifier: MIT OR Apache-2.0
/* The way into every simulated function: counting, latency and faults. */
#include "entry.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t inside = PTHREAD_MUTEX_INITIALIZER;
static unsigned outstanding_calls;
unsigned sessions;

uint64_t now_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

void wait_us(uint64_t microseconds)
{
	struct timespec rest = { microseconds / 1000000, microseconds % 1000000 * 1000 };

	if (!microseconds)
		return;
	pthread_mutex_unlock(&inside);
	while (nanosleep(&rest, &rest))
		;
	pthread_mutex_lock(&inside);
	refresh_scenario();
}

/* Knuth's linear congruential generator, of which only the high bits are good. */
static uint64_t random_below(uint64_t limit)
{
	static uint64_t state;

	state = state * 6364136223846793005ULL + 2 * scenario.driver.seed + 1442695040888963407ULL;
	return (state >> 33) % limit;
}

#define EACH_FAULT(fault)                                                                                      \
	for (struct fault *fault = scenario.faults; fault < scenario.faults + scenario.fault_count; fault++) \
		if (strstr(function, fault->call) && (fault->gpu == ANY || fault->gpu == index))

static int is_stalled(const char *function, uint64_t index)
{
	EACH_FAULT(fault) {
		if (fault->stall)
			return 1;
	}
	return 0;
}

/*
 * The driver's one lock is a timetable and not a mutex, so that it works on
 * simulated clocks too. A call books its time after the last one booked. A
 * call that stalls or hangs keeps the lock for as long as it does.
 */
static uint64_t lock_booked_until_us;
static unsigned stalled_calls;

static void wait_for_stalled_calls(void)
{
	while (scenario.driver.one_lock && stalled_calls)
		wait_us(10000);
}

static void work_under_lock(uint64_t length_us)
{
	uint64_t now;

	wait_for_stalled_calls();
	now = now_us(CLOCK_BOOTTIME);
	lock_booked_until_us = (lock_booked_until_us > now ? lock_booked_until_us : now) + length_us;
	wait_us(lock_booked_until_us - now);
	wait_for_stalled_calls();
}

static void take_time(const char *function, uint64_t index)
{
	uint64_t total_us = 0;
	int hangs = 0;

	EACH_FAULT(fault) {
		uint64_t least_us = fault->delay_ms * 1000 + fault->delay_us;

		total_us += least_us + (fault->longest_us > least_us ? random_below(fault->longest_us - least_us + 1) : 0);
		hangs |= fault->hang;
	}
	if (scenario.driver.one_lock)
		work_under_lock(total_us);
	else
		wait_us(total_us);
	stalled_calls++;
	while (hangs)
		wait_us(3600000000);
	while (is_stalled(function, index))
		wait_us(10000);
	stalled_calls--;
}

const struct instance *instance_in(uint64_t gpu, uint64_t slot)
{
	for (unsigned i = 0; i < scenario.instance_count; i++)
		if (scenario.instances[i].gpu == gpu && scenario.instances[i].slot == slot)
			return &scenario.instances[i];
	return NULL;
}

int enter(struct counter **counter, const char *function, uint64_t index, nvmlDevice_t device, void *out, size_t size)
{
	pthread_mutex_lock(&inside);
	refresh_scenario();
	if (!*counter) {
		for (*counter = shared->counters; *(*counter)->function && strcmp((*counter)->function, function);)
			++*counter;
		strcpy((*counter)->function, function);
	}
	(*counter)->calls++;
	shared->calls++;
	if (!outstanding_calls++)
		shared->busy_since_us = now_us(CLOCK_BOOTTIME);

	take_time(function, index);
	EACH_FAULT(fault) {
		if (fault->garbage && out)
			memset(out, GARBAGE, size);
		if (fault->code || fault->garbage || fault->silent)
			return fault->code;
	}
	if (!sessions && !strstr(function, "nvmlInit"))
		return NVML_ERROR_UNINITIALIZED;
	if (index != ANY && index >= scenario.driver.gpus)
		return NVML_ERROR_INVALID_ARGUMENT;
	if (device && (uintptr_t)device >> 16 != scenario.driver.resets + 1)
		return NVML_ERROR_INVALID_ARGUMENT;
	if (device && IS_MIG(device) && !INSTANCE(device))
		return NVML_ERROR_INVALID_ARGUMENT;
	return PROCEED;
}

void leave(int *verdict)
{
	if (!--outstanding_calls) {
		shared->busy_us += now_us(CLOCK_BOOTTIME) - shared->busy_since_us;
		shared->busy_since_us = 0;
	}
	pthread_mutex_unlock(&inside);
}

// SPDX-License-Identifier: MIT OR Apache-2.0
/* The process lists and utilization samples. */
#include "entry.h"
#include "history.h"

#include <string.h>

#define EACH_PROCESS(process)                                           \
	for (struct process *process = scenario.processes[INDEX(device)]; \
	     process < scenario.processes[INDEX(device)] + scenario.process_count[INDEX(device)]; process++)

/* With "growth" set, how many of each GPU's processes have appeared so far. */
static uint64_t revealed[MAX_GPUS];

static nvmlReturn_t list(nvmlDevice_t device, unsigned kind, unsigned *count, void *records, size_t record_size)
{
	uint64_t most = scenario.driver.growth ? revealed[INDEX(device)] + scenario.driver.growth : ANY;
	unsigned capacity = *count;

	if (GPU->mig == 2 && !IS_MIG(device))
		return NVML_ERROR_NO_PERMISSION;
	*count = 0;
	EACH_PROCESS(process) {
		nvmlProcessDetail_v1_t record = { process->pid, process->memory, process->instance,
						  process->instance == UINT32_MAX ? UINT32_MAX : 0 };

		if (!(process->lists & kind) || (IS_MIG(device) && process->instance != INSTANCE(device)->id) || *count == most)
			continue;
		if (*count < capacity)
			memcpy((char *)records + *count * record_size, &record, record_size);
		++*count;
	}
	revealed[INDEX(device)] += scenario.driver.growth;
	return *count > capacity ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#define LIST(name, kind, record, record_size)                                   \
	nvmlReturn_t name(nvmlDevice_t device, unsigned *count, record *records) \
	{                                                                       \
		ENTER_AS(INDEX(device), device, records, *count * (record_size)); \
		return list(device, kind, count, records, record_size);         \
	}
#define LISTS(name, kind)                                                        \
	LIST(name, kind, nvmlProcessInfo_v1_t, sizeof(nvmlProcessInfo_v1_t))     \
	LIST(name##_v2, kind, nvmlProcessInfo_v2_t, sizeof(nvmlProcessInfo_v2_t)) \
	LIST(name##_v3, kind, nvmlProcessInfo_t, scenario.driver.v3_bytes)

LISTS(nvmlDeviceGetComputeRunningProcesses, 1)
LISTS(nvmlDeviceGetGraphicsRunningProcesses, 2)
LISTS(nvmlDeviceGetMPSComputeRunningProcesses, 4)

/* How many samples the driver keeps. */
#define RING_LENGTH 72

static int is_idle(struct load load)
{
	return !whole_percent(load.sm) && !whole_percent(load.mem) && !whole_percent(load.enc) && !whole_percent(load.dec);
}

/*
 * The mean of the samples that were taken after last_seen_us, stamped with the
 * newest that saw any work. All three times are the driver's wall clock.
 * Returns 0 if there was no work.
 */
static int summarize(const struct process *process, uint64_t last_seen_us, uint64_t now, int64_t wall_to_boot_us,
		     nvmlProcessUtilizationSample_t *out)
{
	int64_t period_us = (scenario.driver.sample_ms ?: scenario.driver.window_ms ?: 167) * 1000;
	int64_t to_us = (process->until_us < now ? process->until_us : now) / period_us * period_us;
	int64_t from_us = last_seen_us / period_us * period_us, stamp_us = to_us;
	struct load mean;

	if (from_us < to_us - RING_LENGTH * period_us)
		from_us = to_us - RING_LENGTH * period_us;
	while (stamp_us > from_us &&
	       is_idle(mean_of_process(process, stamp_us - period_us + wall_to_boot_us, stamp_us + wall_to_boot_us)))
		stamp_us -= period_us;
	if (stamp_us <= from_us)
		return 0;
	mean = mean_of_process(process, from_us + wall_to_boot_us, to_us + wall_to_boot_us);
	*out = (nvmlProcessUtilizationSample_t){
		.pid = process->pid, .timeStamp = stamp_us, .smUtil = whole_percent(mean.sm),
		.memUtil = whole_percent(mean.mem), .encUtil = whole_percent(mean.enc), .decUtil = whole_percent(mean.dec),
	};
	return 1;
}

static nvmlReturn_t take_samples(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count,
				 uint64_t last_seen_us)
{
	uint64_t now = now_us(CLOCK_REALTIME) + scenario.driver.samples_ahead_ms * 1000;
	int64_t wall_to_boot_us = now_us(CLOCK_BOOTTIME) - now;
	unsigned capacity = samples ? *count : 0, found = 0;

	if (GPU->mig)
		return NVML_ERROR_NOT_SUPPORTED;
	EACH_PROCESS(process) {
		nvmlProcessUtilizationSample_t sample;

		if (summarize(process, last_seen_us, now, wall_to_boot_us, &sample) && found++ < capacity)
			samples[found - 1] = sample;
	}
	for (struct sample *extra = scenario.samples; extra < scenario.samples + scenario.sample_count; extra++)
		if (extra->gpu == INDEX(device) && found++ < capacity)
			samples[found - 1] = (nvmlProcessUtilizationSample_t){
				.pid = extra->pid, .smUtil = extra->sm,
				.timeStamp = now + extra->ahead_ms * 1000 - extra->age_ms * 1000,
			};
	if (!found)
		return NVML_ERROR_NOT_FOUND;
	/* The real driver asks for its whole ring, whatever the load. */
	*count = found > capacity && found < 100 ? 100 : found;
	return found > capacity ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
					     unsigned *count, unsigned long long last_seen_us)
{
	ENTER_AS(INDEX(device), device, samples, *count * sizeof(*samples));
	return scenario.driver.newer_samples ? NVML_ERROR_NOT_FOUND : take_samples(device, samples, count, last_seen_us);
}

nvmlReturn_t nvmlDeviceGetProcessesUtilizationInfo(nvmlDevice_t device, nvmlProcessesUtilizationInfo_t *list)
{
	static nvmlProcessUtilizationSample_t samples[4 * MAX_PROCESSES];
	nvmlReturn_t result;

	ENTER_AS(INDEX(device), device, list->procUtilArray, list->processSamplesCount * sizeof(*list->procUtilArray));
	if (list->version != nvmlProcessesUtilizationInfo_v1)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	result = take_samples(device, samples, &list->processSamplesCount, list->lastSeenTimeStamp);
	for (unsigned i = 0; result == NVML_SUCCESS && i < list->processSamplesCount; i++)
		list->procUtilArray[i] = (nvmlProcessUtilizationInfo_v1_t){
			samples[i].timeStamp, samples[i].pid, samples[i].smUtil, samples[i].memUtil,
			samples[i].encUtil, samples[i].decUtil,
		};
	return result;
}

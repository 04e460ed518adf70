// SPDX-License-Identifier: MIT OR Apache-2.0
/* The process lists and utilization samples. */
#include "entry.h"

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

		if (!(process->lists & kind) || (IS_MIG(device) && process->instance != INSTANCE(device)) || *count == most)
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

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
					     unsigned *count, unsigned long long last_seen_us)
{
	ENTER_AS(INDEX(device), device, samples, *count * sizeof(*samples));
	uint64_t now = now_us(CLOCK_REALTIME) + scenario.driver.samples_ahead_ms * 1000;
	uint64_t period_us = scenario.driver.sample_ms * 1000;
	unsigned capacity = samples ? *count : 0, found = 0;

	if (GPU->mig)
		return NVML_ERROR_NOT_SUPPORTED;
	EACH_PROCESS(process) {
		uint64_t stamp = (process->until_us < now ? process->until_us : now) / period_us * period_us;

		if ((process->sm || process->mem || process->enc || process->dec) && stamp > last_seen_us && found++ < capacity)
			samples[found - 1] = (nvmlProcessUtilizationSample_t){
				.pid = process->pid, .timeStamp = stamp, .smUtil = process->sm,
				.memUtil = process->mem, .encUtil = process->enc, .decUtil = process->dec,
			};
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

// SPDX-License-Identifier: MIT OR Apache-2.0
/* Event sets and Xids. */
#include "entry.h"

#define MAX_SETS 64

static struct event_set {
	uint64_t types[MAX_GPUS];
	uint64_t delivered[MAX_LINES];
} sets[MAX_SETS];

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out)
{
	static unsigned created;
	struct event_set *set;

	ENTER_SYSTEM(out, sizeof(*out));
	set = &sets[created++ % MAX_SETS];
	*set = (struct event_set){};
	*out = (nvmlEventSet_t)set;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
	ENTER_SYSTEM(NULL, 0);
	return NVML_SUCCESS;
}

static struct event_set *find(nvmlEventSet_t handle)
{
	struct event_set *set = (struct event_set *)handle;

	return set >= sets && set < sets + MAX_SETS ? set : NULL;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t handle)
{
	unsigned long long supported = nvmlEventTypeXidCriticalError;
	struct event_set *set = find(handle);

	ENTER_AS(INDEX(device), device, NULL, 0);
	if (!scenario.driver.old_events)
		supported |= nvmlEventTypeGpuUnavailableError | nvmlEventTypeGpuRecoveryAction;
	if (types & ~supported || !set)
		return NVML_ERROR_NOT_SUPPORTED;
	/* Earlier events are not replayed. */
	for (unsigned i = 0; i < scenario.xid_count && !set->types[INDEX(device)]; i++)
		if (scenario.xids[i].gpu == INDEX(device))
			set->delivered[i] = scenario.xids[i].count;
	set->types[INDEX(device)] |= types;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t handle, nvmlEventData_t *event, unsigned timeout_ms)
{
	struct event_set *set = find(handle);

	ENTER_SYSTEM(event, sizeof(*event));
	for (unsigned i = 0; set && i < scenario.xid_count; i++) {
		struct xid *xid = &scenario.xids[i];

		if (set->delivered[i] < xid->count && set->types[xid->gpu] & xid->event) {
			set->delivered[i]++;
			*event = (nvmlEventData_t){ HANDLE(xid->gpu, 0), xid->event, xid->code, -1, -1 };
			return NVML_SUCCESS;
		}
	}
	wait_us(timeout_ms * 1000ULL);
	return NVML_ERROR_TIMEOUT;
}

// SPDX-License-Identifier: MIT OR Apache-2.0
/* Sessions, handles, faults and events. One thread calls at a time. */
#include "entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Tests patch the last letter in a copy of the library, to make another build of it. */
static const volatile char build_mark[] = "NVML_SIMULATOR_BUILD=A";
static unsigned sessions;

uint64_t now_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

void sleep_ms(uint64_t milliseconds)
{
	struct timespec rest = { milliseconds / 1000, milliseconds % 1000 * 1000000 };

	while (milliseconds && nanosleep(&rest, &rest))
		;
}

int enter(struct counter **counter, const char *function, uint64_t index, nvmlDevice_t device, void *out, size_t size)
{
	refresh_scenario();
	if (!*counter) {
		for (*counter = shared->counters; *(*counter)->function && strcmp((*counter)->function, function);)
			++*counter;
		strcpy((*counter)->function, function);
	}
	(*counter)->calls++;
	shared->calls++;

	for (struct fault *fault = scenario.faults; fault < scenario.faults + scenario.fault_count; fault++) {
		if (!strstr(function, fault->call) || (fault->gpu != ANY && fault->gpu != index))
			continue;
		while (fault->hang)
			pause();
		sleep_ms(fault->delay_ms);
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
	return PROCEED;
}

/* No module serves these nodes, so ENXIO shows that nothing else stood in the way. */
static int can_reach_nodes(void)
{
	int fd;

	mknod("/dev/nvidiactl", S_IFCHR | 0666, makedev(195, 255));
	mknod("/dev/nvidia0", S_IFCHR | 0666, makedev(195, 0));
	fd = open("/dev/nvidiactl", O_RDWR);
	return fd < 0 ? errno == ENXIO : !close(fd);
}

nvmlReturn_t nvmlInit_v2(void)
{
	ENTER_SYSTEM(NULL, 0);
	if (scenario.driver.nodes && !can_reach_nodes())
		return errno == ENOENT ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_ERROR_OPERATING_SYSTEM;
	if (build_mark[sizeof(build_mark) - 2] != scenario.driver.build[0])
		return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
	sessions++;
	shared->sessions++;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
	ENTER_SYSTEM(NULL, 0);
	sessions--;
	shared->sessions--;
	return NVML_SUCCESS;
}

/* Only the Go daemon asks. */
const char *nvmlErrorString(nvmlReturn_t result)
{
	return result == NVML_SUCCESS ? "Success" : "Simulated error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length)
{
	ENTER_SYSTEM(version, length);
	snprintf(version, length, "%s", scenario.driver.version);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned length)
{
	ENTER_SYSTEM(version, length);
	snprintf(version, length, "12.%s", scenario.driver.version);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
	ENTER_SYSTEM(count, sizeof(*count));
	*count = scenario.driver.gpus;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
	ENTER_AS(index, NULL, device, sizeof(*device));
	*device = HANDLE(index, 0);
	return NVML_SUCCESS;
}

/* Slots 1 and 3 hold GPU instances 5 and 6, so that there are empty slots before and between. */
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t *instance)
{
	ENTER(instance);
	if (!GPU->mig || (slot != 1 && slot != 3))
		return NVML_ERROR_NOT_FOUND;
	*instance = HANDLE(INDEX(device), 5 + slot / 2 + 1);
	return NVML_SUCCESS;
}

static uint32_t watched_gpus;
static uint64_t xids_delivered[MAX_LINES];

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
	ENTER_SYSTEM(set, sizeof(*set));
	watched_gpus = 0;
	*set = (nvmlEventSet_t)&watched_gpus;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
	ENTER_SYSTEM(NULL, 0);
	watched_gpus = 0;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set)
{
	ENTER_AS(INDEX(device), device, NULL, 0);
	if (types != nvmlEventTypeXidCriticalError || set != (nvmlEventSet_t)&watched_gpus)
		return NVML_ERROR_NOT_SUPPORTED;
	/* Earlier events are not replayed. */
	for (unsigned i = 0; i < scenario.xid_count && !(watched_gpus >> INDEX(device) & 1); i++)
		if (scenario.xids[i].gpu == INDEX(device))
			xids_delivered[i] = scenario.xids[i].count;
	watched_gpus |= 1U << INDEX(device);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned timeout_ms)
{
	ENTER_SYSTEM(event, sizeof(*event));
	for (unsigned i = 0; i < scenario.xid_count; i++) {
		struct xid *xid = &scenario.xids[i];

		if (xids_delivered[i] < xid->count && watched_gpus >> xid->gpu & 1) {
			xids_delivered[i]++;
			*event = (nvmlEventData_t){ HANDLE(xid->gpu, 0), nvmlEventTypeXidCriticalError, xid->code, -1, -1 };
			return NVML_SUCCESS;
		}
	}
	sleep_ms(timeout_ms);
	return NVML_ERROR_TIMEOUT;
}

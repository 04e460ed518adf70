// SPDX-License-Identifier: MIT OR Apache-2.0
/* Sessions and handles. */
#include "entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Tests patch the last letter in a copy of the library, to make another build of it. */
static const volatile char build_mark[] = "NVML_SIMULATOR_BUILD=A";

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
	/* Both outlast the library, as they would a real one's. */
	if (getenv("NVML_SIMULATOR_SPENT"))
		return NVML_ERROR_UNKNOWN;
	if (scenario.driver.spent)
		setenv("NVML_SIMULATOR_SPENT", "1", 1);
	for (uint64_t i = 0; i < scenario.driver.leaked_fds; i++)
		open("/dev/null", O_RDONLY | O_CLOEXEC);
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

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t *instance)
{
	ENTER(instance);
	if (!instance_in(INDEX(device), slot))
		return NVML_ERROR_NOT_FOUND;
	*instance = HANDLE(INDEX(device), slot + 1);
	return NVML_SUCCESS;
}

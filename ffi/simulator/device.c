// SPDX-License-Identifier: MIT OR Apache-2.0
/* A GPU's getters. */
#include "entry.h"
#include "history.h"

#include <stdio.h>
#include <string.h>

/* Sets *out if the condition holds. The rest are the function's parameters after the device. */
#define GETTER(name, condition, value, ...)                       \
	nvmlReturn_t name(nvmlDevice_t device, __VA_ARGS__)       \
	{                                                         \
		ENTER(out);                                       \
		if (!(condition))                                 \
			return NVML_ERROR_NOT_SUPPORTED;          \
		*out = (value);                                   \
		return NVML_SUCCESS;                              \
	}

#define TEXT_GETTER(name, ...)                                                \
	nvmlReturn_t name(nvmlDevice_t device, char *out, unsigned length)    \
	{                                                                     \
		ENTER(out);                                                   \
		snprintf(out, length, __VA_ARGS__);                           \
		return NVML_SUCCESS;                                          \
	}

#define MEAN(engine) whole_percent(utilization_of(INDEX(device)).engine)
#define CLOCK(max) (type == NVML_CLOCK_SM ? GPU->max##sm_clock : type == NVML_CLOCK_MEM ? GPU->max##mem_clock : ANY)
#define WINDOW_US (scenario.driver.window_ms * 1000)

GETTER(nvmlDeviceGetMinorNumber, 1, GPU->minor, unsigned *out)
GETTER(nvmlDeviceGetUtilizationRates, !GPU->mig, ((nvmlUtilization_t){ .gpu = MEAN(sm), .memory = MEAN(mem) }),
       nvmlUtilization_t *out)
GETTER(nvmlDeviceGetTemperature, sensor == NVML_TEMPERATURE_GPU, GPU->temp, nvmlTemperatureSensors_t sensor,
       unsigned *out)
GETTER(nvmlDeviceGetPowerUsage, 1, GPU->power, unsigned *out)
GETTER(nvmlDeviceGetEnforcedPowerLimit, 1, GPU->power_limit, unsigned *out)
GETTER(nvmlDeviceGetTotalEnergyConsumption, 1, energy_mj_of(GPU), unsigned long long *out)
GETTER(nvmlDeviceGetClockInfo, CLOCK() != ANY, (unsigned)CLOCK(), nvmlClockType_t type, unsigned *out)
GETTER(nvmlDeviceGetMaxClockInfo, CLOCK(max_) != ANY, (unsigned)CLOCK(max_), nvmlClockType_t type, unsigned *out)
GETTER(nvmlDeviceGetCurrPcieLinkWidth, 1, GPU->width, unsigned *out)
GETTER(nvmlDeviceGetMaxPcieLinkWidth, 1, GPU->max_width, unsigned *out)
GETTER(nvmlDeviceGetSramEccErrorStatus, out->version == nvmlEccSramErrorStatus_v1,
       ((nvmlEccSramErrorStatus_t){ .bThresholdExceeded = GPU->sram_exceeded }), nvmlEccSramErrorStatus_t *out)
GETTER(nvmlDeviceGetRepairStatus, out->version == nvmlRepairStatus_v1,
       ((nvmlRepairStatus_t){ .bChannelRepairPending = GPU->channel_repair, .bTpcRepairPending = GPU->tpc_repair }),
       nvmlRepairStatus_t *out)
GETTER(nvmlDeviceGetUnrepairableMemoryFlag_v1, 1,
       ((nvmlUnrepairableMemoryStatus_v1_t){ .bUnrepairableMemory = GPU->unrepairable }),
       nvmlUnrepairableMemoryStatus_v1_t *out)
GETTER(nvmlDeviceGetNvLinkState, link < GPU->nvlinks, link >= GPU->nvlinks_down + GPU->nvlinks_asleep, unsigned link,
       nvmlEnableState_t *out)
GETTER(nvmlDeviceGetGpuFabricInfo, 1, ((nvmlGpuFabricInfo_t){ .state = GPU->fabric_state, .status = GPU->fabric_status }),
       nvmlGpuFabricInfo_t *out)
GETTER(nvmlDeviceGetCurrentClocksEventReasons, 1, GPU->throttle, unsigned long long *out)
GETTER(nvmlDeviceGetCurrentClocksThrottleReasons, 1, GPU->throttle, unsigned long long *out)
GETTER(nvmlDeviceGetPcieThroughput, 1,
       (wait_us(scenario.driver.pcie_ms * 1000), direction == NVML_PCIE_UTIL_TX_BYTES ? GPU->pcie_tx : GPU->pcie_rx),
       nvmlPcieUtilCounter_t direction, unsigned *out)
GETTER(nvmlDeviceGetEncoderUtilization, !GPU->mig, (*period_us = WINDOW_US, MEAN(enc)), unsigned *out, unsigned *period_us)
GETTER(nvmlDeviceGetDecoderUtilization, !GPU->mig, (*period_us = WINDOW_US, MEAN(dec)), unsigned *out, unsigned *period_us)
GETTER(nvmlDeviceGetTotalEccErrors, lifetime == NVML_VOLATILE_ECC,
       type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? GPU->ecc_corrected : GPU->ecc_uncorrected, nvmlMemoryErrorType_t type,
       nvmlEccCounterType_t lifetime, unsigned long long *out)
GETTER(nvmlDeviceGetFanSpeed, 1, GPU->fan, unsigned *out)
GETTER(nvmlDeviceGetComputeMode, 1, GPU->compute_mode, nvmlComputeMode_t *out)
GETTER(nvmlDeviceGetMigMode, 1, *pending = !!GPU->mig, unsigned *out, unsigned *pending)
GETTER(nvmlDeviceGetMaxMigDeviceCount, 1, 7, unsigned *out)
GETTER(nvmlDeviceGetGpuInstanceId, IS_MIG(device), INSTANCE(device)->id, unsigned *out)

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *out)
{
	ENTER(out);
	int is_third = out->version == nvmlGpuFabricInfo_v3 && !scenario.driver.old_fabric;

	if (!is_third && out->version != nvmlGpuFabricInfo_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	*out = (nvmlGpuFabricInfoV_t){ .state = GPU->fabric_state, .status = GPU->fabric_status,
				       .healthMask = GPU->fabric_mask, .healthSummary = is_third ? GPU->fabric_summary : 0 };
	return NVML_SUCCESS;
}

TEXT_GETTER(nvmlDeviceGetSerial, "1650%09u", (unsigned)GPU->minor)
TEXT_GETTER(nvmlDeviceGetBoardPartNumber, "699-SIMULATED")
TEXT_GETTER(nvmlDeviceGetVbiosVersion, "96.00.00.00.01")
TEXT_GETTER(nvmlDeviceGetInforomImageVersion, "G000.0000.00.01")

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length)
{
	ENTER_AS(INDEX(device), device, name, length);
	if (IS_MIG(device) && *INSTANCE(device)->profile)
		snprintf(name, length, "%s MIG %s", GPU->name, INSTANCE(device)->profile);
	else
		snprintf(name, length, "%s", GPU->name);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length)
{
	ENTER_AS(INDEX(device), device, uuid, length);
	if (IS_MIG(device))
		snprintf(uuid, length, "MIG-%lu-%lu-%lu", INDEX(device), INSTANCE(device)->id, GPU->mig_layout);
	else
		snprintf(uuid, length, "%s", GPU->uuid);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
	ENTER(pci);
	*pci = (nvmlPciInfo_t){};
	sscanf(GPU->pci_address, "%x:%x:%x", &pci->domain, &pci->bus, &pci->device);
	snprintf(pci->busId, sizeof(pci->busId), "%.31s", GPU->pci_address);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long *nodes,
					 nvmlAffinityScope_t scope)
{
	ENTER_AS(INDEX(device), device, nodes, words * sizeof(*nodes));
	if (scope != NVML_AFFINITY_SCOPE_NODE || GPU->numa / 64 >= words)
		return NVML_ERROR_NOT_SUPPORTED;
	memset(nodes, 0, words * sizeof(*nodes));
	nodes[GPU->numa / 64] = 1UL << GPU->numa % 64;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *out)
{
	ENTER(out);
	if (out->version != nvmlTemperature_v1 || out->sensorType != NVML_TEMPERATURE_GPU)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	out->temperature = GPU->temp;
	return NVML_SUCCESS;
}

static nvmlReturn_t memory_of(nvmlDevice_t device, nvmlMemory_v2_t *out)
{
	const struct instance *instance = INSTANCE(device);

	if (GPU->mig == 2 && !instance)
		return NVML_ERROR_NO_PERMISSION;
	out->total = instance ? instance->total : GPU->total;
	out->reserved = instance ? instance->reserved : GPU->reserved;
	out->used = instance ? instance->used : GPU->used;
	out->free = out->total - out->reserved - out->used;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out)
{
	ENTER(out);
	return out->version == nvmlMemory_v2 ? memory_of(device, out) : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out)
{
	nvmlMemory_v2_t memory = {};
	nvmlReturn_t result;

	ENTER(out);
	result = memory_of(device, &memory);
	*out = (nvmlMemory_t){ .total = memory.total, .free = memory.free, .used = memory.used + memory.reserved };
	return result;
}
